"""`--render`: the source's every frame, at its own time, with the graph drawn on."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from rtaformer.encoding import video_writer
from rtaformer.errors import PartlyRead
from rtaformer.graph import NO_ID, SceneGraph
from rtaformer.media.frame import Frame
from rtaformer.report.draw import draw


def render(path: Path, frames: Iterable[Frame], graphs: Iterator[SceneGraph], interval: float) -> None:
    earlier, later = next(graphs), next(graphs, None)
    with video_writer(path) as write, suppress(PartlyRead):  # Prediction has already reported the damage.
        for frame in (frame for frame in frames if frame.readable()):
            while later is not None and later.frame <= frame.index:
                earlier, later = later, next(graphs, None)
            graph = earlier if later is None else _between(earlier, later, frame.index)
            write(frame.index * interval if frame.time is None else frame.time, draw(frame.picture(), graph))


def _between(earlier: SceneGraph, later: SceneGraph, frame: int) -> SceneGraph:
    """The nearer graph, its boxes moved part of the way to the other's so that they follow the picture."""
    share = (frame - earlier.frame) / (later.frame - earlier.frame)
    near, far, share = (earlier, later, share) if share < 0.5 else (later, earlier, 1 - share)
    assert near.ids is not None and far.ids is not None
    ours, theirs = np.nonzero((near.ids[:, None] == far.ids) & (far.ids != NO_ID))
    subjects, objects = near.subject_boxes.copy(), near.object_boxes.copy()
    subjects[ours] += share * (far.subject_boxes[theirs] - subjects[ours])
    objects[ours] += share * (far.object_boxes[theirs] - objects[ours])
    return replace(near, subject_boxes=subjects, object_boxes=objects)
