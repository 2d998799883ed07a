"""One frame's scene graph: the one type that labels and predictions share."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtaformer.boxes import Bools, Floats, Ints, iou
from rtaformer.vocabulary import Vocabulary

HOLDS = 0.5
"""The probability from which a predicate holds beside its family's best."""


class Triplet(NamedTuple):
    """Reads left to right: `person sitting_on chair` and, in a reversed family, `chair beneath person`."""

    subject: str
    predicate: str
    object: str
    score: float


class Signals(NamedTuple):
    """What a network saw of each pair's change since the frame before."""

    previous: Ints
    """[N] the query of that frame which it was compared with."""
    rho: Floats
    """[N] the size of its displacement."""
    trust: Floats
    """[N] its confidence on both frames."""

    def select(self, pairs: Ints) -> "Signals":
        return Signals._make(None if column is None else column[pairs] for column in self)


@dataclass(frozen=True, eq=False, slots=True)
class SceneGraph:
    """N subject-object pairs, held as columns. A label is a graph whose scores are all 1."""

    video: str
    frame: int
    time: float | None
    size: tuple[int, int] | None
    """Width and height of the upright picture."""
    vocabulary: Vocabulary = field(repr=False)
    subject_boxes: Floats
    """[N, 4] pixel corners."""
    object_boxes: Floats
    """[N, 4] pixel corners."""
    objects: Ints
    """[N] positions in `vocabulary.objects`. One past the end is the subject's class, which no label has."""
    scores: Floats
    """[N] each pair's confidence."""
    predicates: Floats
    """[N, P] probabilities; in a label, how many times the predicate is listed."""
    labelled: Bools
    """[N, F] the families that each pair speaks of."""
    signals: Signals | None = field(default=None, repr=False)
    """Only on a graph that holds every query of a network, in order."""
    source: Path | None = None
    origin: str = field(default="", repr=False)
    """The file and line that it was read from, for messages."""

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def key(self) -> tuple[str, int]:
        return self.video, self.frame

    @property
    def object_names(self) -> list[str]:
        names = (*self.vocabulary.objects, self.vocabulary.subject)
        return [names[index] for index in self.objects]

    def select(self, pairs: Ints | Bools) -> "SceneGraph":
        """The same frame with only these pairs."""
        return replace(
            self,
            subject_boxes=self.subject_boxes[pairs],
            object_boxes=self.object_boxes[pairs],
            objects=self.objects[pairs],
            scores=self.scores[pairs],
            predicates=self.predicates[pairs],
            labelled=self.labelled[pairs],
            signals=None,
        )

    def holding(self) -> Bools:
        """[N, P] the predicates that hold: each family's best, and any other that is likelier than not."""
        holds = self.predicates > HOLDS
        for span in self.vocabulary.spans:
            holds[np.arange(len(self)), span.start + self.predicates[:, span].argmax(1)] = True
        return holds & (self.predicates > 0)

    def triplets(self, top: int | None = None, *, active: bool = False) -> list[Triplet]:
        """What holds, best first. `active` keeps only what the subject does: `holding`, not `beneath`."""
        vocabulary, names = self.vocabulary, self.object_names
        holds = self.holding() & vocabulary.active if active else self.holding()
        found = []
        for pair, predicate in np.argwhere(holds):
            ends = vocabulary.subject, names[pair]
            if vocabulary.families[vocabulary.family_of[predicate]].reversed:
                ends = ends[::-1]
            score = float(self.scores[pair] * min(self.predicates[pair, predicate], 1))
            found.append(Triplet(ends[0], vocabulary.predicates[predicate], ends[1], round(score, 4)))
        return sorted(found, key=lambda triplet: -triplet.score)[:top]

    def confident(self, threshold: float) -> "SceneGraph":
        """The pairs that score at least `threshold`, best first, each said once. 0 keeps every pair."""
        if threshold <= 0:
            return self
        order = np.argsort(-self.scores, kind="stable")
        graph = self.select(order[self.scores[order] >= threshold])
        # One thing may be found under two names (bed, sofa), but then its boxes all but coincide.
        needed = np.where(graph.objects[:, None] == graph.objects, 0.5, 0.85)
        same = iou(graph.object_boxes, graph.object_boxes) > needed
        same &= iou(graph.subject_boxes, graph.subject_boxes) > 0.5
        keep = np.zeros(len(graph), bool)
        for pair in range(len(graph)):
            keep[pair] = not same[pair, keep].any()
        return graph.select(keep)


def by_video(graphs: Iterable[SceneGraph]) -> dict[str, list[SceneGraph]]:
    """Each video's frames in order, whatever order they came in."""
    videos: dict[str, list[SceneGraph]] = {}
    for graph in sorted(graphs, key=lambda graph: graph.key):
        videos.setdefault(graph.video, []).append(graph)
    return videos
