"""Gives one video's graphs their ids, and the events and intervals that each of them settles."""

from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from rtaformer.core.boxes import Floats, Ints, iou
from rtaformer.core.events import Event, Interval
from rtaformer.core.graph import NO_ID, THRESHOLD, Entities, SceneGraph
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.runtime.tracking.decoder import LAG, costs, evidence
from rtaformer.runtime.tracking.pair import Pair, Sighting
from rtaformer.runtime.tracking.people import People, Person
from rtaformer.runtime.tracking.scene import Scene
from rtaformer.runtime.tracking.things import Thing, Things
from rtaformer.runtime.tracking.tracks import MISSES, PATIENCE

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
        self._pairs: dict[Person, dict[Thing, Pair]] = {}
        self._missed: dict[Person, int] = {}
        self._acted: dict[tuple[int, str], float] = {}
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
        assert graph.size
        cut = cast.shift is None
        found = self._close([person for person in self._pairs if cut or self._has_left(person, cast)], cut)
        rows, owners, things = self._follow(graph, cast)
        ids, entity_ids, classes = np.full(len(graph), NO_ID), graph.entity_ids, graph.classes
        seen: dict[Pair, int] = {}
        for row, person, thing in zip(rows.tolist(), owners, things, strict=True):
            pair = self._pairs.setdefault(person, {}).get(thing) or self._start(person, thing, cast.time)
            if seen.setdefault(pair, row) != row:
                continue
            if pair.id is None and graph.scores[row] >= self.threshold:
                pair.id, thing.id = next(self._pair_ids), self._new_id() if thing.id == NO_ID else thing.id
            classes[row, 1] = thing.kind if self._renames else classes[row, 1]
            entity_ids[row] = person.id, thing.id if classes[row, 1] == thing.kind else NO_ID
            ids[row] = NO_ID if pair.id is None else pair.id

        seconds, self._time = self._interval if self._time is None else cast.time - self._time, cast.time
        for person, body in zip(cast.people, cast.boxes, strict=True):
            pairs, self._missed[person] = self._pairs.setdefault(person, {}), 0
            for thing, pair in list(pairs.items()):
                sighting = self._sighting(cast.time, body, graph, seen.get(pair), seconds)
                sighting.switch[0] *= not cut  # What a shot opens with is no switch.
                found += pair.see(sighting)
                if pair.is_over:
                    del pairs[thing]
            person.recent.append((cast.time, body))
        events, intervals = self._settled(found)
        return replace(graph.with_entity_ids(entity_ids, classes), ids=ids, events=events, intervals=intervals)

    def close(self) -> Settled:
        """End all that is open."""
        return self._settled(self._close(list(self._pairs), cut=True))

    def _follow(self, graph: SceneGraph, cast: Cast) -> tuple[Ints, list[Person], list[Thing]]:
        """The rows that are worth following, each with its subject and its object."""
        assert graph.size
        rows = graph.distinct(FAINT * self.threshold)
        boxes = graph.pair_boxes[rows] / (graph.size * 2)
        overlap = np.column_stack([iou(boxes[:, 0], cast.boxes), np.full(len(rows), 1e-9)])
        known = overlap.argmax(1) < len(cast.people)
        rows, boxes, places = rows[known], boxes[known], overlap.argmax(1)[known]
        owners = [cast.people[place] for place in places]
        objects = replace(graph.entities.select(graph.ends[rows, 1]), boxes=boxes[:, 1])
        theirs = [person.id for person in owners], cast.boxes[places]
        return rows, owners, self._things.follow(objects, graph.scores[rows], *theirs, cast.time, cast.shift)

    def _start(self, person: Person, thing: Thing, time: float) -> Pair:
        recent = [one for one in person.recent if time - one[0] < LAG + 1e-3] or list(person.recent)[-1:]
        self._pairs[person][thing] = Pair(person, thing, self._vocabulary, [self._sighting(*one) for one in recent])
        return self._pairs[person][thing]

    def _sighting(
        self, time: float, body: Floats, graph: SceneGraph | None = None, row: int | None = None, seconds: float = 0
    ) -> Sighting:
        """With no row the person is seen without the thing, which says nothing of its predicates."""
        score, predicates, change = 0.0, np.zeros(len(self._vocabulary.predicates)), None
        if graph is not None and row is not None:
            score, predicates = graph.scores[row], graph.predicates[row]
            change = None if not graph.signals or graph.signals.change is None else graph.signals.change[row]
        odds = evidence(score, self.threshold, predicates, self._vocabulary) * np.clip(seconds, 1e-3, 1)
        odds[1:] *= row is not None
        return Sighting(time, body, score * np.append(1, predicates), odds, costs(change, self._vocabulary))

    def _has_left(self, person: Person, cast: Cast) -> bool:
        self._missed[person] += person not in cast.people
        return self._missed[person] > MISSES and cast.time - person.recent[-1][0] > PATIENCE

    def _close(self, people: list[Person], cut: bool) -> list[Event | Interval]:
        found: list[Event | Interval] = []
        for person in people:
            found += [row for pair in self._pairs.pop(person).values() for row in pair.close(self._interval, cut)]
            del self._missed[person]
            person.recent.clear()
        return found

    def _settled(self, found: list[Event | Interval]) -> Settled:
        """Someone who sits down on a bed and its blanket has sat down once."""
        events, postures = [], {action.name for action, _ in self._vocabulary.named_actions if action.head}
        for event in sorted((row for row in found if isinstance(row, Event)), key=lambda event: event[:2]):
            if event.action in postures:
                self._acted = {key: time for key, time in self._acted.items() if event.time - time <= LAG}
                repeated = (event.subject_id, event.action) in self._acted
                self._acted.setdefault((event.subject_id, event.action), event.time)
                event = event._replace(action="") if repeated else event
            events.append(event)
        return tuple(events), tuple(row for row in found if isinstance(row, Interval))
