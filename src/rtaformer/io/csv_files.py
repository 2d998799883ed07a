"""`<stem>.events.csv` and `<stem>.timeline.csv`."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from rtaformer.core.graph import Event
from rtaformer.core.stretches import Stretch

EVENT_COLUMNS = ("time", "id", "object", "family", "from", "to", "confidence")


def as_text(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    risky = isinstance(cell, str) and (cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")))
    return f"'{cell}" if risky else cell


def write_events(path: Path, events: Iterable[Event]) -> None:
    _write(path, EVENT_COLUMNS, sorted(events))


def write_timeline(path: Path, stretches: Iterable[Stretch]) -> None:
    _write(path, Stretch._fields, stretches)


def _write(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("x", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *(map(as_text, row) for row in rows)])
