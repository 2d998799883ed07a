"""What one person does: a decoder for each of their pairs, and the actions among the changes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rtaformer.core.boxes import Bools, Floats, Ints
from rtaformer.core.events import Event, Interval
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.runtime.tracking.decoder import LAG, SWITCH, decide
from rtaformer.runtime.tracking.pair import Pair, Reading
from rtaformer.runtime.tracking.things import Thing

CLEAR = {"begins": 0.4, "ends": 0.5}
"""How far the confidence must move for a change to be an action. A thing is lost sight of more often than put down."""
STOOP = 0.1
"""For a posture, how far the head must move instead, as a share of the body."""


class Sighting(NamedTuple):
    """A frame that shows the person."""

    time: float
    body: Floats
    pairs: dict[Thing, Reading]
    missing: Reading
    """Of a pair that it does not show."""


class Doings:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.pairs: dict[Thing, Pair] = {}
        self.seen_at, self.missed = 0.0, 0
        self._vocabulary, self._postures = vocabulary, dict[str, float]()
        self._decided, self._waiting = list[Sighting](), list[Sighting]()

    def see(self, sighting: Sighting) -> Iterator[Event | Interval]:
        self._waiting.append(sighting)
        self.seen_at, self.missed = sighting.time, 0
        while sighting.time - self._waiting[0].time > LAG - 1e-3:
            yield from self._decide()

    def close(self, interval: float, cut: bool) -> Iterator[Event | Interval]:
        """What held ends after the person's last frame, and by no action. Short of a cut, that is a switch too."""
        for reading in () if cut else (*self._waiting[-1].pairs.values(), self._waiting[-1].missing):
            reading.evidence[0] -= SWITCH
        while self._waiting:
            yield from self._decide()
        for pair in self.pairs.values():
            yield from pair.change(np.zeros_like(pair.state), round(self.seen_at + interval, 6), np.zeros(0), {})

    def _decide(self) -> Iterator[Event | Interval]:
        """The oldest frame that is waiting."""
        time = self._waiting[0].time
        for thing, pair in list(self.pairs.items()):
            if not pair.state[0] and not any(thing in one.pairs for one in self._waiting):
                del self.pairs[thing]
                continue
            readings = (one.pairs.get(thing, one.missing) for one in self._waiting)
            confidences, evidences, switches = map(np.array, zip(*readings, strict=True))
            state = decide(pair.state, evidences, switches, self._vocabulary) & (pair.id is not None)
            if (state != pair.state).any():
                yield from pair.change(state, time, confidences.max(0), dict(self._actions(pair, state)))
            pair.count(confidences[0])
        self._decided = [*(one for one in self._decided if time - one.time < LAG + 1e-3), self._waiting.pop(0)]

    def _actions(self, pair: Pair, state: Bools) -> Iterator[tuple[int, str]]:
        """Each chain that switches by an action. One must be seen, as a model also loses a thing and finds it again."""
        sides, time = (self._decided, self._waiting), self._waiting[0].time
        for action, predicates in self._vocabulary.named_actions if self._decided else ():
            chains, sign = 1 + predicates, 1 if action.when == "begins" else -1
            if int(state[chains].any()) - int(pair.state[chains].any()) != sign:
                continue
            if action.head:  # Someone who sits down on a bed and its blanket has sat down once.
                before, after = (np.array([one.body[1::2] for one in side]) for side in sides)
                drop = (after[:, 0].mean() - before[:, 0].mean()) / np.ptp([*before, *after], 1).max(initial=1e-9)
                is_new = time - self._postures.get(action.name, -np.inf) > LAG
                if is_seen := is_new and (drop if action.head == "drops" else -drop) > STOOP:
                    self._postures[action.name] = time
            else:
                earlier, later = (np.mean([_best(one, pair.thing.kind, chains) for one in side]) for side in sides)
                is_seen = sign * (later - earlier) > CLEAR[action.when]
            if is_seen:
                yield int(chains[(state != pair.state)[chains]][0]), action.name


def _best(sighting: Sighting, kind: int, chains: Ints) -> float:
    """Over all things of one name, since a box may jump from one to another."""
    return max((one.confidence[chains].max() for thing, one in sighting.pairs.items() if thing.kind == kind), default=0)
