"""What `predict` writes for one input, and under which name."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from rtaformer.data.labels import MAX_LINE_BYTES, read_graphs, write_lines
from rtaformer.data.lines import format_line
from rtaformer.encoding import Write, video_writer
from rtaformer.errors import PartlyRead
from rtaformer.files import relative_path
from rtaformer.graph import NO_ID, THRESHOLD, SceneGraph
from rtaformer.inference.predictor import Predictor
from rtaformer.inference.sampler import Sampler
from rtaformer.progress import track
from rtaformer.report.events_csv import write_events
from rtaformer.report.render import render
from rtaformer.report.spans import Timeline
from rtaformer.report.viewer import write_viewer
from rtaformer.video import Frame, expected_samples, input_name, read_frames

PREVIEW_SIDE, PREVIEW_FPS = 640, 15
SUFFIXES = (".jsonl", ".events.csv", ".html", ".preview.mp4", ".render.mp4")


@dataclass(frozen=True)
class Options:
    fps: float | None = None
    threshold: float = THRESHOLD
    folder_fps: float | None = None
    render: bool = False
    recheck: bool = True


def choose_names(inputs: Sequence[Path], out: Path) -> list[str]:
    """Each input's stem, numbered where another input, or a file that is not its own earlier result, has it."""
    names: dict[str, str] = {}
    for path in inputs:
        stem = input_name(path)
        options = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        name = next(name for name in options if name.casefold() not in names and _may_write(path, out, name))
        names[name.casefold()] = name
    return list(names.values())


def _may_write(path: Path, out: Path, name: str) -> bool:
    if not any((out / f"{name}{suffix}").exists() for suffix in SUFFIXES):
        return True
    with suppress(OSError, ValueError, TypeError, KeyError), (out / f"{name}.jsonl").open("rb") as file:
        same_source = json.loads(file.readline(MAX_LINE_BYTES))["source"] == relative_path(path, out)
        return same_source and (out / f"{name}.events.csv").exists()  # A label file names its source too.
    return False


def predict_to_files(
    predictor: Predictor, path: Path, out: Path, name: str, options: Options
) -> tuple[Timeline, PartlyRead | None]:
    """Write an input's graphs, events and viewer. A damaged video keeps what was read, and returns its fault."""
    stream = predictor.stream(name, fps=options.fps, threshold=options.threshold, recheck=options.recheck)
    vocabulary, interval = predictor.config.vocabulary, predictor.interval(options.fps)
    timeline, source, faults = Timeline(vocabulary, interval), relative_path(path, out), list[PartlyRead]()
    lines_path, events_path, page_path, preview_path, render_path = (out / f"{name}{suffix}" for suffix in SUFFIXES)
    expected, least = expected_samples(path, interval, options.folder_fps), options.threshold or THRESHOLD

    def lines(write_preview: Write) -> Iterator[str]:
        frames = _previewed(read_frames(path, options.folder_fps), write_preview, interval)
        try:
            for graph in track(stream.run(stream.sample(frames)), name, expected):
                timeline.add(graph.select(graph.scores >= least))
                yield format_line(graph, source=source)
        except PartlyRead as fault:
            faults.append(fault)

    def shown() -> Iterator[SceneGraph]:
        for graph in read_graphs(lines_path, vocabulary, labels=False):
            assert graph.ids is not None
            yield graph.select((graph.ids != NO_ID) & (graph.scores >= least))

    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".part", ".", out) as scratch:
        preview = Path(scratch, preview_path.name)
        with video_writer(preview, quality=27, preset="superfast") as write_preview:
            write_lines(lines_path, lines(write_preview))
        write_events(events_path, timeline.events)
        if write_viewer(page_path, name, shown(), timeline, preview, least):
            preview_path.unlink(missing_ok=True)
        else:
            preview.replace(preview_path)
    if options.render:
        render(
            render_path, read_frames(path, options.folder_fps), track(shown(), "Rendering", timeline.frames), interval
        )
    return timeline, next(iter(faults), None)


def _previewed(frames: Iterable[Frame], write: Write, interval: float) -> Iterator[Frame]:
    """Pass frames on, keeping a small H.264 copy for the viewer, so that it plays whatever the source's codec."""
    sampler = Sampler(1 / PREVIEW_FPS)
    for frame in frames:
        if frame.time is None or sampler.takes(frame.time):
            write(frame.index * interval if frame.time is None else frame.time, frame.picture(PREVIEW_SIDE))
        yield frame
