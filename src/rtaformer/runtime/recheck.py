"""A second opinion on a sampled frame, from the unsampled frames beside it."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtaformer.core.errors import InputError
from rtaformer.core.frontend import model_inputs
from rtaformer.core.graph import SceneGraph
from rtaformer.core.postprocess import to_graph, unpack
from rtaformer.core.preprocess import Arrays, Given, to_pixels
from rtaformer.io.frame import MAX_SIDE, fit
from rtaformer.io.neighbours import Side
from rtaformer.runtime.engines import Engine

BLOCK, CODEC_NOISE = 8, 16
"""A frame repeats another if no block of this many pixels a side differs by this many levels in the mean."""


class Taken(NamedTuple):
    """A frame that is to be parsed."""

    frame: int
    time: float | None
    size: tuple[int, int]
    inputs: Arrays
    sides: Sequence[Side]
    given: Given | None
    pixels: NDArray[np.uint8]
    """The whole picture, to tell a frame that repeats it by."""

    @property
    def is_blank(self) -> bool:
        """It has crops and nobody in them, so it is parsed as any other such frame was."""
        return "hints" in self.inputs and not self.inputs["boxes"].any()


class Recheck:
    """A graph from each side of a key frame. It is parsed when it is first asked for, and read on its own."""

    def __init__(self, engine: Engine, key: Taken) -> None:
        self._reads = [cache(partial(_read, engine, key, side)) for side in key.sides]

    def __iter__(self) -> Iterator[SceneGraph]:
        return (graph for read in self._reads if (graph := read()) is not None)


def _read(engine: Engine, key: Taken, side: Side) -> SceneGraph | None:
    for frame, far in side:
        try:
            picture = frame.picture().resize(fit(key.size, MAX_SIDE))
        except InputError:  # A folder's damaged picture, which nobody asked to have read.
            continue
        if far or not repeats(to_pixels(picture, engine.config)["pixels"], key.pixels):
            inputs, given = model_inputs(picture, key.size, engine.config, engine.detect)
            outputs = unpack(engine.parse(inputs)[0], engine.config)
            return to_graph(outputs, engine.config, key.size, given, video="", frame=frame.index, time=frame.time)
    return None


def repeats(pixels: NDArray[np.uint8], other: NDArray[np.uint8]) -> bool:
    """Video that was saved at a higher rate than it was filmed at shows one frame, and its noise, several times."""
    means = pixels.astype(np.float32) - other
    for axis in (-2, -1):
        starts = np.arange(0, means.shape[axis], BLOCK)
        sizes = np.diff(starts, append=means.shape[axis]).reshape(-1, *[1] * (-1 - axis))
        means = np.add.reduceat(means, starts, axis) / sizes
    return bool(np.abs(means).max() < CODEC_NOISE)
