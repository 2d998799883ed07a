"""`data`: import, simulate, draft and check."""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from rtaformer.cli.common import Device, FolderFps, Fps, Model, Objects, Threshold, complain, load_for, show
from rtaformer.core.errors import listed
from rtaformer.core.protocols import Task

app = typer.Typer(help="Make and check data sets.", no_args_is_help=True)
imports = typer.Typer(help="Turn a published data set into label files.", no_args_is_help=True)
app.add_typer(imports, name="import")

Out = Annotated[Path, typer.Option(help="The data set's folder.")]


@imports.command("action-genome")
def action_genome(
    root: Annotated[Path, typer.Argument(help="The folder with annotations/, and frames/ or videos/.")],
    out: Out,
    min_side: Annotated[
        float, typer.Option(min=0, help="Drop objects with a side under this many pixels. STTran uses 16.")
    ] = 0,
    min_frames: Annotated[int, typer.Option(min=1, help="Drop videos left with fewer frames. STTran uses 3.")] = 3,
) -> None:
    """Read the official pickles or OED's JSON, filter as the peers do, and extract the labelled frames."""
    from rtaformer.datasets.action_genome.importer import MISSING, import_action_genome
    from rtaformer.viz.tables import import_table

    imported = import_action_genome(root, out, min_side, min_frames)
    show(import_table(imported))
    typer.echo(f"Wrote {', '.join(f'{count:,} {split}' for split, count in imported.written.items())} frames to {out}.")
    if missing := imported.missing_videos:
        more = f", all in {out / MISSING}" if len(missing) > 10 else ""
        typer.echo(f"{len(missing):,} videos are missing from {root / 'videos'}: {listed(missing, most=10)}{more}")
    for fault in imported.faults:
        typer.echo(f"Error: {fault}", err=True)
    if imported.without_picture:
        typer.echo(
            f"{imported.without_picture:,} frames have no picture, so their lines are boxes only: they can be scored, "
            "but not predicted or trained on. Add the videos and give the same command again."
        )
    if imported.faults:
        raise typer.Exit(1)


Videos = Annotated[
    Path | None, typer.Option(help="The folder of videos, if it is not video/ or videos/ beside the rest.")
]
KeyFps = Annotated[float, typer.Option(min=0.001, max=1000, help="Key frames a second, to train and to predict on.")]


@imports.command()
def vidor(
    root: Annotated[Path, typer.Argument(help="The folder with training/ and validation/.")],
    out: Out,
    videos: Videos = None,
    fps: KeyFps = 2,
) -> None:
    """Read VidOR's annotations. Its validation split becomes test."""
    _import_relations("vidor", root, out, videos, fps)


@imports.command()
def vidvrd(
    root: Annotated[Path, typer.Argument(help="The folder with train/ and test/.")],
    out: Out,
    videos: Videos = None,
    fps: KeyFps = 2,
) -> None:
    """Read ImageNet-VidVRD's annotations."""
    _import_relations("vidvrd", root, out, videos, fps)


def _import_relations(layout: str, root: Path, out: Path, videos: Path | None, fps: float) -> None:
    from rtaformer.datasets.vidvrd import LAYOUTS, import_relations

    imported = import_relations(LAYOUTS[layout], root, out, videos, fps)
    for split, count in imported.videos.items():
        typer.echo(f"Wrote {imported.frames[split]:,} key frames of {count:,} videos to {out / split}.jsonl")
    if missing := imported.missing_videos:
        typer.echo(
            f"{len(missing):,} videos were not found: {listed(missing, most=10)}. Their lines can be scored, but not "
            "predicted or trained on. For that, import again with --videos."
        )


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
    threshold: Threshold = 0.5,
    objects: Objects = None,
    folder_fps: FolderFps = None,
    device: Device = None,
) -> None:
    """Label raw videos with a model, as a data set for you to correct."""
    from rtaformer.runtime.draft import draft
    from rtaformer.runtime.results import Options

    faults = draft(
        load_for(Task.SGDET, model, device, objects=objects), model, inputs, out, Options(fps, threshold, folder_fps)
    )
    for fault in faults:
        complain(fault)
    typer.echo(f"Wrote a model-labelled draft to {out}. Correct it before you train or score on it.")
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
