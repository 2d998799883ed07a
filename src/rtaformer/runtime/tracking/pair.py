"""One person with one thing: from its frames, by way of the decoder, to its intervals, events and actions."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from rtaformer.core.boxes import Bools, Floats
from rtaformer.core.events import ABSENT, PRESENCE, PRESENT, Event, Interval
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.runtime.tracking.decoder import LAG, SWITCH, decide
from rtaformer.runtime.tracking.people import Person
from rtaformer.runtime.tracking.things import Thing

CLEAR, STOOP = 0.4, 0.1
"""A change is an action if its confidence moves by the first or, for a posture, the head by that share of the body."""


class Sighting(NamedTuple):
    """A frame that shows the person. Its arrays are [1 + P]: the pair, and then each predicate."""

    time: float
    body: Floats
    confidence: Floats
    evidence: Floats
    switch: Floats


class Pair:
    def __init__(self, person: Person, thing: Thing, vocabulary: Vocabulary, earlier: list[Sighting]) -> None:
        """`earlier` frames showed the person without it."""
        self.person, self.thing, self._vocabulary = person, thing, vocabulary
        self.id: int | None = None
        self._decided, self._waiting = earlier, list[Sighting]()
        self._state = np.zeros(1 + len(vocabulary.predicates), bool)
        self._since, self._total, self._frames = np.zeros((3, len(self._state)))

    @property
    def is_over(self) -> bool:
        return not self._state[0] and not any(one.confidence[0] for one in (*self._decided, *self._waiting))

    def see(self, sighting: Sighting) -> Iterator[Event | Interval]:
        self._waiting.append(sighting)
        while sighting.time - self._waiting[0].time > LAG - 1e-3:
            yield from self._decide()

    def close(self, interval: float, cut: bool) -> Iterator[Event | Interval]:
        """What held ends after the person's last frame, and by no action. Short of a cut, that is a switch too."""
        if self._waiting and not cut:
            self._waiting[-1].evidence[0] -= SWITCH
        while self._waiting:
            yield from self._decide()
        yield from self._change(np.zeros_like(self._state), round(self._decided[-1].time + interval, 6), {})

    def _decide(self) -> Iterator[Event | Interval]:
        now, (*_, evidences, switches) = self._waiting[0], map(np.array, zip(*self._waiting, strict=True))
        state = decide(self._state, evidences, switches, self._vocabulary) & (self.id is not None)
        if (state != self._state).any():
            yield from self._change(state, now.time, dict(self._actions(state)))
        self._state, self._total, self._frames = state, self._total + now.confidence, self._frames + 1
        self._decided = [*(one for one in self._decided if now.time - one.time < LAG + 1e-3), self._waiting.pop(0)]

    def _actions(self, state: Bools) -> Iterator[tuple[int, str]]:
        """Each chain that switches by an action, which must be seen: a model also loses a thing, and finds it again."""
        if not self._decided:
            return
        sides = self._decided, self._waiting
        before, after = (np.array([one.body for one in side]) for side in sides)
        drop = (after[:, 1].mean() - before[:, 1].mean()) / np.ptp(np.vstack([before, after])[:, 1::2], 1).max()
        for action, predicates in self._vocabulary.named_actions:
            chains, sign = 1 + predicates, 1 if action.when == "begins" else -1
            if int(state[chains].any()) - int(self._state[chains].any()) != sign:
                continue
            earlier, later = (np.mean([one.confidence[chains].max() for one in side]) for side in sides)
            if {None: sign * (later - earlier) > CLEAR, "drops": drop > STOOP, "rises": -drop > STOOP}[action.head]:
                yield int(chains[(state != self._state)[chains]][0]), action.name

    def _change(self, state: Bools, time: float, actions: dict[int, str]) -> Iterator[Event | Interval]:
        vocabulary, person, thing = self._vocabulary, self.person, self.thing
        names, subject, name = (PRESENT, *vocabulary.predicates), *(vocabulary.classes[x.kind] for x in (person, thing))
        ended, begun, means = self._state & ~state, state & ~self._state, self._total / self._frames.clip(1)
        self._since[begun], self._total[begun], self._frames[begun] = time, 0, 0
        of_chain = np.append(0, 1 + vocabulary.family_of)
        for index, family in enumerate((PRESENCE, *(family.name for family in vocabulary.families))):
            for old, new in zip_longest(
                *(np.flatnonzero(side & (of_chain == index)).tolist() for side in (ended, begun))
            ):
                assert self.id is not None
                confidence = means[old] if new is None else max(one.confidence[new] for one in self._waiting)
                before, after = (ABSENT if chain is None else names[chain] for chain in (old, new))
                ends = round(float(confidence), 4), person.id, thing.id, actions.get(new) or actions.get(old, "")
                yield Event(time, self.id, name, family, before, after, *ends)
                if old and vocabulary.active[old - 1]:
                    start, mean = float(self._since[old]), round(float(means[old]), 4)
                    yield Interval(start, time, subject, person.id, names[old], name, thing.id, family, mean)
