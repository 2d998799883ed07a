"""Finds every problem in a data set, where training would stop at the first."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from rtaformer.core.boxes import area, clip, paired_iou
from rtaformer.core.errors import Doubt, InputError, isolated
from rtaformer.core.graph import NO_ID, SAME_THING, SceneGraph, by_video
from rtaformer.core.units import Units
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.datasets.sources import check_sources, read_pictures
from rtaformer.io.frame import full_size
from rtaformer.io.jsonl import SPLITS, coverage_beside, read_graphs, vocabulary_beside
from rtaformer.io.progress import track

SAMPLES = 12
OVERHANG = 0.5
"""A box with less than this share of itself inside the picture is probably in other units or another form."""


@dataclass
class Checked:
    vocabulary: Vocabulary
    splits: dict[str, list[SceneGraph]] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    """What stops training or scoring."""
    warnings: list[str] = field(default_factory=list)
    """What is probably a mistake."""
    samples: list[tuple[SceneGraph, Image.Image]] = field(default_factory=list)


def check_data(folder: Path) -> Checked:
    paths = {split: path for split in SPLITS if (path := folder / f"{split}.jsonl").exists()}
    if not paths:
        raise InputError(f"{folder}: not a folder with any of {', '.join(f'{split}.jsonl' for split in SPLITS)}")
    checked = Checked(vocabulary_beside(folder / "train.jsonl"))
    coverage_beside(folder / "train.jsonl", checked.vocabulary)
    owners: dict[str, str] = {}
    videos: dict[str, list[list[SceneGraph]]] = {split: [] for split in paths}
    for split, path in paths.items():
        lines = read_graphs(
            path, checked.vocabulary, labels=True, on_fault=lambda fault: checked.errors.append(str(fault))
        )
        checked.splits[split] = list(lines)
        if not checked.splits[split]:
            checked.warnings.append(f"{path}: has no usable frame")
        for name, video in by_video(checked.splits[split]).items():
            if owners.setdefault(name, split) != split:
                checked.warnings.append(f"{video[0].origin}: {name!r} is in {owners[name]} too, which inflates scores")
            checked.warnings += _doubts(video)
            videos[split].append(video)

    frames = [graph for of_split in videos.values() for video in of_split for graph in video if graph.source]
    sampled = {frames[index] for index in np.linspace(0, len(frames) - 1, SAMPLES).astype(int)} if frames else set()
    for split, of_split in videos.items():
        whole, doubts = Units(), []
        for video in track(of_split, f"Reading the pictures of {split}", len(of_split)):
            size, units = None, Units()
            for graph, picture in _pictures([graph for graph in video if graph.source], checked):
                size = full_size(picture)
                if graph in sampled:
                    checked.samples.append((graph, picture))
            for graph in video:
                whole.add(graph, size)
                units.add(graph, size)
            if units.unit:
                doubts.append(f"{video[0].origin}: in {video[0].video!r}, {units.cause()}")
        if whole.sure:
            checked.errors.append(f"{paths[split]}: {whole.cause()}")
        else:
            checked.warnings += doubts
    return checked


def _pictures(video: list[SceneGraph], checked: Checked) -> Iterator[tuple[SceneGraph, Image.Image]]:
    def note(fault: Exception) -> None:
        (checked.warnings if isinstance(fault, Doubt) else checked.errors).append(str(fault))

    present = []
    for graph in video:
        try:
            check_sources([graph])
            present.append(graph)
        except InputError as fault:
            note(fault)
    if present:
        with isolated(present[0].origin, note):
            yield from read_pictures(present, on_fault=note)


def _doubts(video: list[SceneGraph]) -> Iterator[str]:
    for graph in video:
        for name, boxes in (("subject_box", graph.subject_boxes), ("object_box", graph.object_boxes)):
            inside = area(clip(boxes, graph.size) if graph.size else boxes)
            doubts = {
                "has no area": area(boxes) == 0,
                "lies mostly outside the picture": inside < OVERHANG * area(boxes),
                "is within one pixel; boxes are in pixels, not shares": (boxes.max(1, initial=0) <= 1) & (inside > 0),
            }
            for doubt, pairs in doubts.items():
                yield from (f"{graph.origin}: pairs.{pair}.{name} {doubt}" for pair in np.flatnonzero(pairs))
        for pair, end in np.argwhere(paired_iou(graph.pair_boxes, graph.entities.boxes[graph.ends]) < SAME_THING):
            if graph.entity_ids[pair, end] != NO_ID:
                yield f"{graph.origin}: pairs.{pair}.{('subject', 'object')[end]}_id is another box's id too"
        seen: dict[tuple[float, ...], int] = {}
        for pair, row in enumerate(np.column_stack([graph.subject_boxes, graph.object_boxes, graph.classes]).tolist()):
            if (first := seen.setdefault(tuple(row), pair)) != pair:
                yield f"{graph.origin}: pairs.{pair} repeats pairs.{first}"
    for earlier, later in pairwise(video):
        if earlier.time is not None and later.time is not None and later.time <= earlier.time:
            yield f"{later.origin}: its time is not after that of frame {earlier.frame}"
