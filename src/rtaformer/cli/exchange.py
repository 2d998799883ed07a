"""`data import` and `data export`."""

from pathlib import Path
from typing import Annotated

import typer

from rtaformer.cli.common import show
from rtaformer.core.errors import listed

imports = typer.Typer(
    help="Turn a published data set, or a labelling tool's export, into label files.", no_args_is_help=True
)
exports = typer.Typer(help="Write a data set's pictures and labels for a labelling tool.", no_args_is_help=True)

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


def _add_import(tool: str, summary: str) -> None:
    @imports.command(tool, help=summary)
    def _(
        path: Annotated[Path, typer.Argument(help="The exported file, folder or ZIP archive.")],
        out: Out,
        data: Annotated[
            Path | None, typer.Option(help="The data set that was exported, unless PATH is in its export's folder.")
        ] = None,
        footage: Annotated[Path | None, typer.Option(help="The folder of pictures or videos, or one video.")] = None,
        fps: Annotated[
            float | None, typer.Option(min=0.001, help="Frames to keep a second, of tracks. By default, all.")
        ] = None,
    ) -> None:
        from rtaformer.datasets.labelling.importer import import_labels

        imported = import_labels(tool, path, out, data, footage, fps)
        typer.echo(
            f"Wrote {', '.join(f'{count:,} {split}' for split, count in imported.frames.items())} frames to {out}."
        )
        for note in imported.notes:
            typer.echo(note)


def _add_export(tool: str, name: str) -> None:
    @exports.command(tool, help=f"With the label configuration that {name} needs.")
    def _(
        data: Annotated[Path, typer.Argument(metavar="DIR", help="The data set's folder.")],
        out: Annotated[Path, typer.Option(help="A new folder.")],
    ) -> None:
        from rtaformer.datasets.labelling.exporter import export_labels

        frames, guide = export_labels(tool, data, out)
        typer.echo(f"Wrote {frames:,} frames to {out}. Its README.md says what to do in {name}:\n\n{guide}", nl=False)


_add_import("cvat", "Read CVAT's XML, for images or for video.")
_add_import("label-studio", "Read Label Studio's JSON, of images or videos.")
_add_import("coco", "Read COCO's boxes, and pair each thing with the nearest person.")
_add_export("cvat", "CVAT")
_add_export("label-studio", "Label Studio")
