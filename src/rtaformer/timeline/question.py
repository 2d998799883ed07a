"""Which rows of a timeline a question asks for."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rtaformer.core.errors import InputError, suggest
from rtaformer.core.events import ABSENT, PRESENCE, PRESENT, Event, Interval
from rtaformer.core.vocabulary import name_key

if TYPE_CHECKING:
    from rtaformer.timeline.timeline import Timeline

Moment = float | str | Event | Interval
Names = frozenset[str] | None
"""None is any."""


@dataclass(frozen=True)
class Question:
    person: int | None = None
    predicates: Names = None
    objects: Names | int = None
    actions: Names = None
    after: "float | Question" = -math.inf
    before: "float | Question" = math.inf
    """A question stands for its first answer, in each timeline."""

    @classmethod
    def of(
        cls,
        timelines: Sequence["Timeline"],
        person: int | None = None,
        predicate: str | None = None,
        object: str | int | None = None,
        action: str | None = None,
        after: Moment | None = None,
        before: Moment | None = None,
    ) -> "Question":
        """A name must be in the vocabulary or the rows of one of the `timelines`."""
        known = _Known(timelines)
        return cls(
            person,
            known.find("predicate", predicate),
            known.thing(object),
            known.find("action", action),
            -math.inf if after is None else known.moment(after, "end", person),
            math.inf if before is None else known.moment(before, "start", person),
        )

    def select(self, intervals: list[Interval], events: list[Event]) -> tuple[list[Interval], list[Event]]:
        """An interval counts if any of it is within the times. An action brings the intervals that it bounds."""
        after, before = _time(self.after, intervals, events, "end"), _time(self.before, intervals, events, "start")
        if after is None or before is None:
            return [], []
        events = [
            one
            for one in events
            if after < one.time < before
            and self._is_about(one)
            and (self.actions is None or one.action in self.actions)
            and (self.predicates is None or one.before in self.predicates or one.after in self.predicates)
        ]
        ends = {(one.subject_id, one.object_id, one.time, name) for one in events for name in (one.before, one.after)}
        intervals = [
            one
            for one in intervals
            if one.end > after
            and one.start < before
            and self._is_about(one)
            and (self.predicates is None or one.predicate in self.predicates)
            and (
                self.actions is None
                or any((one.subject_id, one.object_id, time, one.predicate) in ends for time in one[:2])
            )
        ]
        return intervals, events

    def _is_about(self, row: Interval | Event) -> bool:
        objects = self.objects
        named = objects is None or (row.object_id == objects if isinstance(objects, int) else row.object in objects)
        return named and self.person in (None, row.subject_id)


def _time(moment: "float | Question", intervals: list[Interval], events: list[Event], side: str) -> float | None:
    if not isinstance(moment, Question):
        return moment
    intervals, events = moment.select(intervals, events)
    times = [event.time for event in events] if moment.actions else [getattr(one, side) for one in intervals]
    return times[0] if times else None


class _Known:
    def __init__(self, timelines: Sequence["Timeline"]) -> None:
        vocabularies = {id(one.vocabulary): one.vocabulary for one in timelines}.values()
        rows = {(*event[2:6], event.action) for one in timelines for event in one.events}
        rows |= {(row.object, row.family, ABSENT, row.predicate, "") for one in timelines for row in one.intervals}
        predicates = {name for _, family, *change, _ in rows for name in change if family != PRESENCE}
        self._names = {
            "object": {row[0] for row in rows}.union(*(one.objects for one in vocabularies)),
            "predicate": (predicates - {ABSENT, PRESENT}).union(*(one.predicates for one in vocabularies)),
            "action": {row[4] for row in rows if row[4]}
            | {action.name for one in vocabularies for action, _ in one.named_actions},
        }

    def find(self, kind: str, name: str | None) -> Names:
        if name is None:
            return None
        if not (found := _spelt(name, self._names[kind])):
            raise InputError(f"unknown {kind} {name!r}; {suggest(name, sorted(self._names[kind]))}")
        return found

    def thing(self, name: str | int | None) -> Names | int:
        if name is not None and (id := re.fullmatch(r"#?(-?\d+)", str(name))):
            return int(id[1])
        return self.find("object", None if name is None else str(name))

    def moment(self, moment: Moment, side: str, person: int | None) -> "float | Question":
        """An interval is over at its end, and has not begun before its start."""
        if isinstance(moment, Event | Interval):
            return moment.time if isinstance(moment, Event) else getattr(moment, side)
        if not isinstance(moment, str):
            return float(moment)
        if clock := re.fullmatch(r"(-?\d*\.?\d+(?::\d*\.?\d+){0,2})\.? ?s?", moment.strip()):
            return sum(float(part) * 60**place for place, part in enumerate(clock[1].split(":")[::-1]))
        words = moment.split()
        for count in range(len(words), 0, -1):
            verb, rest = " ".join(words[:count]), " ".join(words[count:]) or None
            actions, predicates = (_spelt(verb, self._names[kind]) for kind in ("action", "predicate"))
            if actions or predicates:
                thing = Question(person, objects=self.thing(rest))
                return replace(thing, actions=actions) if actions else replace(thing, predicates=predicates)
        verbs = sorted(self._names["action"] | self._names["predicate"])
        raise InputError(f"{moment!r} is no time, and starts with no action or predicate; {suggest(moment, verbs)}")


def _spelt(name: str, known: Iterable[str]) -> frozenset[str]:
    """`cup` is a `cup/glass/bottle`."""
    return frozenset(one for one in known if name_key(name) in map(name_key, (one, *one.split("/"))))
