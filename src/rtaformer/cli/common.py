"""Options and printing that several commands share."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rtaformer.core.errors import InputError, describe, located
from rtaformer.core.protocols import Task

if TYPE_CHECKING:
    from rtaformer.io.outputs.claims import Claim
    from rtaformer.runtime.predictor import Predictor
    from rtaformer.viz.tables import Table


def _rate(value: float | None) -> float | None:
    from rtaformer.io.inputs import check_fps

    try:
        check_fps(value)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None
    return value


Model = Annotated[
    str, typer.Option(help="starter, starter-fast, sim, a model, run or export folder, or a Hugging Face id.")
]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1 or mps. By default, CUDA if it is there.")]
Eager = Annotated[
    bool, typer.Option("--eager", help="On the CPU, run in PyTorch as trained, not prepared for ONNX Runtime.")
]
TaskOption = Annotated[Task, typer.Option(help="sgcls gives a model the labels' boxes, and predcls their classes too.")]
Objects = Annotated[
    str | None, typer.Option(metavar="NAMES", help="Things to look for besides the model's own, separated by commas.")
]
Json = Annotated[Path | None, typer.Option("--json", help="Also write the results to this file.")]
Fps = Annotated[
    float | None, typer.Option(help="Frames to sample a second. By default, the model's rate.", callback=_rate)
]
FolderFps = Annotated[
    float | None,
    typer.Option(
        help="The rate of frames that have no clock: a folder's pictures, or a bare stream such as .h265.",
        callback=_rate,
    ),
]
Threshold = Annotated[
    float, typer.Option(min=0, max=1, help="The least score of a pair. 0 keeps every query, as scoring wants.")
]


def names(objects: str | None) -> list[str]:
    return [] if objects is None else objects.split(",")


def load_for(
    task: Task, model: str, device: str | None, eager: bool = False, objects: str | None = None
) -> "Predictor":
    """A model for another task is refused before it is loaded."""
    from rtaformer.io.model_store import find_model, read_config
    from rtaformer.runtime.predictor import Predictor

    config = read_config(folder := find_model(model))
    with located(model):
        config.check_task(task)
    return Predictor.load(folder, device, eager=eager, objects=names(objects))


def complain(error: Exception) -> None:
    """A URL that was given for a file's name may hold a password."""
    typer.echo("Error: " + re.sub(r"\b(\w{2,}:/+)\S*@", r"\1", describe(error)), err=True)


def write_results(claim: "Claim", results: object) -> None:
    """As JSON, if a file was asked for."""
    from rtaformer.io.files import write_json

    with claim.writing() as drafts:
        for draft in drafts.values():
            write_json(draft, results)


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
