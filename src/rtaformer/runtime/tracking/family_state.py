"""Decides when one family of one pair has changed. No state is believed on one frame's word."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from rtaformer.core.boxes import Floats
from rtaformer.core.graph import HOLDS

EVIDENCE = 0.4
"""How far other predicates must lead the current one, summed over sightings, where the change head sees no change."""
SUPPORT = 0.1
"""A frame bears out a new predicate if it puts it above the old one, and above this."""
PERSISTENT = 5
"""What the refined scores show in this many sightings is believed, whatever those frames show alone."""


class Reading(NamedTuple):
    score: float
    predicates: Floats


class Sighting(NamedTuple):
    time: float
    refined: Reading
    alone: Reading
    """From this frame only. Refined readings are no second opinion, as a noisy frame colours those around it."""
    change: Floats
    """[F] the probability that each family changed since the sampled frame before."""
    recheck: Callable[[], Iterator[Floats]]
    """The pair's predicates in the unsampled frames beside this one. Each may cost a parse."""


class Change(NamedTuple):
    sighting: Sighting
    old: int
    new: int


class FamilyState:
    def __init__(self, family: int, span: slice, first: Sighting) -> None:
        self._family, self._span = family, span
        self._label = self._best(first.refined.predicates)
        self._first: Sighting | None = first
        self._sightings = 1
        """Until a second frame has shown the first label, it may be the noisy one."""
        self._doubts, self._lead = 0, 0.0
        """The sightings in a row in which the label has not held, and by how much."""
        self._claim: Sighting | None = None
        """The last sighting, if it shows a change."""

    def see(self, sighting: Sighting) -> None:
        p, self._claim = sighting.refined.predicates, None
        if self._holds(p):
            self._sightings, self._doubts, self._lead = self._sightings + 1, 0, 0.0
            if self._holds(sighting.alone.predicates) or self._sightings >= PERSISTENT:
                self._first = None
            return
        self._doubts, self._lead = self._doubts + 1, self._lead + p[self._best(p)] - p[self._label]
        if self._lead >= EVIDENCE * (1 - sighting.change[self._family]) ** 2:
            self._claim = sighting

    def confirm(self, *later: Sighting) -> Change | None:
        """The claimed change, if a second frame bears it out. The next sighting is asked first, as it is free."""
        if (claim := self._claim) is None:
            return None
        old, new = self._label, self._best(claim.refined.predicates)
        own, *following = ((s.refined if self._doubts >= PERSISTENT else s.alone).predicates for s in (claim, *later))

        def shows(p: Floats) -> bool:
            return bool(p[new] > max(p[old], SUPPORT))

        if not (shows(own) and any(map(shows, chain(following, claim.recheck())))):
            return None
        believed = self._first is None or any(map(self._holds, self._first.recheck()))
        self._label, self._first, self._claim, self._doubts, self._lead = new, None, None, 0, 0.0
        return Change(claim, old, new) if believed else None

    def _best(self, p: Floats) -> int:
        return int(self._span.start + p[self._span].argmax())

    def _holds(self, p: Floats) -> bool:
        return bool(p[self._label] > HOLDS or p[self._label] >= p[self._span].max())
