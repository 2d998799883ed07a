"""`predict` and `demo`."""

from contextlib import closing
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rtaformer.cli.common import (
    Device,
    Eager,
    FolderFps,
    Fps,
    Model,
    Objects,
    TaskOption,
    Threshold,
    complain,
    load_for,
)
from rtaformer.core.errors import isolated
from rtaformer.core.protocols import Task

if TYPE_CHECKING:
    from rtaformer.runtime.results import Job, Options, Result

DEMO_SEED, DEMO_CLIP, DEMO_SECONDS = 2026, 29, 24
SUMMARY_LINES = 20


def predict(
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    inputs: Annotated[
        list[Path] | None, typer.Argument(metavar="INPUT...", help="Videos, pictures, or folders of either.")
    ] = None,
    frames: Annotated[Path | None, typer.Option(help="Predict exactly the frames that this label file lists.")] = None,
    model: Model = "starter",
    task: TaskOption = Task.SGDET,
    fps: Fps = None,
    threshold: Threshold = 0.5,
    render: Annotated[bool, typer.Option("--render", help="Also write an MP4 with the graph drawn on.")] = False,
    objects: Objects = None,
    detections: Annotated[
        Path | None, typer.Option(help="Your own boxes, as COCO results or our lines, in place of the detector's.")
    ] = None,
    folder_fps: FolderFps = None,
    viewer: Annotated[bool, typer.Option(help="Write the viewer, which holds a copy of the video.")] = True,
    every_frame: Annotated[
        bool, typer.Option("--every-frame", help="Run the networks on each sampled frame, and track or reuse nothing.")
    ] = False,
    device: Device = None,
    eager: Eager = False,
) -> None:
    """Write a scene graph for every sampled frame, the timeline, the events and a viewer."""
    if bool(inputs) == bool(frames):
        raise typer.BadParameter("give either INPUT... or --frames LABELS.jsonl")
    if frames and (fps or render or folder_fps or detections):
        raise typer.BadParameter("--fps, --folder-fps, --render and --detections are for INPUT..., not --frames")
    if inputs and task.gives_boxes:
        raise typer.BadParameter(f"--task {task} takes its boxes from labels, so give --frames LABELS.jsonl")
    if frames:
        _predict_labelled(frames, out / "predictions.jsonl", model, task, threshold, device, eager, objects)
        return
    from rtaformer.io.detection_files import DetectionFile
    from rtaformer.runtime.results import Options

    boxes = DetectionFile(detections) if detections else None
    options = Options(fps, threshold, folder_fps, render, viewer, boxes, every_frame)
    _predict_inputs(inputs or [], out, model, options, device, eager, objects)


def demo(
    video: Annotated[Path | None, typer.Argument(help="Your clip. Without one, a clip is simulated.")] = None,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("out"),
    device: Device = None,
) -> None:
    """Run starter on your video, or sim on a simulated clip."""
    from rtaformer.runtime.results import Options

    _predict_inputs([video or _simulate(out)], out, "starter" if video else "sim", Options(), device)


def _simulate(out: Path) -> Path:
    from rtaformer.datasets.simulator.clips import Clip
    from rtaformer.io.outputs.claims import Origin, claim_numbered

    clip = Clip(DEMO_SEED, DEMO_CLIP, DEMO_SECONDS)
    with claim_numbered(Origin("demo"), out, clip.name, [".mp4"])[1].writing() as drafts:
        ((video, draft),) = drafts.items()
        clip.film(draft)
    return video


def _predict_labelled(
    frames: Path,
    path: Path,
    model: str,
    task: Task,
    threshold: float,
    device: str | None,
    eager: bool = False,
    objects: str | None = None,
) -> None:
    from rtaformer.io.jsonl import data_set_files, read_labels, source_files
    from rtaformer.io.outputs.claims import Origin, claim

    labels = read_labels(frames)
    claimed = claim(Origin("predict --frames", [frames], source_files(labels), data_set_files(frames.parent)), path)

    from rtaformer.io.distributed import Distributed
    from rtaformer.runtime.labelled import write_predictions

    processes = Distributed(device)
    write_predictions(
        load_for(task, model, processes.device, eager, objects), labels, claimed, threshold, processes, task
    )
    if processes.is_main:
        advice = " These are the confident pairs; for scoring, add --threshold 0." if threshold else ""
        typer.echo(f"Wrote {path}.{advice}")


def _predict_inputs(
    paths: list[Path],
    out: Path,
    model: str,
    options: "Options",
    device: str | None,
    eager: bool = False,
    objects: str | None = None,
) -> None:
    from rtaformer.io.distributed import Distributed
    from rtaformer.runtime.batch import predict_batch, settings_digest
    from rtaformer.runtime.results import plan_batch

    processes, failed = Distributed(device), False

    def fail(error: Exception) -> None:
        nonlocal failed
        failed = True
        complain(error)

    def is_readable(job: "Job") -> bool:
        with isolated(job.input.path, fail):
            job.input.check(options.folder_fps)
            return True
        return False

    planned = processes.gather(plan_batch(paths, out, fail, options.detections) if processes.is_main else [])[0]
    # No waiting for a model until there is something to give it.
    jobs = list(dropwhile(lambda job: not is_readable(job), processes.share(planned)))
    settings = settings_digest(model, options, device, eager, objects) if jobs and len(planned) > 1 else ""
    left = [job for job in jobs if not job.claim.is_finished(settings)]
    if len(left) < len(jobs):
        typer.echo(f"{len(jobs) - len(left)} of {len(jobs)} inputs already have these results in {out}.")
    if left:
        predictor = load_for(Task.SGDET, model, processes.device, eager, objects)
        with closing(predict_batch(predictor, left, options, settings, fail)) as results:
            for job, result in results:
                _summarise(job, result, options)
                if result.fault:
                    fail(result.fault)
    if any(processes.gather(failed)):
        raise typer.Exit(1)


def _summarise(job: "Job", result: "Result", options: "Options") -> None:
    (timeline, frames, _), shown, stem = result, typer.format_filename(job.input.path), job.out / job.name
    subject, near = timeline.vocabulary.subject, ", ".join(sorted({event.object for event in timeline.events}))
    nothing = f"A {subject} is near {near}, and does nothing with them."
    lines = timeline.lines(SUMMARY_LINES, frames > 1) or [
        nothing if near else f"No {subject} with a known object was found."
    ]
    typer.echo(f"{shown}: {frames} sampled frame{'s' * (frames != 1)}")
    typer.echo("".join(f"  {line}\n" for line in lines), nl=False)
    if job.name != job.input.name:
        typer.echo(f"The name {job.input.name} belongs to another input, or to a file that you made or changed.")
    typer.echo(f"Graphs in {stem}.jsonl." + f" Open {stem}.html to see them." * options.viewer)
