"""`predict` and `demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rtaformer.cli.common import Device, Eager, FolderFps, Fps, Model, Recheck, Threshold, complain, refuse_to_overwrite
from rtaformer.errors import InputError

if TYPE_CHECKING:
    from rtaformer.jobs.outputs import Options

DEMO_SEED, DEMO_CLIP, DEMO_SECONDS = 2026, 29, 24


def predict(
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    inputs: Annotated[
        list[Path] | None, typer.Argument(metavar="INPUT...", help="Videos, pictures or folders of frames.")
    ] = None,
    frames: Annotated[Path | None, typer.Option(help="Predict exactly the frames that this label file lists.")] = None,
    model: Model = "starter",
    fps: Fps = None,
    threshold: Threshold = 0.5,
    render: Annotated[bool, typer.Option("--render", help="Also write an MP4 with the graph drawn on.")] = False,
    folder_fps: FolderFps = None,
    recheck: Recheck = True,
    device: Device = None,
    eager: Eager = False,
) -> None:
    """Write a scene graph for every sampled frame, the events, and a viewer."""
    if bool(inputs) == bool(frames):
        raise typer.BadParameter("give either INPUT... or --frames LABELS.jsonl")
    if frames and (fps or render or folder_fps):
        raise typer.BadParameter("--fps, --folder-fps and --render are for INPUT..., not --frames")
    if frames:
        _predict_labelled(frames, out / "predictions.jsonl", model, threshold, device, eager)
        return
    from rtaformer.jobs.outputs import Options

    _predict_inputs(inputs or [], out, model, Options(fps, threshold, folder_fps, render, recheck), device, eager)


def demo(
    video: Annotated[Path | None, typer.Argument(help="Your clip. Without one, a clip is simulated.")] = None,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("out"),
    device: Device = None,
) -> None:
    """Run starter on your video, or sim on a simulated clip."""
    from rtaformer.data.simulator.clips import Clip
    from rtaformer.jobs.outputs import Options

    model = "starter" if video else "sim"
    if video is None:
        clip = Clip(DEMO_SEED, DEMO_CLIP, DEMO_SECONDS)
        video = out / f"{clip.name}.mp4"
        clip.film(video)
    _predict_inputs([video], out, model, Options(), device)


def _predict_labelled(
    frames: Path, path: Path, model: str, threshold: float, device: str | None, eager: bool = False
) -> None:
    from rtaformer.data.labels import read_labels

    refuse_to_overwrite([path], [frames])
    labels = read_labels(frames)

    from rtaformer.inference.predictor import Predictor
    from rtaformer.jobs.labelled import write_predictions
    from rtaformer.processes import Processes

    processes = Processes(device)
    write_predictions(Predictor.load(model, str(processes.device), eager=eager), labels, path, threshold, processes)
    if processes.is_main:
        advice = " These are the confident pairs; for scoring, add --threshold 0." if threshold else ""
        typer.echo(f"Wrote {path}.{advice}")


def _predict_inputs(
    inputs: list[Path], out: Path, model: str, options: "Options", device: str | None, eager: bool = False
) -> None:
    """One bad input does not stop the others."""
    from rtaformer.inference.predictor import Predictor
    from rtaformer.jobs.outputs import choose_names, predict_to_files
    from rtaformer.processes import Processes
    from rtaformer.video import check_readable

    processes, predictor, failed = Processes(device), None, False
    jobs = processes.gather(list(zip(inputs, choose_names(inputs, out), strict=True)))[0]
    for path, name in processes.share(jobs):
        try:
            check_readable(path)  # before the wait for a model
        except (InputError, OSError) as error:
            complain(error)
            failed = True
            continue
        predictor = predictor or Predictor.load(model, str(processes.device), eager=eager)
        fault: InputError | None
        try:
            timeline, fault = predict_to_files(predictor, path, out, name, options)
        except InputError as error:
            fault = error
        else:
            typer.echo(
                f"{typer.format_filename(path)}: {timeline.frames} sampled frames, {len(timeline.events)} events"
            )
            typer.echo("".join(f"  {line}\n" for line in timeline.summary()), nl=False)
            typer.echo(f"Graphs in {out / name}.jsonl. Open {out / name}.html to see them.")
        if fault:
            complain(fault)
            failed = True
    if any(processes.gather(failed)):
        raise typer.Exit(1)
