"""The rows of a timeline: the intervals in which predicates hold, and the events at their ends."""

from typing import NamedTuple

PRESENCE, ABSENT, PRESENT = "pair", "absent", "present"


class Interval(NamedTuple):
    """A row of `<stem>.timeline.csv`."""

    start: float
    end: float
    subject: str
    subject_id: int
    predicate: str
    object: str
    object_id: int
    family: str
    confidence: float
    """The mean, over its frames, of the pair's score times the predicate's."""


class Event(NamedTuple):
    """A row of `<stem>.events.csv`: one predicate ends and another begins, and either may be `ABSENT`.

    In the family `PRESENCE`, it is the pair that appears or leaves.
    """

    time: float
    id: int
    """The pair's."""
    object: str
    family: str
    before: str
    after: str
    confidence: float
    subject_id: int
    object_id: int
    action: str = ""
    """What the vocabulary calls this change, if it was seen to happen."""


EVENT_COLUMNS = tuple({"before": "from", "after": "to"}.get(name, name) for name in Event._fields)
