"""The streaming core. One video's state lives here, so one model can serve many videos at once."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from rtaformer.errors import InputError, PartlyRead
from rtaformer.graph import THRESHOLD, SceneGraph
from rtaformer.inference.engines import Engine
from rtaformer.inference.recheck import Recheck, Taken
from rtaformer.inference.sampler import Sampler
from rtaformer.inference.tracker import Tracker
from rtaformer.media.frame import Frame, full_size
from rtaformer.media.pictures import as_picture
from rtaformer.model.pictures import to_graph, to_pixels
from rtaformer.model.tensors import Queries
from rtaformer.model.window import Window, outermost
from rtaformer.neighbours import Neighbours, Side

CPU = torch.device("cpu")
BATCH_PIXELS = 32 * 1920 * 1080
"""A batch's neighbours are held at full size, so larger pictures come in smaller batches."""


class Stream:
    """Parses each sampled frame once, and gives its graph as soon as its last reference has arrived."""

    def __init__(self, engine: Engine, video: str, interval: float, threshold: float, recheck: bool) -> None:
        self._engine, self._video, self._threshold, self._recheck = engine, video, threshold, recheck
        self._sampler, self._neighbours = Sampler(interval), Neighbours()
        self._tracker, self._temporal = Tracker(threshold or THRESHOLD), engine.config.temporal
        self._waiting: deque[Taken] = deque()
        self._held: dict[int, Queries] = {}
        self._pushed = self._parsed = self._given = 0
        self._closed = False

    @property
    def delay(self) -> int:
        """How many sampled frames a graph trails its picture by."""
        return self._temporal.future if self._temporal else 0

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
        graphs = self._give(self._parsed)
        self._held, self._neighbours = {}, Neighbours()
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

    def take(self, picture: Image.Image, frame: int, time: float | None, sides: Sequence[Side] = ()) -> Taken:
        pixels, aspect = to_pixels(picture, self._engine.config)
        return Taken(frame, time, full_size(picture), pixels, aspect, sides if self._recheck else ())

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
        for _, same_shape in groupby(frames, lambda taken: taken.pixels.shape):
            batch = list(same_shape)
            queries = self._engine.parse(torch.cat([t.pixels for t in batch]), torch.cat([t.aspect for t in batch]))
            self._held |= {self._parsed + row: queries[row] for row in range(len(batch))}
            self._parsed += len(batch)
        self._waiting += frames
        return self._give(self._parsed - self.delay)

    def _give(self, end: int) -> list[SceneGraph]:
        keys, temporal, graphs = range(self._given, end), self._temporal, []
        if not keys:
            return []
        vocabulary = self._engine.config.vocabulary
        chosen = (outermost(key, self._parsed, temporal) for key in keys)
        window = Window.cat([Window.gather(frames, self._held.__getitem__) for frames in chosen])
        # A batch's one wait for the device.
        refined, alone = self._engine.refine(window).to(CPU), window.current[:, 0].to(CPU)
        for row, key in enumerate(keys):
            taken = self._waiting.popleft()
            as_graph = partial(
                to_graph, vocabulary=vocabulary, size=taken.size, video=self._video, frame=taken.frame, time=taken.time
            )
            graph = self._tracker.update(
                as_graph(refined[row]),
                key * self._sampler.interval if taken.time is None else taken.time,
                as_graph(alone[row]),
                Recheck(self._engine, taken),
                last=self._closed and not self._waiting,
            )
            graphs.append(graph.select(graph.distinct(self._threshold)) if self._threshold else graph)
        # The oldest reference needs the frame before it too.
        self._given, oldest = end, end - (temporal.past if temporal else 0) - 1
        self._held = {index: queries for index, queries in self._held.items() if index >= oldest}
        return graphs
