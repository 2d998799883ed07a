"""`<stem>.events.csv` and `<stem>.timeline.csv`."""

import csv
import io
from collections.abc import Iterable, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any, TextIO, TypeVar, cast

from pydantic import ConfigDict, TypeAdapter, ValidationError

from rtaformer.core.errors import InputError, located
from rtaformer.core.events import EVENT_COLUMNS, Event, Interval
from rtaformer.io.files import decode

Row = TypeVar("Row", Event, Interval)

GRAPHS, TIMELINE, EVENTS, VIEWER = ".jsonl", ".timeline.csv", ".events.csv", ".html"
_CELLS: dict[type, TypeAdapter[Any]] = {
    kind: TypeAdapter(cast(Any, tuple)[*kind.__annotations__.values()], config=ConfigDict(allow_inf_nan=False))
    for kind in (Event, Interval)
}


def as_text(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _is_risky(cell) else cell


def _is_risky(cell: str) -> bool:
    return cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r", "'"))


def write_rows(file: TextIO, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    csv.writer(file).writerows([columns, *(map(as_text, row) for row in rows)])


def write_events(path: Path, events: Iterable[Event]) -> None:
    with path.open("x", encoding="utf-8", newline="") as file:
        write_rows(file, EVENT_COLUMNS, events)


def write_intervals(path: Path, intervals: Iterable[Interval]) -> None:
    with path.open("x", encoding="utf-8", newline="") as file:
        write_rows(file, Interval._fields, intervals)


def read_events(path: Path) -> list[Event]:
    return _read(path, Event, EVENT_COLUMNS)


def read_intervals(path: Path) -> list[Interval]:
    return _read(path, Interval, Interval._fields)


def _read(path: Path, kind: type[Row], columns: Sequence[str]) -> list[Row]:
    with located(path):
        text = decode(path.read_bytes())
    reader, rows = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True), []
    try:
        header = [name.strip().lower() for name in next(reader, [])]
        if missing := [name for name in columns if name not in header]:
            raise InputError(f"has no column {missing[0]!r}; the first line must name them, between commas")
        pick, parse, quoted = itemgetter(*map(header.index, columns)), _CELLS[kind].validate_python, "'" in text
        for row in (row for row in reader if "".join(row).strip()):
            if len(row) != len(header):
                raise InputError(f"has {len(row)} cells, and the first line {len(header)}")
            row = [cell[1:] if cell[:1] == "'" and _is_risky(cell[1:]) else cell for cell in row] if quoted else row
            rows.append(kind._make(parse(pick(row))))
    except ValidationError as error:
        (place, *_), cell = error.errors()[0]["loc"], error.errors()[0]["input"]
        raise InputError(f"{path}, line {reader.line_num}: {columns[int(place)]} cannot be {cell!r}") from None
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}, line {max(reader.line_num, 1)}: {error}") from None
    return rows


def find_results(path: Path) -> list[tuple[str, Path]]:
    """The name and the stem of each result that a path means: a stem, one of its files, or a folder."""
    suffix = next((one for one in (TIMELINE, EVENTS, GRAPHS, VIEWER) if path.name.endswith(one) and path.is_file()), "")
    stem = Path(str(path).removesuffix(suffix))
    if Path(f"{stem}{TIMELINE}").is_file():
        return [(stem.name, stem)]
    files = (file.relative_to(path) for file in sorted(path.rglob(f"*{TIMELINE}")))
    if names := [file.as_posix().removesuffix(TIMELINE) for file in files if not file.parts[0].startswith(".")]:
        return [(name, path / name) for name in names]
    where = f"{path}: holds no *{TIMELINE}" if path.is_dir() else f"{stem}{TIMELINE}: no such file"
    raise InputError(f"{where}; `rtaformer predict` writes one for each input")
