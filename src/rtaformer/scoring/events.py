"""Scores a stream's events against the changes in the labels, beside plain differencing of its best labels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rtaformer.graph import NO_ID, PRESENCE, SceneGraph
from rtaformer.scoring.inertia import Step, percent
from rtaformer.scoring.recall import FrameScore

TOLERANCE = 1
"""An event may be dated this many labelled frames from the change."""


class _Said(NamedTuple):
    video: str
    place: int
    """The labelled frame that it is dated at, counted in its video."""
    confirmed: int
    """The one that it came with."""
    id: int
    predicate: int


class EventLog:
    def __init__(self) -> None:
        self.said: dict[str, list[_Said]] = {"events": [], "differencing": []}
        self.times: dict[str, list[float | None]] = defaultdict(list)
        self._best: dict[tuple[str, int], list[int]] = {}

    def add(self, graph: SceneGraph) -> None:
        """Take each video's graphs in order."""
        vocabulary, times = graph.vocabulary, self.times[graph.video]
        now = len(times)
        times.append(graph.time)
        if graph.ids is None or graph.time is None:
            return
        for event in graph.events:
            if event.family != PRESENCE and event.time in times:
                family = vocabulary.family_names.index(event.family)
                predicate = vocabulary.spans[family].start + vocabulary.families[family].names.index(event.after)
                self.said["events"].append(_Said(graph.video, times.index(event.time), now, event.id, predicate))
        for row in np.flatnonzero(graph.ids != NO_ID):
            id, best = (
                int(graph.ids[row]),
                [span.start + int(graph.predicates[row, span].argmax()) for span in vocabulary.spans],
            )
            before, self._best[graph.video, id] = self._best.get((graph.video, id), best), best
            self.said["differencing"] += [_Said(graph.video, now, now, id, p) for p in best if p not in before]

    def merge(self, other: "EventLog") -> None:
        self.times |= other.times
        self._best |= other._best
        for name, said in other.said.items():
            self.said[name] += said

    def score(self, frames: Sequence[FrameScore], steps: Sequence[Step]) -> dict[str, Any] | None:
        """Labels need not list every pair, so only events on a pair that they do list can be wrong."""
        if not self._best:
            return None
        family_of, places, counted = frames[0].label.vocabulary.family_of, {}, defaultdict[str, int](int)
        listed = set()
        for frame in frames:
            video = frame.label.video
            places[frame.label.key], counted[video] = counted[video], counted[video] + 1
            for row, family in np.argwhere(frame.label.labelled) if frame.ids is not None else ():
                listed.add((video, places[frame.label.key], _id(frame, row), int(family)))

        changes = [
            (later.label.video, places[later.label.key], {_id(earlier, a), _id(later, b)} - {NO_ID}, holds)
            for earlier, later, pairs in steps
            for a, b, changed in zip(pairs.before, pairs.after, pairs.changed, strict=True)
            for family in np.flatnonzero(changed)
            for holds in [np.flatnonzero((later.label.predicates[b] > 0) & (family_of == family)).tolist()]
        ]
        results: dict[str, Any] = {"changes": len(changes)}
        for name, said in self.said.items():
            open_events = {event[:2] + event[3:]: event for event in said}
            delays = []
            for video, place, ids, holds in changes:
                near = sorted(range(place - TOLERANCE, place + TOLERANCE + 1), key=lambda at: abs(at - place))
                keys = ((video, at, id, predicate) for at in near for id in sorted(ids) for predicate in holds)
                if key := next((key for key in keys if key in open_events), None):
                    times = self.times[video]
                    delays.append((times[open_events.pop(key).confirmed] or 0) - (times[place] or 0))
            wrong = sum((e.video, e.place, e.id, int(family_of[e.predicate])) in listed for e in open_events.values())
            results[name] = {
                "count": len(delays) + wrong,
                "precision": percent(len(delays), len(delays) + wrong),
                "recall": percent(len(delays), len(changes)),
                "f1": percent(2 * len(delays), len(delays) + wrong + len(changes)),
                "delay": float(np.mean(delays)) if delays else None,
            }
        return results


def _id(frame: FrameScore, row: int) -> int:
    return NO_ID if frame.ids is None else int(frame.ids[row])
