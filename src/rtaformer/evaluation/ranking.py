"""Ranks one frame's predicted triplets. A triplet is a cell of the table of pairs by predicates.

Ties go to the earlier pair in the line, then to the earlier predicate in the vocabulary.
"""

import numpy as np

from rtaformer.core.boxes import Bools, Floats, Ints, paired_iou
from rtaformer.core.graph import SceneGraph
from rtaformer.core.protocols import Protocol
from rtaformer.evaluation.protocols import KS, Boxes

SEMI_THRESHOLD = 0.9
NMS_OVERLAP = 0.9
NMS_CANDIDATES = 500
"""OED suppresses among this many No Constraint triplets."""


class Ranking:
    def __init__(self, prediction: SceneGraph, boxes: Boxes, protocol: Protocol, ranked: Bools) -> None:
        """Only these cells [N, P] are ranked."""
        self.ranked, self.vocabulary = ranked.ravel(), prediction.vocabulary
        self.probabilities = prediction.predicates.astype(np.float32)
        self.scores = (prediction.scores.astype(np.float32).astype(float)[:, None] * self.probabilities).ravel()
        offered = self.probabilities - 2.0 * ~ranked
        self.best: Ints = np.stack([s.start + offered[:, s].argmax(1) for s in self.vocabulary.spans], 1)
        """[N, F] each pair's best predicate in each family."""
        self.duplicates = _duplicates(prediction.classes, boxes) if protocol is Protocol.OED_NMS else None

    def top(self, mode: str) -> tuple[Ints, Ints]:
        """The pair and the predicate of the best `max(KS)` triplets, best first."""
        pairs, columns = self.probabilities.shape
        rows = np.arange(pairs)[:, None]
        if mode == "no":
            cells = np.flatnonzero(self.ranked)
            cells = cells[_best_first(self.scores[cells], max(KS) if self.duplicates is None else NMS_CANDIDATES)]
        else:
            if mode == "with":
                cells = (rows * columns + self.best).ravel()
            else:
                exclusive = np.array([family.exclusive for family in self.vocabulary.families])
                offered = (self.probabilities > SEMI_THRESHOLD) & ~exclusive[self.vocabulary.family_of]
                offered[rows, self.best[:, exclusive]] = True
                cells = np.flatnonzero(offered)
            cells = cells[self.ranked[cells]]
            cells = cells[np.argsort(-self.scores[cells], kind="stable")]
        if self.duplicates is not None:
            cells = _suppress(cells, columns, self.duplicates)
        pair, predicate = np.divmod(cells[: max(KS)], columns)
        return pair, predicate


def _best_first(scores: Floats, count: int) -> Ints:
    cut = np.partition(scores, -count)[-count] if len(scores) > count else 0
    cells = np.flatnonzero(scores >= cut)
    return cells[np.argsort(-scores[cells], kind="stable")[:count]]


def _duplicates(classes: Ints, boxes: Boxes) -> list[set[int]]:
    """For each pair, those that OED's triplet NMS takes for the same one.

    It adds 1 to the sides of boxes that run from 0 to 1, so even boxes that do not touch can be "the same".
    """
    first, second = np.nonzero((classes[:, None] == classes).all(-1))
    overlap = paired_iou(boxes.subjects[first], boxes.subjects[second], 1)
    close = overlap * paired_iou(boxes.objects[first], boxes.objects[second], 1) > NMS_OVERLAP
    same: list[set[int]] = [set() for _ in classes]
    for a, b in zip(first[close].tolist(), second[close].tolist(), strict=True):
        same[a].add(b)
    return same


def _suppress(cells: Ints, columns: int, duplicates: list[set[int]]) -> Ints:
    kept: list[int] = []
    speakers: list[list[int]] = [[] for _ in range(columns)]
    for cell in cells.tolist():
        pair, predicate = divmod(cell, columns)
        if duplicates[pair].isdisjoint(speakers[predicate]):
            speakers[predicate].append(pair)
            kept.append(cell)
            if len(kept) == max(KS):
                break
    return np.array(kept, np.intp)
