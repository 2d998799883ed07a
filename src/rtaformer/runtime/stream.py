"""The streaming core. One video's state lives here, so one model can serve many videos at once."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rtaformer.core.errors import InputError, PartlyRead
from rtaformer.core.graph import THRESHOLD, SceneGraph
from rtaformer.core.postprocess import Packed, to_graph, unpack
from rtaformer.core.preprocess import Arrays, Given, batched, to_pixels
from rtaformer.core.window import SlidingWindow, Window, stacked
from rtaformer.io.frame import Frame, full_size
from rtaformer.io.neighbours import Neighbours, Side
from rtaformer.io.pictures import as_picture
from rtaformer.io.sampler import Sampler
from rtaformer.runtime.engines import Engine
from rtaformer.runtime.recheck import Recheck, Taken
from rtaformer.runtime.tracking.identities import Identities
from rtaformer.runtime.tracking.tracker import Tracker

BATCH_PIXELS = 32 * 1920 * 1080
"""A batch's neighbours are held at full size, so larger pictures come in smaller batches."""


class Stream:
    """Parses each sampled frame once, and gives its graph as soon as its last reference has arrived."""

    def __init__(self, engine: Engine, video: str, interval: float, threshold: float, recheck: bool) -> None:
        self._engine, self._video, self._threshold, self._recheck = engine, video, threshold, recheck
        self._sampler, self._neighbours = Sampler(interval), Neighbours()
        self._tracker, self._identities = Tracker(threshold or THRESHOLD), Identities()
        self._windows = SlidingWindow[Packed](engine.config.temporal)
        self._waiting: deque[Taken] = deque()
        self._pushed = self._graphs = 0
        self._closed = False

    @property
    def delay(self) -> int:
        """How many sampled frames a graph trails its picture by."""
        return self._windows.delay

    def push(self, frame: NDArray[np.uint8 | np.uint16] | Image.Image, time: float | None = None) -> list[SceneGraph]:
        """Offer an RGB frame, and get the graphs that are now ready.

        With `time`, in seconds, frames are sampled at the stream's rate. Without it, every one is taken.
        """
        if self._closed:
            raise InputError("this stream is closed; open a new one for a new video")
        picture = as_picture(frame)
        taken = list(self.sample([Frame(self._pushed, None if time is None else float(time), lambda: picture)]))
        self._pushed += 1
        return self._add(taken)

    def close(self) -> list[SceneGraph]:
        """End the video, and get its last graphs."""
        self._closed = True
        graphs = self._refine(self._windows.close())
        self._neighbours = Neighbours()
        return graphs

    def sample(self, frames: Iterable[Frame]) -> Iterator[Taken]:
        """Only the frames that are taken are converted."""
        for frame in frames:
            if not self._sampler.wants(frame):
                self._neighbours.skip(frame)
            elif frame.time is None:
                yield self.take(frame.picture(), frame.index, round(frame.index * self._sampler.interval, 6))
            else:
                yield self.take(frame.picture(), frame.index, frame.time, self._neighbours.take(frame))

    def take(
        self,
        picture: Image.Image,
        frame: int,
        time: float | None,
        sides: Sequence[Side] = (),
        given: Given | None = None,
    ) -> Taken:
        """A frame with `given` boxes is never rechecked, as the frames beside it have none."""
        config, size = self._engine.config, full_size(picture)
        inputs = to_pixels(picture, config) | (given.arrays(size, config) if given else {})
        return Taken(frame, time, size, inputs, sides if self._recheck and not given else (), given)

    def run(self, frames: Iterator[Taken]) -> Iterator[SceneGraph]:
        """A whole video, each batch being read while the last is parsed. A damaged one raises after its last graph."""

        def read() -> tuple[list[Taken], PartlyRead | None]:
            batch: list[Taken] = []
            try:
                while len(batch) < self._engine.batch and (taken := next(frames, None)):
                    batch.append(taken)
                    if len(batch) * math.prod(taken.size) >= BATCH_PIXELS:
                        break
            except PartlyRead as fault:
                return batch, fault
            return batch, None

        with ThreadPoolExecutor(1) as reader:
            batch, fault = read()
            while batch and not fault:
                following = reader.submit(read)
                yield from self._add(batch)
                batch, fault = following.result()
        yield from self._add(batch)
        yield from self.close()
        if fault:
            raise fault

    def _add(self, frames: Sequence[Taken]) -> list[SceneGraph]:
        parsed: list[Packed] = []
        for _, same_shape in groupby((taken.inputs for taken in frames), lambda inputs: inputs["pixels"].shape):
            parsed.extend(self._engine.parse(batched(list(same_shape))))
        self._waiting += frames
        return self._refine(self._windows.push(parsed))

    def _refine(self, windows: Sequence[Window[Packed]]) -> list[SceneGraph]:
        if not windows:
            return []
        refined = self._engine.refine(*stacked(windows, np.stack))
        return [
            self._graph({name: value[row] for name, value in refined.items()}, window.current[0])
            for row, window in enumerate(windows)
        ]

    def _graph(self, refined: Arrays, parsed: Packed) -> SceneGraph:
        """The next key frame's, with its ids and events."""
        taken, config = self._waiting.popleft(), self._engine.config
        graph, alone = (
            to_graph(outputs, config, taken.size, taken.given, video=self._video, frame=taken.frame, time=taken.time)
            for outputs in (refined, unpack(parsed, config))
        )
        time = self._graphs * self._sampler.interval if taken.time is None else taken.time
        self._graphs += 1
        last = self._closed and not self._waiting
        graph = self._tracker.update(graph, time, alone, Recheck(self._engine, taken), last=last)
        if taken.given:  # Its entities come with their ids, and none is a duplicate.
            return graph.select(graph.scores >= self._threshold) if self._threshold else graph
        graph = self._identities.assign(graph, self._tracker.following)
        return graph.select(graph.distinct(self._threshold)) if self._threshold else graph
