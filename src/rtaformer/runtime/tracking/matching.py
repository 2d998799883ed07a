"""Finds the pairs of earlier frames again in a graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rtaformer.core.boxes import Floats, Ints, iou
from rtaformer.core.graph import SAME_THING, SceneGraph

FAINT, GLIMPSE = 0.5, 0.02
"""Shares of the threshold. A sighting is sure, faint or a glimpse: a detector all but loses a person who falls."""
GLIMPSE_IOU = 0.2
"""Most queries that score so little are nothing, so a glimpse's subject must overlap its last place by this."""
REACH, STRIDE, NEARLY_NEAREST = 0.4, 1.5, 0.25
"""In body sizes: how much further than its subject a thing may move, how far a subject may, and a tie among people."""
STAYED_IOU, RENAMED_IOU = 0.2, 0.7
"""The overlap that makes a thing the same one: in its own class, and under another name."""


class Place(NamedTuple):
    subject_box: Floats
    object_box: Floats
    object: Any
    """Its class."""

    @classmethod
    def of(cls, graph: SceneGraph, row: int | Ints) -> "Place":
        return cls(graph.subject_boxes[row], graph.object_boxes[row], graph.objects[row])


class Track(NamedTuple):
    id: int
    place: Place
    earlier: Place
    """Its place before that, in case the last one was noise."""
    seen_at: float
    missed: int = 0
    """When it was last more than glimpsed, and the sampled frames since."""


def find(graph: SceneGraph, threshold: float, known: Sequence[Track], new: Sequence[Track] = ()) -> dict[int, Track]:
    """From a row to the track that it continues. Surer rows choose first, and a `new` track may be a noisy frame's."""
    rows, found = graph.distinct(GLIMPSE * threshold), dict[int, Track]()
    sure, seen = rows[graph.scores[rows] >= threshold], rows[graph.scores[rows] >= FAINT * threshold]
    # Where the subject is in plain view, a score that low means that the object is not.
    glimpses = rows[~(iou(graph.subject_boxes[rows], graph.subject_boxes[seen]) > SAME_THING).any(1)]
    rounds = (
        (sure, known, 0),
        (sure, [track._replace(place=track.earlier) for track in known], 0),
        (seen, known, 0),
        (seen, new, 0),
        (glimpses, known, GLIMPSE_IOU),
    )
    for group, candidates, least_iou in rounds:
        ids, free = {track.id for track in found.values()}, np.setdiff1d(group, list(found))
        found |= _match([track for track in candidates if track.id not in ids], graph, free, least_iou)
    return found


def _match(tracks: list[Track], graph: SceneGraph, rows: Ints, least_iou: float) -> dict[int, Track]:
    """One to one, at the least cost. Every table here is [tracks, rows]."""
    if not tracks or not len(rows):
        return {}
    from scipy.optimize import linear_sum_assignment  # It is slow to import, and a first graph need not wait.

    was = Place(*map(np.array, zip(*(track.place for track in tracks), strict=True)))
    now = Place.of(graph, rows)
    missed = np.array([track.missed for track in tracks])[:, None]

    # Frames are far apart, and a cup in the hand need not overlap its last place: distances are in body sizes.
    body = np.maximum(np.hypot(*(was.subject_box[:, 2:] - was.subject_box[:, :2]).T), 1)[:, None]
    walked = _distance(was.subject_box, now.subject_box) / body
    moved = _distance(was.object_box, now.object_box) / body
    overlap = iou(was.object_box, now.object_box)
    same_class = np.equal.outer(was.object, now.object)

    carried = same_class & (moved < REACH + walked)
    stayed = overlap > np.where(same_class, STAYED_IOU, RENAMED_IOU)
    # With several people in view, a pair stays with the one who is nearest to where its subject was.
    nearest = walked < walked.min(1, keepdims=True) + NEARLY_NEAREST
    same_subject = nearest & (walked < STRIDE + missed) & (iou(was.subject_box, now.subject_box) >= least_iou)
    eligible = (carried | stayed) & same_subject

    cost = walked + moved - overlap - same_class + 0.1 * missed
    chosen = zip(*linear_sum_assignment(np.where(eligible, cost, 1e6)), strict=True)
    return {int(rows[column]): tracks[track] for track, column in chosen if eligible[track, column]}


def _distance(first: Floats, second: Floats) -> Floats:
    a, b = ((boxes[:, :2] + boxes[:, 2:]) / 2 for boxes in (first, second))
    return np.linalg.norm(a[:, None] - b, axis=-1)
