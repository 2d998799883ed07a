"""Scores a stream's events against the changes in the labels, beside plain differencing of its best labels."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from rtaformer.core.events import ABSENT, PRESENCE
from rtaformer.core.graph import NO_ID, THRESHOLD, SceneGraph, by_video
from rtaformer.evaluation.frame_score import FrameScore
from rtaformer.evaluation.inertia import Step, percent

TOLERANCE = 1
"""An event may be dated this many labelled frames from the change."""
BASELINES = {"differencing": THRESHOLD, "differencing_followed": 0.0}
"""Each one's least score: the pairs that `predict` writes, and every sighting that the events could draw on."""


class _Said(NamedTuple):
    video: str
    place: int
    """The labelled frame that it is dated at, counted in its video."""
    confirmed: int
    """The one that it came with."""
    id: int
    predicate: int


class _Change(NamedTuple):
    video: str
    place: int
    ids: list[int]
    """Of the predictions that found its pair, before and after."""
    holds: list[int]
    """The family's new predicates."""


class EventLog:
    def __init__(self) -> None:
        self.said: dict[str, list[_Said]] = {name: [] for name in ("events", *BASELINES)}
        self.times: dict[str, list[float | None]] = defaultdict(list)
        self._best: dict[tuple[str, str, int], list[int]] = {}

    def add(self, graph: SceneGraph) -> None:
        """Take each video's graphs in order."""
        vocabulary, times = graph.vocabulary, self.times[graph.video]
        now = len(times)
        times.append(graph.time)
        if graph.ids is None or graph.time is None:
            return
        appeared = {(event.time, event.id) for event in graph.events if event.family == PRESENCE}
        for event in graph.events:  # A first state is no change.
            if event.after != ABSENT and (event.time, event.id) not in appeared and event.time in times:
                family = vocabulary.family_names.index(event.family)
                predicate = vocabulary.spans[family].start + vocabulary.families[family].names.index(event.after)
                self.said["events"].append(_Said(graph.video, times.index(event.time), now, event.id, predicate))
        for row in np.flatnonzero(graph.ids != NO_ID):
            id = int(graph.ids[row])
            best = [span.start + int(graph.predicates[row, span].argmax()) for span in vocabulary.spans]
            for name in (name for name, least in BASELINES.items() if graph.scores[row] >= least):
                before, self._best[name, graph.video, id] = self._best.get((name, graph.video, id), best), best
                self.said[name] += [_Said(graph.video, now, now, id, p) for p in best if p not in before]

    def merge(self, other: "EventLog") -> None:
        self.times |= other.times
        self._best |= other._best
        for name, said in other.said.items():
            self.said[name] += said

    def score(self, frames: Sequence[FrameScore], steps: Sequence[Step]) -> dict[str, Any] | None:
        if not self._best:
            return None
        changes, judged = _truth(frames, steps)
        family_of = frames[0].label.vocabulary.family_of
        results: dict[str, Any] = {"changes": len(changes)}
        for name, said in self.said.items():
            delays, unmatched = self._match(said, changes)
            # An event can be wrong only where it could have been right.
            wrong = sum((e.video, e.place, e.id, family_of[e.predicate]) in judged for e in unmatched)
            right = len(delays)
            results[name] = {
                "count": right + wrong,
                "right": right,
                "precision": percent(right, right + wrong),
                "recall": percent(right, len(changes)),
                "f1": percent(2 * right, right + wrong + len(changes)),
                "delay": float(np.mean(delays)) if delays else None,
            }
        return results

    def _match(self, said: list[_Said], changes: list[_Change]) -> tuple[list[float], list[_Said]]:
        """Each true change takes the nearest event that tells of it. Returns their delays, and the other events."""
        left = {(event.video, event.place, event.id, event.predicate): event for event in said}
        delays = []
        for video, place, ids, holds in changes:
            near = sorted(range(place - TOLERANCE, place + TOLERANCE + 1), key=lambda at: abs(at - place))
            if key := next((key for key in product([video], near, ids, holds) if key in left), None):
                times = self.times[video]
                delays.append((times[left.pop(key).confirmed] or 0) - (times[place] or 0))
        return delays, list(left.values())


def _truth(frames: Sequence[FrameScore], steps: Sequence[Step]) -> tuple[list[_Change], set[tuple[str, int, int, int]]]:
    """The true changes, and each video, place, id and family at which the labels say whether there was one."""
    videos = by_video(frame.label for frame in frames).values()
    places = {label.key: place for video in videos for place, label in enumerate(video)}
    changes, judged = [], set[tuple[str, int, int, int]]()
    for earlier, later, pairs in steps:
        label = later.label
        video, place = label.video, places[label.key]
        for before, after, comparable, changed in zip(*pairs, strict=True):
            ids = sorted({_id(earlier, before), _id(later, after)} - {NO_ID})
            judged.update(product([video], [place], ids, np.flatnonzero(comparable).tolist()))
            for family in np.flatnonzero(changed):
                holds = (label.predicates[after] > 0) & (label.vocabulary.family_of == family)
                changes.append(_Change(video, place, ids, np.flatnonzero(holds).tolist()))
    return changes, judged


def _id(frame: FrameScore, row: int) -> int:
    return NO_ID if frame.ids is None else int(frame.ids[row])
