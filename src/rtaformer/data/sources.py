"""The pictures that label lines name."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby

from PIL import Image

from rtaformer.errors import InputError, located
from rtaformer.graph import SceneGraph
from rtaformer.video import is_picture, read_frames


def check_sources(graphs: Iterable[SceneGraph]) -> None:
    """Fail at once, not hours in, on a line whose video or picture is not there."""
    for graph in graphs:
        if graph.source is None:
            raise InputError(f"{graph.origin}: has no source, so there is no picture to read")
        if not graph.source.exists():
            raise InputError(f"{graph.origin}: its source {graph.source} does not exist")


def check_size(graph: SceneGraph, picture: Image.Image) -> Image.Image:
    if graph.size and graph.size != picture.size:
        raise InputError(f"size is {list(graph.size)}, but {graph.source} is {list(picture.size)} when upright")
    return picture


def read_pictures(graphs: Iterable[SceneGraph]) -> Iterator[tuple[SceneGraph, Image.Image]]:
    """Each line with its picture. The lines must be sorted by video and frame; each video is read once."""
    for (_, source), lines in groupby(graphs, lambda graph: (graph.video, graph.source)):
        assert source
        with closing(read_frames(source)) as frames:
            frame = None
            for graph in lines:
                with located(graph.origin):
                    wanted = 0 if is_picture(source) else graph.frame
                    while frame is None or frame.index < wanted:
                        if (following := next(frames, None)) is None:
                            count = frame.index + 1 if frame else 0
                            raise InputError(f"{source} has {count} frames, counted from 0, so no frame {wanted}")
                        frame = following
                    picture = check_size(graph, frame.picture())
                yield graph, picture
