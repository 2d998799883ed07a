"""`--render`: the source's every frame, at its own time, with the graph drawn on."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from rtaformer.core.errors import PartlyRead
from rtaformer.core.graph import NO_ID, SceneGraph
from rtaformer.io.frame import Frame
from rtaformer.io.video_writer import video_writer
from rtaformer.viz.draw import PALETTE, draw


def render(path: Path, frames: Iterable[Frame], graphs: Iterator[SceneGraph], interval: float) -> None:
    earlier, later = next(graphs), next(graphs, None)
    order: dict[int, int] = {}
    with video_writer(path) as write, suppress(PartlyRead):  # Prediction has already reported the damage.
        for frame in (frame for frame in frames if frame.readable()):
            while later is not None and later.frame <= frame.index:
                earlier, later = later, next(graphs, None)
            graph = earlier if later is None else _between(earlier, later, frame.index)
            people = [order.setdefault(id, len(order)) for id in graph.entity_ids[:, 0].tolist()]
            drawn = draw(frame.picture(), graph, inks=[PALETTE[person % len(PALETTE)] for person in people])
            write(frame.index * interval if frame.time is None else frame.time, drawn)


def _between(earlier: SceneGraph, later: SceneGraph, frame: int) -> SceneGraph:
    """The nearer graph, its boxes moved part of the way to the other's so that they follow the picture."""
    share = (frame - earlier.frame) / (later.frame - earlier.frame)
    near, far, share = (earlier, later, share) if share < 0.5 else (later, earlier, 1 - share)
    ours, theirs = np.nonzero((near.entities.ids[:, None] == far.entities.ids) & (far.entities.ids != NO_ID))
    boxes = near.entities.boxes.copy()
    boxes[ours] += share * (far.entities.boxes[theirs] - boxes[ours])
    return replace(near, entities=replace(near.entities, boxes=boxes))
