"""The streaming core. One video's state lives here, so one network can serve many videos at once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from rtaformer.errors import InputError, PartlyRead
from rtaformer.graph import THRESHOLD, SceneGraph
from rtaformer.inference.sampler import Sampler
from rtaformer.inference.tracker import Tracker
from rtaformer.model.network import Network
from rtaformer.model.pictures import to_graph, to_pixels
from rtaformer.model.tensors import Queries
from rtaformer.model.window import Window, outermost
from rtaformer.video import Frame


@dataclass(frozen=True)
class _Parsed:
    frame: int
    time: float | None
    size: tuple[int, int]
    queries: Queries


class Stream:
    """Parses each sampled frame once, and gives its graph as soon as its last reference has arrived."""

    def __init__(self, network: Network, video: str, interval: float, threshold: float) -> None:
        self._network, self._video, self._threshold = network, video, threshold
        self._sampler = Sampler(interval)
        self._tracker = Tracker(threshold or THRESHOLD)
        self._temporal = network.config.temporal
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
        picture = _as_picture(frame)
        graphs = self.offer(Frame(self._pushed, time, lambda: picture))
        self._pushed += 1
        return graphs

    def offer(self, frame: Frame) -> list[SceneGraph]:
        """`push` for a frame that is converted only if it is sampled."""
        self._check_open()
        if frame.time is not None and not self._sampler.takes(frame.time):
            return []
        time = round(self._parsed * self._sampler.interval, 6) if frame.time is None else frame.time
        return self.add(frame.picture(), frame.index, time)

    def run(self, frames: Iterable[Frame]) -> Iterator[SceneGraph]:
        """Offer a whole video and close. One that is damaged gives its last graphs before it raises."""
        try:
            for frame in frames:
                yield from self.offer(frame)
        except PartlyRead:
            yield from self.close()
            raise
        yield from self.close()

    @torch.inference_mode()
    def add(self, picture: Image.Image, frame: int, time: float | None) -> list[SceneGraph]:
        """Take this frame, whatever its time."""
        self._check_open()
        inputs = (tensor.to(self._network.device) for tensor in to_pixels(picture, self._network.config))
        self._held[self._parsed] = _Parsed(frame, time, picture.size, self._network.parse(*inputs)[0])
        self._parsed += 1
        return self._give(self._parsed - self.delay)

    @torch.inference_mode()
    def close(self) -> list[SceneGraph]:
        """End the video, and get its last graphs."""
        self._closed = True
        graphs = self._give(self._parsed)
        self._held.clear()
        return graphs

    def _check_open(self) -> None:
        if self._closed:
            raise InputError("this stream is closed; open a new one for a new video")

    def _give(self, end: int) -> list[SceneGraph]:
        graphs = [self._graph(key) for key in range(self._given, end)]
        self._given += len(graphs)
        # The oldest reference needs the frame before it too.
        oldest = self._given - (self._temporal.past if self._temporal else 0) - 1
        self._held = {index: parsed for index, parsed in self._held.items() if index >= oldest}
        return graphs

    def _graph(self, key: int) -> SceneGraph:
        frames = outermost(key, self._parsed, self._temporal) if self._temporal else [key]
        window, held = Window.gather(frames, lambda index: self._held[index].queries, self._time), self._held[key]
        refined, vocabulary = self._network.refine(window)[0], self._network.config.vocabulary
        graph = to_graph(refined, vocabulary, held.size, video=self._video, frame=held.frame, time=held.time)
        graph = self._tracker.update(graph, self._time(key))
        return graph.select(graph.distinct(self._threshold)) if self._threshold else graph

    def _time(self, index: int) -> float:
        time = self._held[index].time
        return index * self._sampler.interval if time is None else time


def _as_picture(frame: Any) -> Image.Image:
    if isinstance(frame, Image.Image):
        return frame.convert("RGB")
    pixels = np.asarray(frame)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise InputError(f"a frame is RGB bytes of shape (height, width, 3), not {pixels.dtype} {pixels.shape}")
    return Image.fromarray(pixels)
