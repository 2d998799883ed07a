"""R@K and the two mean recalls. Scoring, comparing and validating all take them from here."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rtaformer.core.boxes import Floats, Ints
from rtaformer.evaluation.frame_score import FrameScore
from rtaformer.evaluation.protocols import KS


def recalls(frames: Sequence[FrameScore], mode: int = 0) -> dict[str, float]:
    """In percent, over frames that each have a true triplet. `mode` is a position in the protocol's modes."""
    every = resampled_recalls(frames, mode, np.zeros(len(frames), np.intp), np.ones((1, 1)))
    return {name: float(value[0]) for name, value in every.items()}


def resampled_recalls(frames: Sequence[FrameScore], mode: int, groups: Ints, draws: Floats) -> dict[str, Floats]:
    """Each recall [D], where a frame is in one of G `groups`, and `draws` [D, G] counts each group so many times."""
    width, (_, count) = len(frames[0].label.vocabulary.predicates), draws.shape
    frame = np.arange(len(frames)).repeat([len(one.predicates) for one in frames])
    predicate = np.concatenate([one.predicates for one in frames])
    ranks = np.concatenate([one.ranks[mode] for one in frames])
    cells, cell = np.unique(frame * width + predicate, return_inverse=True)

    def total(values: Any, group: Ints, column: Any, columns: int) -> Floats:
        return draws @ np.bincount(group * columns + column, values, count * columns).reshape(count, columns)

    def mean_by_predicate(values: Any, group: Ints, column: Ints) -> Floats:
        """A predicate that never occurs counts as 0, as in the peers."""
        return (total(values, group, column, width) / np.maximum(total(None, group, column, width), 1)).mean(1)

    found: dict[str, dict[int, Floats]] = {"R": {}, "mR": {}, "mR_framewise": {}}
    for k in KS:
        hits = ranks < k
        in_frame, in_cell = (np.bincount(owner, hits) / np.bincount(owner) for owner in (frame, cell))
        with np.errstate(invalid="ignore"):  # A draw may hold none of these frames.
            found["R"][k] = (total(in_frame, groups, 0, 1) / total(None, groups, 0, 1))[:, 0]
        found["mR"][k] = mean_by_predicate(hits, groups[frame], predicate)
        found["mR_framewise"][k] = mean_by_predicate(in_cell, groups[cells // width], cells % width)
    return {f"{name}@{k}": 100 * value for name, by_k in found.items() for k, value in by_k.items()}
