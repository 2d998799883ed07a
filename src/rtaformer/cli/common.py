"""Options and printing that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rtaformer.errors import InputError

if TYPE_CHECKING:
    from rtaformer.report.tables import Table


def _above_zero(value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise typer.BadParameter("must be above 0")
    return value


Model = Annotated[str, typer.Option(help="starter, sim, a model, run or export folder, or a Hugging Face id.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1 or mps. By default, the best that is there.")]
Eager = Annotated[
    bool, typer.Option("--eager", help="On the CPU, run in PyTorch as trained, not prepared for ONNX Runtime.")
]
Recheck = Annotated[
    bool, typer.Option(help="Parse an unsampled frame where only that can confirm an event. It alters no score.")
]
Json = Annotated[Path | None, typer.Option("--json", help="Also write the results to this file.")]
Fps = Annotated[
    float | None, typer.Option(help="Frames to sample a second. By default, the model's rate.", callback=_above_zero)
]
FolderFps = Annotated[
    float | None,
    typer.Option(
        help="The rate at which a folder's pictures were taken. Without it, all are sampled.", callback=_above_zero
    ),
]
Threshold = Annotated[
    float, typer.Option(min=0, max=1, help="The least score of a pair. 0 keeps every query, as scoring wants.")
]


def complain(error: Exception) -> None:
    named = isinstance(error, OSError) and error.filename and error.strerror
    message = (
        f"{error.filename2 or error.filename}: {error.strerror}" if isinstance(error, OSError) and named else error
    )
    typer.echo(f"Error: {message}", err=True)


def refuse_to_overwrite(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path} is another of this command's files, and would be overwritten")
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file")
        taken.add(path.resolve())


def show(*tables: "Table") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    for table in tables:
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for number, column in enumerate(table.columns):
            grid.add_column(column, justify="right" if number else "left", overflow="fold")
        for row in table.rows:
            grid.add_row(*row)
        console.print(table.title, style="bold")
        console.print(grid)
        console.print(f"{table.note}\n" if table.note else "", style="dim")
