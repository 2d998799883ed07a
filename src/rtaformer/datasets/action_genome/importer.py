"""Filters the annotations as the peers do, finds or extracts their frames, and writes the label files."""

import json
import os
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from rtaformer.core.errors import InputError, located
from rtaformer.datasets.action_genome.annotations import Record, annotation_files, read_annotations
from rtaformer.datasets.action_genome.extract import extract, extraction_rate, frame_name
from rtaformer.datasets.splits import with_val
from rtaformer.io.files import read_versioned, relative_path, write_json
from rtaformer.io.jsonl import SPLITS, write_lines
from rtaformer.io.outputs.claims import Origin, claim
from rtaformer.io.progress import track

FORMAT = 1
MISSING = "missing-videos.txt"
PUBLISHED = {
    "frames dropped: no person box": {"train": 21_643, "test": 8_636},
    "frames with a person and an object": {"train": 177_330, "test": 56_923},
    "videos with 3 frames or more": {"train": 7_584, "test": 1_750},
}
"""As STTran's reader prints them, with no small boxes removed."""

Videos = dict[str, list[Record]]


@dataclass
class Imported:
    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """For each filter, by official split."""
    written: Counter[str] = field(default_factory=Counter)
    """Frames by our split."""
    missing_videos: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    without_picture: int = 0


def import_action_genome(root: Path, out: Path, min_side: float = 0, min_frames: int = 1) -> Imported:
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    settings = {"min_side": min_side, "min_frames": min_frames}
    _check_settings(out, settings)
    # The same import may run again, to finish extracting.
    names = (*(f"{split}.jsonl" for split in SPLITS), "import.json", MISSING)
    claimed = claim(Origin("data import", [root], annotation_files(root)), *(out / name for name in names))
    result = Imported()
    videos = _filter(read_annotations(root), min_side, min_frames, result)
    if not videos:
        raise InputError(f"{root}: no frame is left after the filters")

    sources = _find_frames(videos, root, out, result)
    lines: dict[str, list[str]] = {split: [] for split in SPLITS}
    for video, records in track(sorted(videos.items()), "Timing frames", len(videos)):
        rate = extraction_rate(root / "videos" / video)
        for record in records:
            source = sources[video].get(record.number)
            lines[with_val(record.split, _name(record))].append(_line(record, source, rate))
            result.without_picture += source is None
    with claimed.writing() as drafts:
        for split, of_split in lines.items():
            result.written[split] = len(of_split)
            if of_split:
                write_lines(drafts[out / f"{split}.jsonl"], of_split)
        write_json(drafts[out / "import.json"], {"format": FORMAT, "settings": settings, "counts": result.counts})
        if result.missing_videos:
            write_lines(drafts[out / MISSING], (f"{video}\n" for video in result.missing_videos))
    return result


def _check_settings(out: Path, settings: dict[str, float]) -> None:
    """Other filters make another data set."""
    if (path := out / "import.json").exists():
        with located(path):
            earlier = read_versioned(path, FORMAT, "import")[1].get("settings")
        if earlier != settings:
            raise InputError(f"{out} was imported with {earlier}; choose another --out for other filters")


def _filter(records: list[Record], min_side: float, min_frames: int, result: Imported) -> Videos:
    videos: Videos = defaultdict(list)
    for record in sorted(records, key=lambda record: (record.video, record.number)):
        # The sides come back from corners, so one that was exactly the limit needs a hair of room.
        kept = [s for s in record.objects if min(s.box[2] - s.box[0], s.box[3] - s.box[1]) >= min_side - 1e-6]
        counts = {
            "frames listed": 1,
            "objects dropped: invisible": record.invisible,
            "objects dropped: --min-side": len(record.objects) - len(kept),
            "frames dropped: no object left": not kept,
            "frames dropped: no person box": bool(kept) and not record.person,
            "frames with a person and an object": bool(kept and record.person),
        }
        for name, count in counts.items():
            result.counts[name][record.split] += count
        if kept and record.person:
            videos[record.video].append(record._replace(objects=kept))
    for frames in videos.values():
        result.counts["videos with 3 frames or more"][frames[0].split] += len(frames) >= 3
        result.counts["videos dropped: --min-frames"][frames[0].split] += len(frames) < min_frames
    return {video: frames for video, frames in videos.items() if len(frames) >= min_frames}


def _find_frames(videos: Videos, root: Path, out: Path, result: Imported) -> dict[str, dict[int, str]]:
    """For each video, its frames' paths as the label files name them."""
    homes = {folder: relative_path(folder, out) for folder in (out / "frames", root / "frames")}

    def present(video: str) -> dict[int, str]:
        found: dict[int, str] = {}
        for folder, prefix in homes.items():
            names = set(os.listdir(folder / video)) if (folder / video).is_dir() else set()  # noqa: PTH208
            files = ((record.number, frame_name(record.number)) for record in videos[video])
            found |= {number: f"{prefix}/{video}/{name}" for number, name in files if name in names}
        return found

    sources = {video: present(video) for video in videos}
    wanted = {v: {record.number for record in videos[v]} - sources[v].keys() for v in sorted(videos)}
    result.missing_videos = [
        video for video, numbers in wanted.items() if numbers and not (root / "videos" / video).is_file()
    ]
    missing = set(result.missing_videos)
    jobs = [video for video, numbers in wanted.items() if numbers and video not in missing]
    # FFmpeg and the PNG encoder both let go of the interpreter, so threads are enough.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faults = pool.map(lambda video: extract(root / "videos" / video, wanted[video], out / "frames" / video), jobs)
        result.faults = [fault for fault in track(faults, "Extracting frames", len(jobs)) if fault]
    return sources | {video: present(video) for video in jobs}


def _name(record: Record) -> str:
    return record.video.removesuffix(".mp4")


def _line(record: Record, source: str | None, rate: float | None) -> str:
    pairs = [
        {"subject_box": record.person, "object_box": seen.box, "object": seen.name, "predicates": seen.predicates}
        for seen in record.objects
    ]
    frame = record.number - 1
    line = {"video": _name(record), "frame": frame, "time": round(frame / rate, 6) if rate else None, "source": source}
    line |= {"size": record.size, "pairs": pairs}
    return json.dumps({key: value for key, value in line.items() if value is not None}) + "\n"
