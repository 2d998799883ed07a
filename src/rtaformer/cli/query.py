"""`query`."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

MOMENT = 'Seconds, m:ss, or the first time of something, such as "picks_up cup" or "sitting_on".'


class Format(StrEnum):
    TEXT = "text"
    CSV = "csv"
    JSON = "json"


def query(
    results: Annotated[
        list[Path], typer.Argument(metavar="RESULT...", help="What predict wrote, such as out/clip, or its folder.")
    ],
    person: Annotated[int | None, typer.Option(metavar="ID", help="One person's id.")] = None,
    predicate: Annotated[str | None, typer.Option(help="Such as holding.")] = None,
    object: Annotated[str | None, typer.Option(help="A name, such as cup, or one thing's id.")] = None,
    action: Annotated[str | None, typer.Option(help="Such as picks_up.")] = None,
    after: Annotated[str | None, typer.Option(metavar="T", help=MOMENT)] = None,
    before: Annotated[str | None, typer.Option(metavar="T", help="The same.")] = None,
    format: Annotated[
        Format, typer.Option(help="csv and json give the intervals or, with --action, the events.")
    ] = Format.TEXT,
) -> None:
    """Ask who did what with what, and when."""
    from rtaformer.core.events import EVENT_COLUMNS, Interval
    from rtaformer.io.csv_files import write_rows
    from rtaformer.timeline import Timeline
    from rtaformer.timeline.question import Question

    timelines = []
    for path in results:
        for timeline in Timeline.load_all(path):
            if len(results) > 1:  # Two folders may hold one name.
                timeline.name = str((path if path.is_dir() else path.parent) / timeline.name)
            timelines.append(timeline)
    question = Question.of(timelines, person, predicate, object, action, after, before)
    answers = [timeline.answer(question) for timeline in timelines]
    for answer in answers if action else ():
        answer.intervals = []

    columns = ["result", *(EVENT_COLUMNS if action else Interval._fields)]
    rows = [[one.name, *row] for one in answers for row in (one.actions if action else one.intervals)]
    if format is Format.CSV:
        write_rows(sys.stdout, columns, rows)
    elif format is Format.JSON:
        sys.stdout.writelines(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
    else:
        sys.stdout.writelines(f"{one.name}  {line}\n" for one in answers for line in one.lines())
    if not rows and not any(one.actions for one in answers):
        typer.echo("Nothing matches.", err=True)
