"""Who did what with what, and when: each pair's life, cut at its events."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtaformer.core.boxes import Floats, Ints
from rtaformer.core.graph import NO_ID, PRESENCE, Event, SceneGraph
from rtaformer.core.stretches import Stretches
from rtaformer.core.vocabulary import Vocabulary

SUMMARY_LINES = 20


class Span(NamedTuple):
    start: float
    end: float
    predicate: int


class Life(NamedTuple):
    id: int
    object: str
    score: float
    """The mean over its sightings."""
    families: list[list[Span]]


@dataclass
class _Tally:
    start: float
    end: float
    sightings: int
    score: float
    objects: Ints
    predicates: Floats


class Timeline:
    """Takes one video's graphs. It keeps a few numbers for each pair and each event, and nothing for each frame."""

    def __init__(self, vocabulary: Vocabulary, interval: float) -> None:
        self.vocabulary, self.interval = vocabulary, interval
        self.frames, self.end = 0, 0.0
        self.events: list[Event] = []
        self.stretches = Stretches(interval)
        self._tallies: dict[int, _Tally] = {}

    def add(self, graph: SceneGraph) -> None:
        assert graph.time is not None and graph.ids is not None
        self.frames, self.end = self.frames + 1, graph.time
        self.events += graph.events
        self.stretches.add(graph)
        for row in np.flatnonzero(graph.ids != NO_ID):
            objects, predicates = (
                np.zeros(len(self.vocabulary.objects), np.intp),
                np.zeros(len(self.vocabulary.predicates)),
            )
            tally = self._tallies.setdefault(int(graph.ids[row]), _Tally(graph.time, 0, 0, 0, objects, predicates))
            tally.end, tally.sightings = graph.time, tally.sightings + 1
            tally.score += graph.scores[row]
            tally.objects[graph.objects[row]] += 1
            tally.predicates += graph.predicates[row]

    def lives(self) -> Iterator[Life]:
        """The pairs that were seen more than once, or all of them in a single picture."""
        changes, confirmed = (defaultdict(list), {event.id for event in self.events if event.family == PRESENCE})
        for event in sorted(self.events):
            changes[event.id, event.family].append(event)
        for id, tally in self._tallies.items():
            if id not in confirmed and self.frames > 1:
                continue
            families = []
            for family, span in zip(self.vocabulary.families, self.vocabulary.spans, strict=True):
                events = changes[id, family.name]
                first = family.names.index(events[0].before) if events else int(tally.predicates[span].argmax())
                labels = [first, *(family.names.index(event.after) for event in events)]
                times = [tally.start, *(event.time for event in events)]
                ends = [*times[1:], max(tally.end, times[-1]) + self.interval]
                families.append(
                    [Span(a, b, span.start + label) for a, b, label in zip(times, ends, labels, strict=True)]
                )
            yield Life(
                id, self.vocabulary.objects[tally.objects.argmax()], float(tally.score) / tally.sightings, families
            )

    def summary(self) -> list[str]:
        """The longest stretches in which something is going on, in order of time."""
        vocabulary, stretches = self.vocabulary, list(self.stretches)
        if not stretches:
            names = sorted({life.object for life in self.lives()})
            nothing = f"A {vocabulary.subject} is near {', '.join(names)}, and does nothing with them."
            return [nothing if names else f"No {vocabulary.subject} with a known object was found."]
        longest, lines = sorted(stretches, key=lambda one: one.start - one.end)[:SUMMARY_LINES], []
        for one in sorted(longest, key=lambda one: one.start):
            predicate = vocabulary.find_predicate(one.predicate, one.family) or 0
            thing = one.object if one.object_id is None else f"{one.object} #{one.object_id}"
            start, end = vocabulary.reading_order(predicate, one.subject, thing)
            when = f"{one.start:6.1f} to {one.end:5.1f} s  " if self.frames > 1 else ""
            lines.append(f"{when}{start} {one.predicate} {end}")
        return lines + ([f"and {len(stretches) - len(longest)} shorter ones"] if len(stretches) > len(longest) else [])
