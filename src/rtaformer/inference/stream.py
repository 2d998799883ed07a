"""The streaming core. One video's state lives here, so one model can serve many videos at once."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from rtaformer.errors import InputError, PartlyRead
from rtaformer.graph import THRESHOLD, SceneGraph
from rtaformer.inference.engines import Engine
from rtaformer.inference.sampler import Sampler
from rtaformer.inference.tracker import Tracker
from rtaformer.model.pictures import to_graph, to_pixels
from rtaformer.model.tensors import Queries
from rtaformer.model.window import Window, outermost
from rtaformer.video import Frame


class Taken(NamedTuple):
    """A frame that is to be parsed."""

    frame: int
    time: float | None
    size: tuple[int, int]
    pixels: Tensor
    aspect: Tensor


class _Parsed(NamedTuple):
    frame: int
    time: float | None
    size: tuple[int, int]
    queries: Queries


class Stream:
    """Parses each sampled frame once, and gives its graph as soon as its last reference has arrived."""

    def __init__(self, engine: Engine, video: str, interval: float, threshold: float) -> None:
        self._engine, self._video, self._threshold = engine, video, threshold
        self._sampler, self._tracker = Sampler(interval), Tracker(threshold or THRESHOLD)
        self._temporal = engine.config.temporal
        self._held: dict[int, _Parsed] = {}
        self._pushed = self._parsed = self._given = 0
        self._closed = False

    @property
    def delay(self) -> int:
        """How many sampled frames a graph trails its picture by."""
        return self._temporal.future if self._temporal else 0

    def push(self, frame: NDArray[np.uint8] | Image.Image, time: float | None = None) -> list[SceneGraph]:
        """Offer an RGB frame, and get the graphs that are now ready.

        With `time`, in seconds, frames are sampled at the stream's rate. Without it, every one is taken.
        """
        if self._closed:
            raise InputError("this stream is closed; open a new one for a new video")
        picture = _as_picture(frame)
        taken = list(self.sample([Frame(self._pushed, None if time is None else float(time), lambda: picture)]))
        self._pushed += 1
        return self._add(taken)

    def close(self) -> list[SceneGraph]:
        """End the video, and get its last graphs."""
        self._closed = True
        graphs = self._give(self._parsed)
        self._held.clear()
        return graphs

    def sample(self, frames: Iterable[Frame]) -> Iterator[Taken]:
        """Only the frames that are taken are converted."""
        for frame in frames:
            if frame.time is None:
                yield self.take(frame.picture(), frame.index, round(frame.index * self._sampler.interval, 6))
            elif self._sampler.takes(frame.time):
                yield self.take(frame.picture(), frame.index, frame.time)

    def take(self, picture: Image.Image, frame: int, time: float | None) -> Taken:
        return Taken(frame, time, picture.size, *to_pixels(picture, self._engine.config))

    def run(self, frames: Iterator[Taken]) -> Iterator[SceneGraph]:
        """A whole video, each batch being read while the last is parsed. A damaged one raises after its last graph."""

        def read() -> tuple[list[Taken], PartlyRead | None]:
            batch: list[Taken] = []
            try:
                while len(batch) < self._engine.batch and (taken := next(frames, None)):
                    batch.append(taken)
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
            for row, taken in enumerate(batch):
                self._held[self._parsed] = _Parsed(taken.frame, taken.time, taken.size, queries[row])
                self._parsed += 1
        return self._give(self._parsed - self.delay)

    def _give(self, end: int) -> list[SceneGraph]:
        keys, temporal, graphs = range(self._given, end), self._temporal, []
        if not keys:
            return []
        chosen = (outermost(key, self._parsed, temporal) for key in keys)
        windows = [Window.gather(frames, lambda index: self._held[index].queries) for frames in chosen]
        refined = self._engine.refine(Window.cat(windows)).to(torch.device("cpu"))  # a batch's one wait for the device
        for row, key in enumerate(keys):
            frame, time, size, _ = self._held[key]
            graph = to_graph(
                refined[row], self._engine.config.vocabulary, size, video=self._video, frame=frame, time=time
            )
            graph = self._tracker.update(graph, key * self._sampler.interval if time is None else time)
            graphs.append(graph.select(graph.distinct(self._threshold)) if self._threshold else graph)
        # The oldest reference needs the frame before it too.
        self._given, oldest = end, end - (temporal.past if temporal else 0) - 1
        self._held = {index: parsed for index, parsed in self._held.items() if index >= oldest}
        return graphs


def _as_picture(frame: Any) -> Image.Image:
    if isinstance(frame, Image.Image):
        return frame.convert("RGB")
    pixels = np.asarray(frame)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise InputError(f"a frame is RGB bytes of shape (height, width, 3), not {pixels.dtype} {pixels.shape}")
    return Image.fromarray(pixels)
