"""Who did what with what, and when: each pair's life, cut at its events."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtaformer.core.boxes import Floats, Ints
from rtaformer.core.graph import NO_ID, PRESENCE, Event, SceneGraph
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
        self._tallies: dict[int, _Tally] = {}

    def add(self, graph: SceneGraph) -> None:
        assert graph.time is not None and graph.ids is not None
        self.frames, self.end = self.frames + 1, graph.time
        self.events += graph.events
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
        """The longest spans in which something is going on, in order of time."""
        vocabulary, lives = self.vocabulary, list(self.lives())
        spans = [
            (span, life)
            for life in lives
            for of_family in life.families
            for span in of_family
            if vocabulary.active[span.predicate]
        ]
        if not spans:
            names = sorted({life.object for life in lives})
            nothing = f"A {vocabulary.subject} is near {', '.join(names)}, and does nothing with them."
            return [nothing if names else f"No {vocabulary.subject} with a known object was found."]
        longest = sorted(spans, key=lambda both: both[0].start - both[0].end)[:SUMMARY_LINES]
        lines = []
        for span, life in sorted(longest, key=lambda both: (both[0].start, both[1].id)):
            start, end = vocabulary.reading_order(span.predicate, vocabulary.subject, f"{life.object} #{life.id}")
            when = f"{span.start:6.1f} to {span.end:5.1f} s  " if self.frames > 1 else ""
            lines.append(f"{when}{start} {vocabulary.predicates[span.predicate]} {end}")
        return lines + ([f"and {len(spans) - len(longest)} shorter ones"] if len(spans) > len(longest) else [])
