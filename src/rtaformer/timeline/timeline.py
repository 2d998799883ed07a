"""The one result that the summary, both CSV files, the viewer and queries read."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rtaformer.core.errors import InputError
from rtaformer.core.events import EVENT_COLUMNS, Event, Interval
from rtaformer.core.graph import SceneGraph
from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary
from rtaformer.io.csv_files import EVENTS, TIMELINE, find_results, read_events, read_intervals
from rtaformer.timeline import text
from rtaformer.timeline.question import Moment, Question

if TYPE_CHECKING:
    import pandas


@dataclass
class Timeline:
    """One video's intervals and events, each in order of time."""

    name: str = ""
    intervals: list[Interval] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    vocabulary: Vocabulary = field(default_factory=lambda: ACTION_GENOME, repr=False, compare=False)
    """The files do not hold one, so a loaded timeline has the default, and whatever names are in its rows."""

    def __post_init__(self) -> None:
        self.intervals, self.events = sorted(self.intervals), sorted(self.events, key=lambda event: event[:2])

    @classmethod
    def of(cls, graphs: Iterable[SceneGraph]) -> "Timeline":
        """From all the graphs of one video, none of which it keeps."""
        name, vocabulary, intervals, events = None, ACTION_GENOME, list[Interval](), list[Event]()
        for graph in graphs:
            if name not in (None, graph.video):
                raise InputError(f"a timeline is of one video, and these are several: {name}, {graph.video}")
            name, vocabulary = graph.video, graph.vocabulary
            intervals += graph.intervals
            events += graph.events
        return cls(name or "", intervals, events, vocabulary)

    @classmethod
    def load(cls, path: str | Path) -> "Timeline":
        """What `predict` wrote: `out/clip`, or any of its files."""
        if len(found := cls.load_all(path)) > 1:
            raise InputError(f"{path} holds {len(found)} results; name one, or use Timeline.load_all")
        return found[0]

    @classmethod
    def load_all(cls, path: str | Path) -> list["Timeline"]:
        """One result, or every one in a folder and the folders within it, named by its path from there."""
        return [
            cls(name, read_intervals(Path(f"{stem}{TIMELINE}")), read_events(Path(f"{stem}{EVENTS}")))
            for name, stem in find_results(Path(path))
        ]

    @property
    def actions(self) -> list[Event]:
        return [event for event in self.events if event.action]

    def filter(
        self,
        *,
        person: int | None = None,
        predicate: str | None = None,
        object: str | int | None = None,
        action: str | None = None,
        after: Moment | None = None,
        before: Moment | None = None,
    ) -> "Timeline":
        """The rows that meet every condition. `person` is an id, and `object` a name or an id.

        A moment is seconds, an event, an interval, or the first time of something, such as "picks_up cup".
        """
        return self.answer(Question.of([self], person, predicate, object, action, after, before))

    def answer(self, question: Question) -> "Timeline":
        intervals, events = question.select(self.intervals, self.events)
        return replace(self, intervals=intervals, events=events)

    def lines(self, most: int | None = None, timed: bool = True) -> list[str]:
        """A line for each action and interval or, past `most`, for the actions and the longest."""
        return text.lines(self, most, timed)

    def to_text(self) -> str:
        """A compact account, for a language model."""
        return text.account(self)

    def to_pandas(self, rows: Literal["intervals", "events", "actions"] = "intervals") -> "pandas.DataFrame":
        """With the columns of the CSV files."""
        import pandas

        return pandas.DataFrame(getattr(self, rows), columns=Interval._fields if rows == "intervals" else EVENT_COLUMNS)
