"""Scores a stream's events against the changes in the labels, beside plain differencing of its best labels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rtaformer.graph import NO_ID, PRESENCE, THRESHOLD, SceneGraph
from rtaformer.scoring.inertia import Step, percent
from rtaformer.scoring.recall import FrameScore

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
        for event in graph.events:
            if event.family != PRESENCE and event.time in times:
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
        """An event can be wrong only where it could have been right: on a persistent pair, in a labelled family."""
        if not self._best:
            return None
        family_of, places, counted = frames[0].label.vocabulary.family_of, {}, defaultdict[str, int](int)
        for frame in frames:
            places[frame.label.key] = counted[frame.label.video]
            counted[frame.label.video] += 1

        judged, changes = set(), []
        for earlier, later, pairs in steps:
            video, place = later.label.video, places[later.label.key]
            for a, b, comparable, changed in zip(*pairs, strict=True):
                ids = {_id(earlier, a), _id(later, b)} - {NO_ID}
                judged |= {(video, place, id, int(family)) for id in ids for family in np.flatnonzero(comparable)}
                for family in np.flatnonzero(changed):
                    holds = np.flatnonzero((later.label.predicates[b] > 0) & (family_of == family)).tolist()
                    changes.append((video, place, ids, holds))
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
            wrong = sum((e.video, e.place, e.id, int(family_of[e.predicate])) in judged for e in open_events.values())
            results[name] = {
                "count": len(delays) + wrong,
                "right": len(delays),
                "precision": percent(len(delays), len(delays) + wrong),
                "recall": percent(len(delays), len(changes)),
                "f1": percent(2 * len(delays), len(delays) + wrong + len(changes)),
                "delay": float(np.mean(delays)) if delays else None,
            }
        return results


def _id(frame: FrameScore, row: int) -> int:
    return NO_ID if frame.ids is None else int(frame.ids[row])
