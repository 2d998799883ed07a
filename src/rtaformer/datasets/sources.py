"""The pictures that label lines name."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path

from PIL import Image

from rtaformer.core.errors import Doubt, InputError, located
from rtaformer.core.graph import SceneGraph
from rtaformer.io.frame import Frame, full_size
from rtaformer.io.inputs import is_picture, read_frames
from rtaformer.io.progress import console

DRIFT = 0.25
"""The seconds by which labels' times may part from their frames' own."""

OnFault = Callable[[InputError], None]


def check_sources(graphs: Iterable[SceneGraph]) -> None:
    """Fail at once, not hours in, on a line whose video or picture is not there."""
    for graph in graphs:
        if graph.source is None:
            raise InputError(f"{graph.origin}: has no source, so there is no picture to read")
        if not graph.source.exists():
            raise InputError(f"{graph.origin}: its source {graph.source} does not exist")


def check_size(graph: SceneGraph, picture: Image.Image) -> Image.Image:
    if graph.size and graph.size != full_size(picture):
        raise InputError(f"size is {list(graph.size)}, but {graph.source} is {list(full_size(picture))} when upright")
    return picture


def read_pictures(
    graphs: Iterable[SceneGraph], on_fault: OnFault | None = None
) -> Iterator[tuple[SceneGraph, Image.Image]]:
    """Each line with its picture. The lines must be sorted by video and frame; each video is read once.

    A line with no picture to match raises or, with `on_fault`, is reported and skipped. Times that
    disagree with their frames are reported too, or else printed: a time-lapse's labels may mean them.
    """
    for (_, source), lines in groupby(graphs, lambda graph: (graph.video, graph.source)):
        assert source
        still, seen = is_picture(source), list[tuple[SceneGraph, float]]()
        with closing(_Cursor(source)) as cursor:
            for graph in lines:
                try:
                    with located(graph.origin):
                        frame = cursor.at(0 if still else graph.frame)
                        picture = check_size(graph, frame.picture())
                except InputError as error:
                    if on_fault is None:
                        raise
                    on_fault(error)
                else:
                    if frame.time is not None:
                        seen.append((graph, frame.time))
                    yield graph, picture
        if (fault := _disagreement(seen)) and on_fault:
            on_fault(fault)
        elif fault and not isinstance(fault, Doubt):
            console.print(f"Warning: {fault}")


def _disagreement(seen: Sequence[tuple[SceneGraph, float]]) -> InputError | None:
    """Compares one video's labelled times with its frames' own. Times that only start elsewhere may be meant."""
    timed = [(label, time, label.time - time) for label, time in seen if label.time is not None]
    if not timed:
        return None
    for kind, allowed in ((InputError, timed[0][2]), (Doubt, 0.0)):
        for label, time, offset in timed:
            if abs(offset - allowed) > DRIFT:
                return kind(
                    f"{label.origin}: frame and time disagree: frame {label.frame} of {label.source} is at {time:g} s, "
                    f"not {label.time:g}. Was frame counted at another rate than the video's?"
                )
    return None


class _Cursor:
    """Moves forward through a source. Seeking lands on the wrong frame in too many containers."""

    def __init__(self, source: Path) -> None:
        self.source, self.frames = source, read_frames(source)
        self.frame: Frame | None = None

    def at(self, index: int) -> Frame:
        while self.frame is None or self.frame.index < index:
            if (following := next(self.frames, None)) is None:
                count = self.frame.index + 1 if self.frame else 0
                raise InputError(f"{self.source} has {count} readable frames, counted from 0, so no frame {index}")
            self.frame = following
        return self.frame

    def close(self) -> None:
        self.frames.close()
