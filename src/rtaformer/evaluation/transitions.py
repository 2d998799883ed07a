"""Which pairs last from one labelled frame to the next, and which of them change."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtaformer.core.boxes import Bools, Floats, Ints, iou
from rtaformer.core.graph import NO_ID, SceneGraph

PERSISTENT_IOU = 0.3


class Persistent(NamedTuple):
    """The M pairs that two adjacent labelled frames share."""

    before: Ints
    """[M] rows of the earlier frame."""
    after: Ints
    """[M] rows of the later frame."""
    comparable: Bools
    """[M, F] the family is labelled in both."""
    changed: Bools
    """[M, F] its predicates became a disjoint set."""

    @property
    def kind(self) -> str | None:
        """What the later frame is."""
        return "transition" if self.changed.any() else "steady" if len(self.after) else None


def persistent_pairs(earlier: SceneGraph, later: SceneGraph) -> Persistent:
    overlap = iou(earlier.object_boxes, later.object_boxes)
    eligible = _may_be_the_same(earlier, later, overlap)
    # As many matches as can be made; among those the closest, so the subjects' overlap decides between people.
    closeness = overlap + iou(earlier.subject_boxes, later.subject_boxes)
    before, after = linear_sum_assignment(eligible * (2 * len(later) + closeness), maximize=True)
    before, after = before[eligible[before, after]], after[eligible[before, after]]

    was, now = earlier.predicates[before] > 0, later.predicates[after] > 0
    starts = [span.start for span in later.vocabulary.spans]
    shared, either = (np.logical_or.reduceat(cells, starts, axis=1) for cells in (was & now, was | now))
    comparable = earlier.labelled[before] & later.labelled[after]
    return Persistent(before, after, comparable, comparable & either & ~shared)


def _may_be_the_same(earlier: SceneGraph, later: SceneGraph, overlap: Floats) -> Bools:
    """[N, M]. An id that both pairs have decides, however far things moved. Otherwise their objects must overlap."""

    def by_id(first: Ints, second: Ints, otherwise: Bools | bool) -> Bools:
        return np.where((first[:, None] != NO_ID) & (second != NO_ID), first[:, None] == second, otherwise)

    (subjects, objects), (later_subjects, later_objects) = earlier.entity_ids.T, later.entity_ids.T
    same = by_id(subjects, later_subjects, True) & by_id(objects, later_objects, overlap > PERSISTENT_IOU)
    if earlier.ids is not None and later.ids is not None:
        same = by_id(earlier.ids, later.ids, same)
    return same & (earlier.classes[:, None] == later.classes).all(-1)
