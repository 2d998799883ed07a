"""One person with one thing: from the states that the decoder gives it to its events and intervals."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from rtaformer.core.boxes import Bools, Floats
from rtaformer.core.events import ABSENT, PRESENCE, PRESENT, Event, Interval
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.runtime.tracking.tracks import Track


class Reading(NamedTuple):
    """What one frame says of a pair. Each is [1 + P], by chain: the pair itself, and then each predicate."""

    confidence: Floats
    evidence: Floats
    switch: Floats


class Pair:
    def __init__(self, person: Track, thing: Track, vocabulary: Vocabulary) -> None:
        self.person, self.thing, self._vocabulary = person, thing, vocabulary
        self.id: int | None = None
        """It has none until a frame is sure of it."""
        self.state = np.zeros(1 + len(vocabulary.predicates), bool)
        self._since, self._total, self._frames = np.zeros((3, len(self.state)))

    def count(self, confidence: Floats) -> None:
        self._total, self._frames = self._total + confidence, self._frames + 1

    def change(
        self, state: Bools, time: float, confidence: Floats, actions: dict[int, str]
    ) -> Iterator[Event | Interval]:
        """`confidence` is that of the chains that begin, and `actions` are by chain."""
        vocabulary, person, thing = self._vocabulary, self.person, self.thing
        names, subject, name = (PRESENT, *vocabulary.predicates), *(vocabulary.classes[x.kind] for x in (person, thing))
        ended, begun, means = self.state & ~state, state & ~self.state, self._total / self._frames.clip(1)
        self.state, self._since[begun], self._total[begun], self._frames[begun] = state, time, 0, 0
        family_of = np.append(0, 1 + vocabulary.family_of)
        for index, family in enumerate((PRESENCE, *(family.name for family in vocabulary.families))):
            switched = (np.flatnonzero(side & (family_of == index)).tolist() for side in (ended, begun))
            for old, new in zip_longest(*switched):
                assert self.id is not None
                before, after = (ABSENT if chain is None else names[chain] for chain in (old, new))
                sure = round(float(means[old] if new is None else confidence[new]), 4)
                action = actions.get(new) or actions.get(old, "")
                yield Event(time, self.id, name, family, before, after, sure, person.id, thing.id, action)
                if old and vocabulary.active[old - 1]:
                    start, mean = float(self._since[old]), round(float(means[old]), 4)
                    yield Interval(start, time, subject, person.id, names[old], name, thing.id, family, mean)
