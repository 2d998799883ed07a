"""`data`: simulate, draft and check. `exchange.py` has import and export."""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from rtaformer.cli.common import Device, FolderFps, Fps, Model, Objects, Threshold, complain, load_for, show
from rtaformer.cli.exchange import Out, exports, imports
from rtaformer.core.protocols import Task

app = typer.Typer(help="Make and check data sets.", no_args_is_help=True)
app.add_typer(imports, name="import")
app.add_typer(exports, name="export")


@app.command()
def simulate(
    out: Out,
    videos: Annotated[int, typer.Option(min=1, help="How many clips, of 12 labelled frames each.")] = 400,
    seed: Annotated[int, typer.Option(help="The same seed gives the same clips.")] = 0,
    hard: Annotated[
        bool, typer.Option("--hard", help="Hide or darken many frames, and label two a second, so that time matters.")
    ] = False,
) -> None:
    """Simulate clips of a figure in a room, with exact labels."""
    from rtaformer.datasets.simulator.clips import simulate

    simulate(out, videos, seed, hard)
    typer.echo(f"Wrote {videos} clips and their labels to {out}.")


@app.command()
def draft(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Videos, pictures, or folders of either.")],
    out: Out,
    model: Model = "starter",
    fps: Fps = None,
    budget: Annotated[int, typer.Option(min=0, help="How many frames to choose, in all. 0 keeps every one.")] = 100,
    threshold: Threshold = 0.5,
    objects: Objects = None,
    folder_fps: FolderFps = None,
    device: Device = None,
) -> None:
    """Label the most telling frames of raw videos with a model, as a data set for you to correct."""
    from rtaformer.runtime.draft import draft
    from rtaformer.runtime.results import Options

    predictor = load_for(Task.SGDET, model, device, objects=objects)
    frames, faults = draft(predictor, model, inputs, out, Options(fps, threshold, folder_fps), budget)
    for fault in faults:
        complain(fault)
    typer.echo(f"Wrote a model-labelled draft of {frames} frames to {out}. Correct it before you train or score on it.")
    if faults:
        raise typer.Exit(1)


@app.command()
def check(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The data set's folder.")],
    sheet: Annotated[Path | None, typer.Option(help="Where to draw the samples, if not out/samples.jpg.")] = None,
) -> None:
    """Count a data set, list every problem with its file and line, and draw samples."""
    from rtaformer.datasets.check import check_data
    from rtaformer.io.jsonl import data_set_files, source_files
    from rtaformer.io.outputs.claims import Origin, claim, claim_numbered
    from rtaformer.viz.draw import write_samples
    from rtaformer.viz.tables import check_tables

    checked = check_data(folder)
    show(*check_tables(checked))
    for kind, problems in (("Warning", checked.warnings), ("Error", checked.errors)):
        for problem in problems:
            typer.echo(f"{kind}: {problem}", err=True)
    typer.echo(f"{len(checked.errors)} errors, {len(checked.warnings)} warnings.")
    origin = Origin(
        "data check", [folder], spared=data_set_files(folder) + source_files(chain(*checked.splits.values()))
    )
    claimed = claim(origin, sheet) if sheet else claim_numbered(origin, Path("out"), "samples", [".jpg"])[1]
    if checked.samples:
        with claimed.writing() as drafts:
            ((sheet, draft),) = drafts.items()
            write_samples(draft, checked.samples)
        typer.echo(f"Drew {len(checked.samples)} samples in {sheet}")
    if checked.errors:
        raise typer.Exit(1)
