"""Turns one pair's noisy scores into events. Nothing is believed on one frame's word."""

from collections import Counter
from typing import NamedTuple

from rtaformer.boxes import Floats
from rtaformer.graph import ABSENT, HOLDS, PRESENCE, PRESENT, Event
from rtaformer.vocabulary import Vocabulary

EVIDENCE = 0.6
"""How much the better predicates must lead the current one by, summed over consecutive sightings."""


class _Sighting(NamedTuple):
    time: float
    score: float
    probabilities: Floats


class _FamilyState:
    def __init__(self, first: Floats) -> None:
        self.label = int(first.argmax())
        self.settled = False
        """Whether a second sighting has agreed. Until then the first may be the noisy one."""
        self.doubts: list[_Sighting] = []
        """The sightings in a row in which `label` has not held."""

    def see(self, sighting: _Sighting) -> list[tuple[float, int, int, float]]:
        """The changes that are now sure, as time, old label, new label and confidence."""
        p = sighting.probabilities
        if p[self.label] > HOLDS or p[self.label] >= p.max():
            self.settled, self.doubts = True, []
            return []
        self.doubts.append(sighting)
        lead = sum(doubt.probabilities.max() - doubt.probabilities[self.label] for doubt in self.doubts)
        if len(self.doubts) < 2 or lead < EVIDENCE:
            return []
        # The old label is gone. The first sighting that led it by a clear margin says what came next.
        first = next(
            index
            for index, doubt in enumerate(self.doubts)
            if doubt.probabilities.max() - doubt.probabilities[self.label] >= lead / len(self.doubts) / 4
        )
        began, later = self.doubts[first], self.doubts[first + 1 :]
        old, self.label, self.doubts = self.label, int(began.probabilities.argmax()), []
        confidence = began.score * began.probabilities[self.label]
        changes = [(began.time, old, self.label, float(confidence))] if self.settled else []
        self.settled = True
        return changes + [change for doubt in later for change in self.see(doubt)]


class PairState:
    def __init__(self, id: int, vocabulary: Vocabulary) -> None:
        self.id, self.vocabulary = id, vocabulary
        self._names: Counter[str] = Counter()
        self._first: _Sighting | None = None
        self._families: list[_FamilyState] = []
        self._score = 0.0
        self._missed_since: float | None = None

    def see(self, time: float, name: str, score: float, predicates: Floats) -> list[Event]:
        self._names[name] += 1
        self._score, self._missed_since, events = score, None, []
        if self._first is None:
            self._first = _Sighting(time, score, predicates.copy())
            return []
        if not self._families:
            self._families = [_FamilyState(self._first.probabilities[span]) for span in self.vocabulary.spans]
            events.append(self._event(self._first.time, PRESENCE, ABSENT, PRESENT, (score + self._first.score) / 2))
        for family, span, state in zip(self.vocabulary.families, self.vocabulary.spans, self._families, strict=True):
            for began, old, new, confidence in state.see(_Sighting(time, score, predicates[span].copy())):
                events.append(
                    self._event(began, family.name, family.predicates[old], family.predicates[new], confidence)
                )
        return events

    def miss(self, time: float) -> None:
        if self._missed_since is None:
            self._missed_since = time

    def leave(self) -> list[Event]:
        assert self._missed_since is not None
        return [self._event(self._missed_since, PRESENCE, PRESENT, ABSENT, self._score)] if self._families else []

    def _event(self, time: float, family: str, before: str, after: str, confidence: float) -> Event:
        return Event(time, self.id, self._names.most_common(1)[0][0], family, before, after, round(confidence, 4))
