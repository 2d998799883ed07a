"""A timeline in words."""

from itertools import groupby
from typing import TYPE_CHECKING

from rtaformer.core.events import Event, Interval

if TYPE_CHECKING:
    from rtaformer.timeline.timeline import Timeline

Row = Event | Interval


def lines(timeline: "Timeline", most: int | None, timed: bool) -> list[str]:
    longest = sorted(timeline.intervals, key=lambda one: (one.start - one.end) * one.confidence)
    rows: list[Row] = [*timeline.actions, *longest]
    subjects, vocabulary, said = _subjects(timeline), timeline.vocabulary, []
    for row in sorted(rows[:most], key=lambda row: row[0]):
        ends = subjects.get(row.subject_id, f"{vocabulary.subject} #{row.subject_id}"), f"{row.object} #{row.object_id}"
        if isinstance(row, Event):
            when, verb = f"{row.time:6.1f} s".ljust(17), row.action
        else:
            when, verb = f"{row.start:6.1f} to {row.end:5.1f} s", row.predicate
            if (predicate := vocabulary.find_predicate(verb, row.family)) is not None:
                ends = vocabulary.reading_order(predicate, *ends)
        said.append(f"{when}  " * timed + f"{ends[0]} {verb} {ends[1]}")
    return said + ([f"and {len(rows) - len(said)} more"] if len(rows) > len(said) else [])


def account(timeline: "Timeline") -> str:
    """Each person's rows under one heading."""
    rows: list[Row] = [*timeline.actions, *timeline.intervals]
    if not rows:
        return f"{timeline.name}: no matching action or interval."
    said, subjects = [f"{timeline.name}: times in seconds, confidence in brackets."], _subjects(timeline)
    for id, own in groupby(sorted(rows, key=lambda row: (row.subject_id, row[0])), lambda row: row.subject_id):
        said.append(subjects.get(id, f"{timeline.vocabulary.subject} #{id}") + ":")
        for row in own:
            when, verb = (row[:1], row.action) if isinstance(row, Event) else (row[:2], row.predicate)
            times = "-".join(f"{time:.1f}".removesuffix(".0") for time in when)
            said.append(f"{times} {verb.replace('_', ' ')} {row.object} #{row.object_id} ({row.confidence:.1f})")
    return "\n".join(said)


def _subjects(timeline: "Timeline") -> dict[int, str]:
    return {one.subject_id: f"{one.subject} #{one.subject_id}" for one in timeline.intervals}
