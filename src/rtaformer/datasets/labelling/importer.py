"""`data import` for what a labelling tool exports: a file, a folder or an archive."""

import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from rtaformer.core.errors import InputError, isolated, listed, located
from rtaformer.core.graph import NO_ID, SceneGraph
from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary
from rtaformer.datasets.labelling import coco
from rtaformer.datasets.labelling.exporter import ORIGINAL, WRITERS
from rtaformer.datasets.labelling.footage import Footage, Place
from rtaformer.datasets.labelling.markup import Markup
from rtaformer.datasets.splits import split_of
from rtaformer.io.archives import unpacked
from rtaformer.io.coco_files import MAX_BYTES
from rtaformer.io.files import relative_path
from rtaformer.io.jsonl import (
    coverage_beside,
    read_splits,
    vocabulary_beside,
    vocabulary_file,
    write_lines,
    write_names,
)
from rtaformer.io.lines import format_line, parse_line
from rtaformer.io.outputs.claims import new_folder
from rtaformer.io.sampler import Sampler

READERS = WRITERS | {"coco": coco}
NOT_EXPORTS = {"config.xml", "labels.json", "vocabulary.json", "coverage.json", "dataset_meta.json"}


@dataclass
class Imported:
    frames: Counter[str] = field(default_factory=Counter)
    """By split."""
    notes: list[str] = field(default_factory=list)


def import_labels(
    tool: str, path: Path, out: Path, data: Path | None = None, footage: Path | None = None, fps: float | None = None
) -> Imported:
    for given in filter(None, (path, data, footage)):
        if not given.exists():
            raise InputError(f"{given}: no such file or folder")
    result = Imported()
    with new_folder(out) as folder, TemporaryDirectory(dir=folder.parent) as scratch:
        root = unpacked(path, Path(scratch))
        files, homes = _files(root, READERS[tool].SUFFIX, path), [root] * root.is_dir() + [path.parent] * path.is_file()
        homes += [home / ".." for home in homes if home.resolve().name == "annotations"]  # as in COCO's layout
        near = [*(file.parent for file in files), *homes]
        data = data or next((home / ORIGINAL for home in near if vocabulary_file(home / ORIGINAL)), None)
        names = next((home for home in (data, *near) if home and (home == data or vocabulary_file(home))), None)
        with located(path):
            usual = coco.vocabulary_of(files) if tool == "coco" and not names else ACTION_GENOME
        vocabulary = vocabulary_beside(names / "train.jsonl") if names else usual
        frames: list[Markup] = []
        for file in files:
            with located(path if file == path else path / file.relative_to(root)):
                if file.stat().st_size > MAX_BYTES:
                    raise InputError(f"larger than {MAX_BYTES >> 20} MB; export it in parts")
                frames += READERS[tool].read(file, vocabulary, result.notes)
        finder = Footage([footage] if footage else homes, read_splits(data) if data else {})
        placed = _labels(frames, finder, vocabulary, fps, path, result)
        _write(placed, folder, out, Path(scratch), result)
        write_names(folder, vocabulary, coverage_beside(names / "train.jsonl", vocabulary) if names else None)
    return result


def _files(root: Path, suffix: str, shown: Path) -> list[Path]:
    """A folder that `data export` wrote may hold what the tool gave back too, which is not to be passed over."""
    if root.is_file():
        return [root]
    found = sorted(path for path in root.rglob(f"[!.]*{suffix}") if path.name.lower() not in NOT_EXPORTS)
    returned = [path for path in (*found, *root.glob("*.zip")) if path.name not in ("tasks.json", "annotations.xml")]
    if (root / ORIGINAL).is_dir() and returned:
        raise InputError(f"{shown} holds {listed([path.name for path in returned])} too; name the file to import")
    if not found:
        raise InputError(f"{shown}: holds no {suffix} file of annotations")
    return found


def _labels(
    frames: Sequence[Markup], footage: Footage, vocabulary: Vocabulary, fps: float | None, path: Path, result: Imported
) -> list[tuple[Place, SceneGraph]]:
    """Raises with every frame's fault, so that one visit to the tool mends them all."""
    boxes_only, faults = not any(frame.links for frame in frames), list[Exception]()
    placed: dict[tuple[str, int], tuple[Place, SceneGraph]] = {}
    samplers, unlinked = defaultdict[str, Sampler](lambda: Sampler(1 / (fps or 1))), 0
    for frame in frames:
        with isolated(path, faults.append), located(f"{path}: {frame}"):
            place = footage.place(frame)
            if boxes_only:
                frame.link_to_nearest(vocabulary)
            pairs = [pair | _pair_id(pair, place.original) for pair in frame.pairs(vocabulary, place.size)]
            head = {"video": place.video, "frame": place.frame, "time": place.time, "size": place.size}
            label = parse_line(json.dumps(head | {"pairs": pairs}), vocabulary, labels=True)
            if label.key in placed and not frame.rate:
                raise InputError(f"frame {place.frame} of {place.video!r} is in this export twice")
            if not fps or frame.frame is None or place.time is None or samplers[place.video].takes(place.time):
                unlinked += frame.unlinked(vocabulary)
                if len(label) or not (boxes_only and frame.regions):  # Its things have nobody to be with.
                    placed.setdefault(label.key, (place, label))
    if faults or not placed:
        raise InputError(
            listed([*map(str, faults)], "\n") or f"{path}: holds no labelled frame with a {vocabulary.subject}"
        )
    if boxes_only and any(len(label) for _, label in placed.values()):
        result.notes.append(
            f"These are boxes alone: each thing is paired with the nearest {vocabulary.subject}, with no predicates."
        )
    if unlinked:
        result.notes.append(f"{unlinked:,} boxes that are in no relation were left out.")
    return [placed[key] for key in sorted(placed)]


def _pair_id(pair: dict[str, Any], original: SceneGraph | None) -> dict[str, int]:
    """No tool keeps it, so it is that of the original pair with the same two ids or, without those, boxes."""
    if original is None or original.ids is None:
        return {}
    ids = [NO_ID if pair[key] is None else pair[key] for key in ("subject_id", "object_id")]
    same_box = np.isclose(original.pair_boxes, [pair["subject_box"], pair["object_box"]], atol=0.02).all(-1)
    same = np.where(np.equal(ids, NO_ID), same_box, original.entity_ids == ids).all(-1)
    return next(
        ({"id": id} for id in original.ids[same & np.equal(original.object_names, pair["object"])].tolist()), {}
    )


def _write(
    placed: Sequence[tuple[Place, SceneGraph]], folder: Path, out: Path, scratch: Path, result: Imported
) -> None:
    videos = {video: number for number, video in enumerate(dict.fromkeys(place.video for place, _ in placed))}
    lines, changed = defaultdict(list), 0
    for place, label in placed:
        source = place.source and relative_path(place.source, out)
        if place.source and place.source.resolve().is_relative_to(scratch.resolve()):  # It came in the archive.
            source = f"footage/{place.source.resolve().relative_to(scratch.resolve()).as_posix()}"
            (folder / source).parent.mkdir(parents=True, exist_ok=True)
            if not (folder / source).exists():
                shutil.copyfile(place.source, folder / source)
        split = place.split or split_of(videos[place.video], len(videos))
        lines[split].append(format_line(label, labels=True, source=source or None))
        changed += place.original is not None and _said(place.original) != _said(label)
    for split, of_split in lines.items():
        write_lines(folder / f"{split}.jsonl", of_split)
        result.frames[split] = len(of_split)
    if any(place.original is not None for place, _ in placed):
        result.notes.append(f"{changed:,} of them differ from what was exported.")
    if missing := sum(place.source is None for place, _ in placed):
        result.notes.append(
            f"{missing:,} frames' pictures were not found, so they can be scored but not trained on. Import again "
            "with --data, the data set that was exported, or with --footage."
        )


def _said(label: SceneGraph) -> list[object]:
    columns = (
        label.classes,
        label.entity_ids,
        label.pair_boxes.reshape(-1, 8).round(1),
        label.predicates > 0,
        label.labelled,
    )
    return sorted(np.hstack(columns).tolist())
