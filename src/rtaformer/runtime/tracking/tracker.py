"""Gives one video's graphs their ids, and the events and intervals that each of them settles."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from rtaformer.core.boxes import Floats, iou
from rtaformer.core.events import Event, Interval
from rtaformer.core.graph import NO_ID, THRESHOLD, Entities, SceneGraph
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.runtime.tracking.decoder import costs, evidence
from rtaformer.runtime.tracking.doings import Doings, Sighting
from rtaformer.runtime.tracking.pair import Pair, Reading
from rtaformer.runtime.tracking.people import People, Person
from rtaformer.runtime.tracking.scene import Scene
from rtaformer.runtime.tracking.things import Thing, Things
from rtaformer.runtime.tracking.tracks import has_left

FAINT = 0.25
"""The share of the threshold from which a pair is followed."""

Settled = tuple[tuple[Event, ...], tuple[Interval, ...]]


class Cast(NamedTuple):
    """Who is in a frame. It is known before the frame's graph is, as smoothing goes along each person."""

    time: float
    people: list[Person]
    boxes: Floats
    """[people, 4] in shares."""
    shift: Floats | None
    """As `Scene.shift_from` gives it."""


class Tracker:
    def __init__(self, vocabulary: Vocabulary, threshold: float, interval: float) -> None:
        self._vocabulary, self._interval = vocabulary, interval
        self.threshold, self._renames = threshold or THRESHOLD, threshold > 0
        self._ids, self._pair_ids, self._has_users_ids = count(), count(), False
        self._people, self._things = People(self._new_id), Things()
        self._doings: dict[Person, Doings] = {}
        self._scene: Scene | None = None
        self._time: float | None = None

    def _new_id(self) -> int:
        """Beside the user's ids, ours are negative."""
        return NO_ID - 1 - next(self._ids) if self._has_users_ids else next(self._ids)

    def cast(self, people: Entities, size: tuple[int, int], time: float, scene: Scene, has_ids: bool = False) -> Cast:
        shift, self._scene = scene.shift_from(self._scene) if self._scene else None, scene
        self._has_users_ids |= has_ids
        boxes = people.boxes / (size * 2)
        return Cast(time, self._people.follow(people, boxes, time, scene, shift), boxes, shift)

    def update(self, graph: SceneGraph, cast: Cast) -> SceneGraph:
        """`graph` has every query. Only those that are followed, and that a frame has been sure of, get ids."""
        seconds, self._time = self._interval if self._time is None else cast.time - self._time, cast.time
        found, cut = self._end_those_who_left(cast), cast.shift is None
        shown: dict[Person, dict[Thing, Reading]] = {person: {} for person in cast.people}
        self._doings |= {person: Doings(self._vocabulary) for person in shown if person not in self._doings}
        ids, entity_ids, classes = np.full(len(graph), NO_ID), graph.entity_ids, graph.classes
        for row, person, thing in self._follow(graph, cast):
            if thing in shown[person]:
                continue
            shown[person][thing] = self._reading(graph, row, seconds, cut)
            pairs = self._doings[person].pairs
            pair = pairs[thing] = pairs.get(thing) or Pair(person, thing, self._vocabulary)
            if pair.id is None and graph.scores[row] >= self.threshold:
                pair.id, thing.id = next(self._pair_ids), self._new_id() if thing.id == NO_ID else thing.id
            classes[row, 1] = thing.kind if self._renames else classes[row, 1]
            entity_ids[row] = person.id, thing.id if classes[row, 1] == thing.kind else NO_ID
            ids[row] = NO_ID if pair.id is None else pair.id
        for person, body in zip(cast.people, cast.boxes, strict=True):
            missing = self._reading(graph, None, seconds, cut)
            found += self._doings[person].see(Sighting(cast.time, body, shown[person], missing))
        events, intervals = _sorted(found)
        return replace(graph.with_entity_ids(entity_ids, classes), ids=ids, events=events, intervals=intervals)

    def close(self) -> Settled:
        """End all that is open."""
        return _sorted(self._end_those_who_left(Cast(0, [], np.empty((0, 4)), None)))

    def _end_those_who_left(self, cast: Cast) -> list[Event | Interval]:
        found, cut = list[Event | Interval](), cast.shift is None
        for person, doings in list(self._doings.items()):
            doings.missed += person not in cast.people
            if cut or has_left(doings, cast.time):
                found += self._doings.pop(person).close(self._interval, cut)
        return found

    def _follow(self, graph: SceneGraph, cast: Cast) -> Iterator[tuple[int, Person, Thing]]:
        """The rows that are worth following, each with its subject and its object."""
        assert graph.size
        rows = graph.distinct(FAINT * self.threshold)
        boxes = graph.pair_boxes[rows] / (graph.size * 2)
        alike = graph.classes[rows, :1] == [person.kind for person in cast.people]
        overlap = np.column_stack([iou(boxes[:, 0], cast.boxes) * alike, np.full(len(rows), 1e-9)])
        known = overlap.argmax(1) < len(cast.people)
        rows, boxes, places = rows[known], boxes[known], overlap.argmax(1)[known]
        owners = [cast.people[place] for place in places]
        objects = replace(graph.entities.select(graph.ends[rows, 1]), boxes=boxes[:, 1])
        theirs = [person.id for person in owners], cast.boxes[places]
        things = self._things.follow(objects, graph.scores[rows], *theirs, cast.time, cast.shift)
        return zip(rows.tolist(), owners, things, strict=True)

    def _reading(self, graph: SceneGraph, row: int | None, seconds: float, opens_shot: bool) -> Reading:
        """With no row the person is seen without the thing, which says nothing of its predicates."""
        score, predicates, change = 0.0, np.zeros(len(self._vocabulary.predicates)), None
        if row is not None:
            score, predicates = graph.scores[row], graph.predicates[row]
            change = None if not graph.signals or graph.signals.change is None else graph.signals.change[row]
        odds = evidence(score, self.threshold, predicates, self._vocabulary) * np.clip(seconds, 1e-3, 1)
        odds[1:] *= row is not None
        return Reading(score * np.append(1, predicates), odds, costs(change, self._vocabulary) * (not opens_shot))


def _sorted(found: list[Event | Interval]) -> Settled:
    events = sorted((row for row in found if isinstance(row, Event)), key=lambda event: event[:2])
    return tuple(events), tuple(row for row in found if isinstance(row, Interval))
