"""Follows pairs from frame to frame. It adds ids and events to a graph, and changes nothing else."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from rtaformer.core.boxes import Floats
from rtaformer.core.graph import NO_ID, Event, SceneGraph
from rtaformer.runtime.tracking.family_state import Reading, Sighting
from rtaformer.runtime.tracking.matching import FAINT, Place, Track, find
from rtaformer.runtime.tracking.pair_state import PairState

PATIENCE_FRAMES, PATIENCE_SECONDS = 3, 2.5
"""A pair has left once it has been missed, or only glimpsed, for longer than both."""


class Tracker:
    def __init__(self, threshold: float) -> None:
        self.threshold = threshold
        self._tracks: list[Track] = []
        self._states: dict[int, PairState] = {}
        self._ids = count()

    @property
    def following(self) -> Container[int]:
        """The ids of the pairs that may yet be seen again."""
        return self._states.keys()

    def update(
        self,
        graph: SceneGraph,
        time: float,
        alone: SceneGraph,
        neighbours: Iterable[SceneGraph] = (),
        *,
        last: bool = False,
    ) -> SceneGraph:
        """Take a video's next graph, with all its queries.

        `alone` is the same queries as read from this frame only, and `neighbours` are the graphs of the
        unsampled frames beside it. Both serve only to confirm a change.
        """
        found, ids, events = self._follow(graph, time), np.full(len(graph), NO_ID), list[Event]()
        recheck = partial(_recheck, list(found.values()), neighbours, self.threshold)
        names, change = graph.object_names, graph.signals.change if graph.signals else None
        if change is None:
            change = np.full(graph.labelled.shape, 0.5)
        for row, (id, *_) in found.items():
            ids[row] = id
            refined, single = (Reading(float(read.scores[row]), read.predicates[row]) for read in (graph, alone))
            sighting = Sighting(time, refined, single, change[row], partial(recheck, id))
            events += self._states[id].see(names[row], sighting)
            if last:
                events += self._states[id].confirm()
        missed, self._tracks = [track for track in self._tracks if track.id not in ids], list(found.values())
        for track in missed:
            events += self._states[track.id].miss(time)
            if _overdue(track, time):
                events += self._states.pop(track.id).leave()
            else:
                self._tracks.append(track._replace(missed=track.missed + 1))
        return replace(graph, ids=ids, events=tuple(sorted(events)))

    def _follow(self, graph: SceneGraph, time: float) -> dict[int, Track]:
        """The tracks that the graph's rows continue or start. A glimpse neither makes a pair appear nor keeps it."""
        known = [track for track in self._tracks if self._states[track.id].appeared]
        new = [track for track in self._tracks if not self._states[track.id].appeared]
        found = dict[int, Track]()
        for row, track in find(graph, self.threshold, known, new).items():
            moved = track._replace(place=Place.of(graph, row), earlier=track.place)
            if graph.scores[row] >= FAINT * self.threshold:
                found[row] = moved._replace(seen_at=time, missed=0)
            elif not _overdue(track, time):
                found[row] = moved._replace(missed=track.missed + 1)
        for row in graph.distinct(self.threshold).tolist():
            if row not in found:
                found[row] = Track(id := next(self._ids), place := Place.of(graph, row), place, time)
                self._states[id] = PairState(id, graph.vocabulary, self.threshold, time)
        return found


def _overdue(track: Track, time: float) -> bool:
    return track.missed >= PATIENCE_FRAMES and time - track.seen_at > PATIENCE_SECONDS


def _recheck(tracks: list[Track], neighbours: Iterable[SceneGraph], threshold: float, id: int) -> Iterator[Floats]:
    """One pair's predicates in each neighbour that shows it. All its frame's pairs compete for the match."""
    for graph in neighbours:
        for row, track in find(graph, threshold, tracks).items():
            if track.id == id:
                yield graph.predicates[row]
