"""`<stem>.events.csv`."""

import csv
from collections.abc import Iterable
from pathlib import Path

from rtaformer.core.graph import Event

COLUMNS = ("time", "id", "object", "family", "from", "to", "confidence")


def as_text(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    risky = isinstance(cell, str) and (cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")))
    return f"'{cell}" if risky else cell


def write_events(path: Path, events: Iterable[Event]) -> None:
    with path.open("x", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *(map(as_text, event) for event in sorted(events))])
