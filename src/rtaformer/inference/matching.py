"""Finds the pairs of earlier frames again in a graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtaformer.boxes import Floats, Ints, iou
from rtaformer.graph import SAME_THING, SceneGraph

FAINT, GLIMPSE = 0.5, 0.02
"""Shares of the threshold. A sighting is sure, faint or a glimpse: a detector all but loses a person who falls."""
GLIMPSE_IOU = 0.2
"""Most queries that score so little are nothing, so a glimpse's subject must overlap its last place by this."""


class Place(NamedTuple):
    subject_box: Floats
    object_box: Floats
    object: int

    @classmethod
    def of(cls, graph: SceneGraph, row: int) -> "Place":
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
    if not tracks or not len(rows):
        return {}
    subjects, objects, classes = map(np.array, zip(*(track.place for track in tracks), strict=True))
    # Frames are far apart, and a cup in the hand need not overlap its last place: distances are in body sizes.
    body = np.maximum(np.hypot(*(subjects[:, 2:] - subjects[:, :2]).T), 1)[:, None]
    walked, moved = (
        _distance(subjects, graph.subject_boxes[rows]) / body,
        _distance(objects, graph.object_boxes[rows]) / body,
    )
    overlap = iou(objects, graph.object_boxes[rows])
    same_class = classes[:, None] == graph.objects[rows]
    missed = np.array([track.missed for track in tracks])[:, None]
    carried = same_class & (moved < 0.4 + walked)
    same_object = carried | (overlap > np.where(same_class, 0.2, 0.7))
    # With several people in view, a pair stays with the one who is nearest to where its subject was.
    same_subject = (walked < 1.5 + missed) & (walked < walked.min(1, keepdims=True) + 0.25)
    eligible = same_object & same_subject & (iou(subjects, graph.subject_boxes[rows]) >= least_iou)
    cost = walked + moved - overlap - same_class + 0.1 * missed
    chosen = zip(*linear_sum_assignment(np.where(eligible, cost, 1e6)), strict=True)
    return {int(rows[column]): tracks[track] for track, column in chosen if eligible[track, column]}


def _distance(first: Floats, second: Floats) -> Floats:
    a, b = ((boxes[:, :2] + boxes[:, 2:]) / 2 for boxes in (first, second))
    return np.linalg.norm(a[:, None] - b, axis=-1)
