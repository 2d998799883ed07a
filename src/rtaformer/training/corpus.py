"""The label lines that a run learns from, and the order in which it meets them."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from rtaformer.core.boxes import Ints
from rtaformer.core.coverage import Coverage
from rtaformer.core.errors import InputError
from rtaformer.core.graph import SceneGraph, by_video
from rtaformer.core.translation import Translation, extended
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.datasets.sources import check_sources
from rtaformer.io.jsonl import read_labels
from rtaformer.training.views import View

Video = list[SceneGraph]


@dataclass(frozen=True)
class Sample:
    video: Video
    frames: list[int]
    """Positions in `video`, the key frame first."""
    view: View

    def label(self, which: int = 0) -> SceneGraph:
        return self.view.label(self.video[self.frames[which]])


@dataclass(frozen=True)
class DataSet:
    folder: Path
    train: list[SceneGraph]
    val: list[SceneGraph]
    digest: str
    """Of its label files, so that a run can tell when they have changed."""

    @classmethod
    def read(cls, folder: Path) -> "DataSet":
        if not folder.is_dir():
            raise InputError(f"{folder}: not a folder; a data set is a folder that holds train.jsonl")
        digest, splits = hashlib.sha256(), []
        for path in (folder / "train.jsonl", folder / "val.jsonl"):
            data = path.read_bytes() if path.exists() else b""
            digest.update(data + b"\0")
            splits.append(read_labels(path) if data.strip() else [])
            check_sources(graph for graph in splits[-1] if graph.source)
        if coverage := next((lines[0].coverage for lines in splits if lines), None):
            digest.update(np.concatenate(coverage).tobytes())
        if not any(splits):
            raise InputError(f"{folder}: has no frames in train.jsonl or val.jsonl")
        return cls(folder, splits[0], splits[1], digest.hexdigest()[:16])


def videos(graphs: Sequence[SceneGraph]) -> list[Video]:
    """The frames that have pictures, video by video."""
    return list(by_video(graph for graph in graphs if graph.source).values())


def occurring(lines: Sequence[SceneGraph]) -> Coverage:
    """The names that some line has."""
    objects = np.isin(np.arange(len(lines[0].vocabulary.objects)), np.concatenate([line.objects for line in lines]))
    return Coverage(objects, np.concatenate([line.predicates for line in lines]).sum(0) > 0)


def by_phase(lines: Sequence[SceneGraph], hold_out: float) -> tuple[Sequence[SceneGraph], Sequence[SceneGraph]]:
    """The lines that each phase learns from. The videos that are held out are the same for every seed."""
    names = sorted(video[0].video for video in videos(lines))
    count = min(math.ceil(hold_out * len(names)), len(names) - 1)
    if count <= 0:
        return lines, lines
    held = {names[index] for index in np.random.default_rng(0).permutation(len(names))[:count]}
    return [line for line in lines if line.video not in held], [line for line in lines if line.video in held]


class Corpus:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.sets = [DataSet.read(folder) for folder in folders]
        vocabularies = [(data.train or data.val)[0].vocabulary for data in self.sets]
        self.vocabulary = vocabularies[0]
        for data, vocabulary in zip(self.sets, vocabularies, strict=True):
            if vocabulary != self.vocabulary:
                raise InputError(f"{folders[0]} and {data.folder} have different vocabularies; give them the same one")
        if not any(data.train for data in self.sets):
            raise InputError(f"{folders[0]}: has no frames in train.jsonl")

    def join(self, known: Vocabulary) -> None:
        """Add a model's names to the vocabulary. The labels speak only of those that some training line has."""
        translate = Translation(self.vocabulary, extended(known, self.vocabulary))
        self.vocabulary = translate.target
        for number, data in enumerate(self.sets):
            train, val = (list(map(translate, lines)) for lines in (data.train, data.val))
            coverage = translate.shared((data.train or data.val)[0].coverage)
            if train and not data.train[0].coverage:
                coverage = Coverage(*(a & b for a, b in zip(coverage, occurring(train), strict=True)))
            train, val = ([replace(line, coverage=coverage) for line in lines] for lines in (train, val))
            self.sets[number] = replace(data, train=train, val=val)

    def named(self) -> dict[str, DataSet]:
        """By folder name, numbered where two share one."""
        names = [data.folder.resolve().name for data in self.sets]
        return {
            name if names.count(name) == 1 else f"{name} ({number})": data
            for number, (name, data) in enumerate(zip(names, self.sets, strict=True), 1)
        }

    def interval(self) -> float | None:
        """The median seconds between adjacent training frames."""
        gaps = [
            later.time - earlier.time
            for data in self.sets
            for video in videos(data.train)
            for earlier, later in pairwise(video)
            if earlier.time is not None and later.time is not None and later.time > earlier.time
        ]
        return max(1e-3, round(float(np.median(gaps)), 3)) if gaps else None


class Order:
    """An endless shuffle that depends on the seed and the step alone, so resuming needs no saved position.

    An epoch visits every item. A data set that is n times smaller than the largest is visited √n times.
    """

    def __init__(self, sizes: Sequence[int], seed: Sequence[int]) -> None:
        starts = np.cumsum([0, *sizes])
        visits = [
            np.tile(np.arange(start, start + size), round(math.sqrt(max(sizes) / size)))
            for start, size in zip(starts, sizes, strict=False)
            if size
        ]
        self._items, self._seed = np.concatenate(visits), seed
        self._epoch = lru_cache(2)(self._shuffle)

    def _shuffle(self, epoch: int) -> Ints:
        return np.random.default_rng([*self._seed, epoch]).permutation(self._items)

    def batch(self, step: int, size: int) -> list[int]:
        places = (divmod(place, len(self._items)) for place in range(step * size, (step + 1) * size))
        return [int(self._epoch(epoch)[index]) for epoch, index in places]
