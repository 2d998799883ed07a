"""One pair's events: it appears, its families change, and it leaves."""

from collections import Counter
from statistics import fmean

from rtaformer.core.graph import ABSENT, PRESENCE, PRESENT, Event
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.runtime.tracking.family_state import PERSISTENT, FamilyState, Sighting


class PairState:
    def __init__(self, id: int, vocabulary: Vocabulary, threshold: float, since: float) -> None:
        self._id, self._vocabulary, self._threshold, self._since = id, vocabulary, threshold, since
        self._names: Counter[str] = Counter()
        self._families: list[FamilyState] = []
        self._sure: list[float] = []
        self._sure_alone = 0
        """Until it appears: its scores that reached the threshold, and how many of those frames did so alone."""
        self._score = 0.0
        self._missed_since: float | None = None

    @property
    def appeared(self) -> bool:
        """Two frames have been sure of it. Until then it has no events."""
        return self._sure_alone >= 2 or len(self._sure) >= PERSISTENT

    def see(self, name: str, sighting: Sighting) -> list[Event]:
        self._names[name] += 1
        self._missed_since, events = None, []
        if sure := sighting.refined.score >= self._threshold:
            self._score = sighting.refined.score
        if sure and not self.appeared:
            self._sure.append(self._score)
            self._sure_alone += sighting.alone.score >= self._threshold
            if self.appeared:
                events.append(self._event(self._since, PRESENCE, ABSENT, PRESENT, fmean(self._sure)))
        events += self.confirm(sighting)
        for state in self._families:
            state.see(sighting)
        if not self._families:
            self._families = [FamilyState(index, span, sighting) for index, span in enumerate(self._vocabulary.spans)]
        return events

    def confirm(self, *later: Sighting) -> list[Event]:
        """The changes that the last sighting showed, and that the next one or a recheck bears out."""
        if not self.appeared:
            return []
        names, events = self._vocabulary.predicates, []
        for family, state in zip(self._vocabulary.families, self._families, strict=True):
            if change := state.confirm(*later):
                (time, (score, predicates), *_), old, new = change
                events.append(self._event(time, family.name, names[old], names[new], score * predicates[new]))
        return events

    def miss(self, time: float) -> list[Event]:
        if self._missed_since is not None:
            return []
        self._missed_since = time
        return self.confirm()

    def leave(self) -> list[Event]:
        assert self._missed_since is not None
        return [self._event(self._missed_since, PRESENCE, PRESENT, ABSENT, self._score)] if self.appeared else []

    def _event(self, time: float, family: str, before: str, after: str, confidence: float) -> Event:
        name = self._names.most_common(1)[0][0]
        return Event(time, self._id, name, family, before, after, round(float(confidence), 4))
