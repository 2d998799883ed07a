"""The stretches of time in which each active predicate holds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rtaformer.core.graph import NO_ID, SceneGraph

GAP = 2.5
"""Seconds. A predicate that is seen again within this has held meanwhile, as a pair is followed for as long."""
LEAST = 0.3
"""A family's best predicate is no sighting below this probability: the model then has no answer."""
SIGHTINGS = 2
"""A stretch needs this many, unless the input is one picture."""


class Stretch(NamedTuple):
    """A row of `<stem>.timeline.csv`."""

    start: float
    end: float
    subject: str
    subject_id: int | None
    predicate: str
    object: str
    object_id: int | None
    family: str
    confidence: float
    """The mean, over its sightings, of the pair's score times the predicate's."""


@dataclass
class _Open:
    start: float
    last: float = 0.0
    total: float = 0.0
    objects: Counter[tuple[str, int]] = field(default_factory=Counter)
    """Its sightings, by the object's name and id."""


class Stretches:
    """Takes one video's graphs, with the pairs that are to be reported."""

    def __init__(self, interval: float) -> None:
        self._interval, self._frames = interval, 0
        self._open: dict[tuple[int, str, int, str, str], _Open] = {}
        self._closed: list[tuple[tuple[int, str, int, str, str], _Open]] = []

    def add(self, graph: SceneGraph) -> None:
        assert graph.time is not None and graph.ids is not None
        self._frames += 1
        vocabulary, subjects, objects, ids = graph.vocabulary, graph.subject_names, graph.object_names, graph.entity_ids
        for key in [key for key, one in self._open.items() if graph.time - one.last > GAP + self._interval]:
            self._closed.append((key, self._open.pop(key)))
        holds = graph.holding() & (graph.predicates >= LEAST) & vocabulary.active
        for row, index in np.argwhere(holds & (graph.ids != NO_ID)[:, None]):
            family = vocabulary.families[vocabulary.family_of[index]].name
            key = int(graph.ids[row]), subjects[row], int(ids[row, 0]), vocabulary.predicates[index], family
            one = self._open.setdefault(key, _Open(graph.time))
            one.last, one.total = graph.time, one.total + graph.scores[row] * graph.predicates[row, index]
            one.objects[objects[row], int(ids[row, 1])] += 1

    def __iter__(self) -> Iterator[Stretch]:
        """In order of their starts."""
        every = sorted((*self._closed, *self._open.items()), key=lambda both: (both[1].start, both[0]))
        for (_, subject, subject_id, predicate, family), one in every:
            if (sightings := one.objects.total()) >= min(SIGHTINGS, self._frames):
                (thing, thing_id), end = one.objects.most_common(1)[0][0], round(one.last + self._interval, 6)
                ids = [None if id == NO_ID else id for id in (subject_id, thing_id)]
                confidence = round(float(one.total) / sightings, 4)
                yield Stretch(one.start, end, subject, ids[0], predicate, thing, ids[1], family, confidence)
