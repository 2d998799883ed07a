"""A second opinion on a sampled frame, from the unsampled frames beside it."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from rtaformer.errors import InputError
from rtaformer.graph import SceneGraph
from rtaformer.inference.engines import Engine
from rtaformer.media.frame import MAX_SIDE, fit
from rtaformer.model.pictures import to_graph, to_pixels
from rtaformer.neighbours import Side

BLOCK, CODEC_NOISE = 8, 16
"""A frame repeats another if no block of this many pixels a side differs by this many levels in the mean."""


class Taken(NamedTuple):
    """A frame that is to be parsed."""

    frame: int
    time: float | None
    size: tuple[int, int]
    pixels: Tensor
    aspect: Tensor
    sides: Sequence[Side]


class Recheck:
    """A graph from each side of a key frame. It is parsed when it is first asked for, and read on its own."""

    def __init__(self, engine: Engine, key: Taken) -> None:
        self._reads = [cache(partial(_read, engine, key, side)) for side in key.sides]

    def __iter__(self) -> Iterator[SceneGraph]:
        return (graph for read in self._reads if (graph := read()) is not None)


def _read(engine: Engine, key: Taken, side: Side) -> SceneGraph | None:
    for frame, far in side:
        try:
            pixels, aspect = to_pixels(frame.picture().resize(fit(key.size, MAX_SIDE)), engine.config)
        except InputError:  # A folder's damaged picture, which nobody asked to have read.
            continue
        if far or not repeats(pixels, key.pixels):
            queries = engine.parse(pixels, aspect)[0]
            return to_graph(queries, engine.config.vocabulary, key.size, video="", frame=frame.index, time=frame.time)
    return None


def repeats(pixels: Tensor, other: Tensor) -> bool:
    """Video that was saved at a higher rate than it was filmed at shows one frame, and its noise, several times."""
    return bool(functional.avg_pool2d(pixels.float() - other, BLOCK, ceil_mode=True).abs().max() < CODEC_NOISE)
