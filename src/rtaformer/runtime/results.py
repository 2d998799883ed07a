"""What `predict` writes for one input, and under which name."""

import threading
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rtaformer.core.errors import PartlyRead, isolated
from rtaformer.core.graph import NO_ID, THRESHOLD, SceneGraph
from rtaformer.io.csv_files import EVENTS, GRAPHS, TIMELINE, VIEWER, write_events, write_intervals
from rtaformer.io.detection_files import DetectionFile
from rtaformer.io.files import relative_path
from rtaformer.io.frame import Frame
from rtaformer.io.inputs import Input, find_all, is_picture
from rtaformer.io.jsonl import read_graphs
from rtaformer.io.lines import format_line
from rtaformer.io.outputs.claims import Claim, Origin, claim_numbered
from rtaformer.io.progress import track
from rtaformer.io.sampler import Sampler
from rtaformer.io.video_writer import VideoWriter, video_writer
from rtaformer.runtime.predictor import Predictor
from rtaformer.timeline import Timeline
from rtaformer.viz.render import render
from rtaformer.viz.viewer import write_viewer

PREVIEW_SIDE, PHOTO_SIDE, PREVIEW_FPS = 640, 1280, 15
SUFFIXES = (GRAPHS, TIMELINE, EVENTS, VIEWER, ".preview.mp4", ".render.mp4")


@dataclass(frozen=True)
class Options:
    fps: float | None = None
    threshold: float = THRESHOLD
    folder_fps: float | None = None
    render: bool = False
    viewer: bool = True
    detections: DetectionFile | None = None
    every_frame: bool = False


class Job(NamedTuple):
    input: Input
    out: Path
    name: str
    claim: Claim


class Result(NamedTuple):
    timeline: Timeline
    frames: int
    fault: PartlyRead | None


def plan(input: Input, out: Path, used: Container[str] = (), others: Sequence[Path] = ()) -> Job:
    """Its stem, numbered where that is `used`, or is the name of anything but its own earlier result."""
    origin = Origin("predict", [input.path], input.pictures, spared=others)
    return Job(input, out, *claim_numbered(origin, out, input.name, SUFFIXES, used))


def plan_batch(
    paths: Sequence[Path], out: Path, on_fault: Callable[[Exception], None], detections: DetectionFile | None = None
) -> list[Job]:
    inputs, jobs = find_all(paths, on_fault), dict[str, Job]()
    others = [one.path for one in inputs if one.path.resolve().name.casefold().endswith(SUFFIXES)]
    if detections:
        detections.check_serves(len(inputs))
        others.append(detections.path)
    for one in inputs:
        with isolated(one.path, on_fault):
            job = plan(one, out, jobs, others)
            jobs[job.name.casefold()] = job
    return list(jobs.values())


def predict_to_files(
    predictor: Predictor, job: Job, options: Options, settings: str = "", stop: threading.Event | None = None
) -> Result:
    """Write an input's graphs, CSV files and viewer. A damaged one keeps what was read, and returns its fault.

    A whole result is recorded as made with these `settings`. Once told to `stop`, it leaves nothing.
    """
    stream = predictor.stream(job.name, fps=options.fps, threshold=options.threshold, every_frame=options.every_frame)
    vocabulary, interval = predictor.config.vocabulary, predictor.interval(options.fps)
    source, expected = relative_path(job.input.path, job.out), job.input.expected_samples(interval, options.folder_fps)
    boxes = options.detections.of(job.input, vocabulary) if options.detections else None
    count, fault = 0, None

    def written(frames: Iterable[Frame]) -> Iterator[SceneGraph]:
        nonlocal count, fault
        with lines_path.open("x", encoding="utf-8", newline="\n") as file:
            try:
                for graph in track(stream.run(stream.sample(frames, boxes)), job.name, expected):
                    if stop and stop.is_set():
                        raise KeyboardInterrupt
                    file.write(format_line(graph, source=source))
                    count += 1
                    yield graph
            except PartlyRead as error:
                fault = error

    def shown() -> Iterator[SceneGraph]:
        for graph in read_graphs(lines_path, vocabulary, labels=False):
            assert graph.ids is not None
            yield graph.select((graph.ids != NO_ID) & (graph.scores >= (options.threshold or THRESHOLD)))

    with job.claim.writing() as drafts:
        lines_path, timeline_path, events_path, page_path, preview_path, render_path = drafts.values()
        frames = job.input.frames(options.folder_fps)
        if options.viewer:
            side = PHOTO_SIDE if is_picture(job.input.path) else PREVIEW_SIDE
            with video_writer(preview_path, quality=28, preset="ultrafast") as write_preview:
                timeline = Timeline.of(written(_previewed(frames, write_preview, interval, side)))
            if write_viewer(page_path, shown(), timeline, interval, preview_path, write_preview.jumps):
                preview_path.unlink()
        else:
            timeline = Timeline.of(written(frames))
        write_intervals(timeline_path, timeline.intervals)
        write_events(events_path, timeline.events)
        if options.render:
            render(render_path, job.input.frames(options.folder_fps), track(shown(), "Rendering", count), interval)
        job.claim.settings = "" if fault else settings
    return Result(timeline, count, fault)


def _previewed(frames: Iterable[Frame], write: VideoWriter, interval: float, side: int) -> Iterator[Frame]:
    """Pass frames on, keeping a small H.264 copy for the viewer, so that it plays whatever the source's codec."""
    sampler = Sampler(1 / PREVIEW_FPS)
    for frame in frames:
        if sampler.wants(frame):
            picture = (frame.encodable or frame.picture)(side)
            write(frame.index * interval if frame.time is None else frame.time, picture)
        yield frame
