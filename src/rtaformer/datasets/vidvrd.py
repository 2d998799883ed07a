"""Imports VidOR and VidVRD, whose annotations have one layout. It holds one video at a time."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from pydantic import Field, PositiveFloat, PositiveInt
from typing_extensions import TypedDict

from rtaformer.core.errors import InputError, located
from rtaformer.core.schema import Foreign
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.datasets.splits import with_val
from rtaformer.io.files import decode, relative_path
from rtaformer.io.jsonl import write_names
from rtaformer.io.outputs.claims import new_folder
from rtaformer.io.progress import track
from rtaformer.io.relation_files import SUFFIX, Instance, VideoTruth

FAMILY = "relation"


class Layout(NamedTuple):
    splits: dict[str, str]
    """Ours, for each of its folders."""
    sparse: bool
    """Its training videos are labelled in some stretches only, so a frame with no relation teaches nothing."""


LAYOUTS = {
    "vidor": Layout({"training": "train", "validation": "test"}, sparse=False),
    "vidvrd": Layout({"train": "train", "test": "test"}, sparse=True),
}


class _Corners(TypedDict):
    xmin: float
    ymin: float
    xmax: float
    ymax: float


class _Box(TypedDict):
    tid: int
    bbox: _Corners


class _Entity(TypedDict):
    tid: int
    category: str


class _Annotation(Foreign):
    video_id: str = Field(min_length=1, coerce_numbers_to_str=True)
    video_path: str | None = None
    fps: PositiveFloat
    width: PositiveInt
    height: PositiveInt
    entities: list[_Entity] = Field(alias="subject/objects")
    trajectories: list[list[_Box]]
    relation_instances: list[Instance]

    def truth(self) -> VideoTruth:
        by_tid: dict[int, dict[str, Any]] = {
            one["tid"]: {"category": one["category"], "frames": [], "boxes": []} for one in self.entities
        }
        if len(by_tid) < len(self.entities):
            raise InputError("subject/objects lists a tid twice")
        for frame, boxes in enumerate(self.trajectories):
            for box in boxes:
                own, at = by_tid.get(box["tid"]), box["bbox"]
                if own is None or own["frames"][-1:] == [frame]:
                    cause = "is not in subject/objects" if own is None else "has two boxes"
                    raise InputError(f"trajectories.{frame}: tid {box['tid']} {cause}")
                own["frames"].append(frame)
                own["boxes"].append((at["xmin"], at["ymin"], at["xmax"], at["ymax"]))
        return VideoTruth.from_data(
            {"video": self.video_id, "trajectories": by_tid, "instances": self.relation_instances}
        )

    def key_frames(self, fps: float, source: str | None) -> Iterator[dict[str, Any]]:
        names = {one["tid"]: one["category"] for one in self.entities}
        for frame in range(0, len(self.trajectories), max(1, round(self.fps / fps))):
            boxes, holding = {box["tid"]: box["bbox"] for box in self.trajectories[frame]}, defaultdict(set)
            for one in self.relation_instances:
                if one.begin_fid <= frame < one.end_fid:
                    holding[one.subject_tid, one.object_tid].add(one.predicate)
            pairs = [
                {
                    "subject": names[subject],
                    "subject_id": subject,
                    "object_id": thing,
                    "subject_box": _edges(boxes[subject], frame),
                    "object_box": _edges(boxes[thing], frame),
                    "object": names[thing],
                    "predicates": {FAMILY: sorted(predicates)},
                }
                for (subject, thing), predicates in holding.items()
            ]
            head = {"video": self.video_id, "frame": frame, "time": round(frame / self.fps, 6)}
            yield head | ({"source": source} if source else {}) | {"size": (self.width, self.height), "pairs": pairs}


def _edges(box: _Corners, frame: int) -> list[float]:
    """Their corners are both inside a box, and ours are on its edges."""
    left, top, right, bottom = box["xmin"], box["ymin"], box["xmax"] + 1, box["ymax"] + 1
    if right < left or bottom < top:
        raise InputError(f"trajectories.{frame}: {box} is inverted")
    return [left, top, right, bottom]


@dataclass
class Imported:
    videos: Counter[str] = field(default_factory=Counter)
    frames: Counter[str] = field(default_factory=Counter)
    """By split."""
    missing_videos: list[str] = field(default_factory=list)


def import_relations(layout: Layout, root: Path, out: Path, videos: Path | None, fps: float) -> Imported:
    files, result = _annotation_files(layout, root), Imported()
    if videos and not videos.is_dir():
        raise InputError(f"{videos}: no such folder")
    homes = [videos] if videos else [near / name for near in (root, root / "..") for name in ("video", "videos")]
    classes, predicates, subjects, seen = set[str](), set[str](), Counter[str](), dict[str, Path]()
    with new_folder(out) as folder, ExitStack() as stack:

        @cache
        def file(name: str) -> TextIO:
            return stack.enter_context((folder / name).open("x", encoding="utf-8", newline="\n"))

        for path, official in track(files.items(), "Importing", len(files)):
            with located(path):
                annotation = _Annotation.from_json(decode(path.read_bytes()))
                truth, name = annotation.truth(), annotation.video_id
                if seen.setdefault(name, path) != path:
                    raise InputError(f"the video {name} is in {seen[name]} too")
                for subject, predicate, _ in (relation.triplet for relation in truth.relations()):
                    subjects[subject] += 1
                    predicates.add(predicate)
                classes |= {one.category for one in truth.trajectories.values()}
                video = next(
                    filter(Path.is_file, (home / (annotation.video_path or f"{name}.mp4") for home in homes)), None
                )
                lines = annotation.key_frames(fps, relative_path(video, out) if video else None)
                kept = [line for line in lines if line["pairs"] or official == "test" or not layout.sparse]
            if kept:
                split = with_val(official, name)
                file(f"{split}.jsonl").writelines(json.dumps(line) + "\n" for line in kept)
                file(f"{split}{SUFFIX}").write(truth.model_dump_json() + "\n")
                result.videos[split] += 1
                result.frames[split] += len(kept)
                result.missing_videos += [] if video else [name]
        if not predicates:
            raise InputError(f"{root}: its annotations hold no relation")
        names = {"subject": subjects.most_common(1)[0][0], "objects": sorted(classes)}
        with located(root):
            vocabulary = Vocabulary.from_data(
                names | {"families": [{"name": FAMILY, "predicates": sorted(predicates)}]}
            )
        write_names(folder, vocabulary)
    return result


def _annotation_files(layout: Layout, root: Path) -> dict[Path, str]:
    """With the split of each, which is the nearest folder that names one."""
    files = {}
    for path in sorted(root.rglob("[!.]*.json")):
        folders = root.resolve().name, *path.relative_to(root).parts[:-1]
        if splits := [layout.splits[name] for name in folders if name in layout.splits]:
            files[path] = splits[-1]
    if not files:
        raise InputError(f"{root}: no annotation files in a folder named {' or '.join(layout.splits)}")
    return files
