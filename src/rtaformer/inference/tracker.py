"""Follows pairs from frame to frame. It adds ids and events to a graph, and changes nothing else."""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtaformer.boxes import Floats, Ints, iou
from rtaformer.graph import NO_ID, Event, SceneGraph
from rtaformer.inference.events import PairState

PATIENCE_FRAMES, PATIENCE_SECONDS = 3, 2.5
"""A pair has left once it has been missed for longer than both."""
FAINT = 0.5
"""A sighting with this share of the threshold keeps a pair alive, but cannot start one."""


@dataclass
class _Track:
    state: PairState
    subject_box: Floats
    object_box: Floats
    object: int
    seen_at: float
    missed: int = 0


class Tracker:
    def __init__(self, threshold: float) -> None:
        self.threshold = threshold
        self._tracks: list[_Track] = []
        self._ids = count()

    def update(self, graph: SceneGraph, time: float) -> SceneGraph:
        """Take a video's next graph, with all its queries."""
        ids, waiting = np.full(len(graph), NO_ID), self._tracks
        events: list[Event] = []
        rows, self._tracks = graph.distinct(FAINT * self.threshold), []
        sure = graph.scores[rows] >= self.threshold
        for group in (rows[sure], rows[~sure]):
            matched = _match(waiting, graph, group)
            for row in group.tolist():
                if row in matched:
                    state = waiting[matched[row]].state
                elif graph.scores[row] >= self.threshold:
                    state = PairState(next(self._ids), graph.vocabulary)
                else:
                    continue
                ids[row] = state.id
                events += state.see(time, graph.object_names[row], float(graph.scores[row]), graph.predicates[row])
                self._tracks.append(
                    _Track(state, graph.subject_boxes[row], graph.object_boxes[row], graph.objects[row], time)
                )
            waiting = [track for index, track in enumerate(waiting) if index not in matched.values()]
        for track in waiting:
            track.missed += 1
            track.state.miss(time)
            if track.missed > PATIENCE_FRAMES and time - track.seen_at > PATIENCE_SECONDS:
                events += track.state.leave()
            else:
                self._tracks.append(track)
        return replace(graph, ids=ids, events=tuple(sorted(events)))


def _match(tracks: list[_Track], graph: SceneGraph, rows: Ints) -> dict[int, int]:
    """From a row of the graph to the track that it continues."""
    if not tracks or not len(rows):
        return {}
    subjects, objects = np.array([t.subject_box for t in tracks]), np.array([t.object_box for t in tracks])
    # Frames are far apart, and a cup in the hand need not overlap its last place: distances are in body sizes.
    body = np.maximum(np.hypot(*(subjects[:, 2:] - subjects[:, :2]).T), 1)[:, None]
    walked, moved = (
        _distance(subjects, graph.subject_boxes[rows]) / body,
        _distance(objects, graph.object_boxes[rows]) / body,
    )
    overlap = iou(objects, graph.object_boxes[rows])
    same_class = np.array([track.object for track in tracks])[:, None] == graph.objects[rows]
    missed = np.array([track.missed for track in tracks])[:, None]
    carried = same_class & (moved < 0.4 + walked)
    same_object = carried | (overlap > np.where(same_class, 0.2, 0.7))
    # With several people in view, a pair stays with the one who is nearest to where its subject was.
    same_subject = (walked < 1.5 + missed) & (walked < walked.min(1, keepdims=True) + 0.25)
    eligible = same_object & same_subject
    cost = walked + moved - overlap - same_class + 0.1 * missed
    chosen = zip(*linear_sum_assignment(np.where(eligible, cost, 1e6)), strict=True)
    return {int(rows[column]): int(track) for track, column in chosen if eligible[track, column]}


def _distance(first: Floats, second: Floats) -> Floats:
    a, b = ((boxes[:, :2] + boxes[:, 2:]) / 2 for boxes in (first, second))
    return np.linalg.norm(a[:, None] - b, axis=-1)
