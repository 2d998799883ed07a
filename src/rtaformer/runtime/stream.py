"""The streaming core. One video's state lives here, so one model can serve many videos at once."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rtaformer.core.errors import InputError, PartlyRead
from rtaformer.core.frontend import Boxes, model_inputs
from rtaformer.core.graph import NO_ID, THRESHOLD, SceneGraph
from rtaformer.core.postprocess import Packed, to_graph, unpack
from rtaformer.core.preprocess import Arrays, batched, to_pixels
from rtaformer.core.smoothing import Smoothing
from rtaformer.core.user_boxes import from_supervision, to_detections
from rtaformer.core.window import SlidingWindow, Window, stacked
from rtaformer.io.detection_files import FrameBoxes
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
        smoothing = engine.config.smoothing
        self._smoothing = (
            Smoothing[tuple[Taken, Packed]](smoothing, engine.config.vocabulary.objects) if smoothing else None
        )
        self._waiting: deque[Taken] = deque()
        self._blank: list[Packed] = []
        self._pushed = self._taken = self._refined = self._graphs = 0
        self._closed = self._users_ids = False

    @property
    def delay(self) -> int:
        """How many sampled frames a graph trails its picture by."""
        return self._windows.delay + (self._smoothing.delay if self._smoothing else 0)

    def push(
        self, frame: NDArray[np.uint8 | np.uint16] | Image.Image, time: float | None = None, detections: Any = None
    ) -> list[SceneGraph]:
        """Offer an RGB frame, and get the graphs that are now ready.

        With `time`, in seconds, frames are sampled at the stream's rate. Without it, every one is taken.
        `detections` are supervision's, with class names. They take the place of the model's detector.
        """
        if self._closed:
            raise InputError("this stream is closed; open a new one for a new video")
        picture, config, boxes = as_picture(frame), self._engine.config, None
        if detections is not None:
            config.check_takes_boxes()
            boxes = to_detections(from_supervision(detections), full_size(picture), config.vocabulary)
        offered = Frame(self._pushed, None if time is None else float(time), lambda: picture)
        taken = self._offer(offered, lambda _: boxes)
        self._pushed += 1
        return self._add([taken] if taken else [])

    def close(self) -> list[SceneGraph]:
        """End the video, and get its last graphs."""
        self._closed = True
        graphs = self._refine(self._windows.close())
        if self._smoothing:
            graphs += [self._graph(refined, *frame) for refined, frame in self._smoothing.close()]
        self._neighbours = Neighbours()
        return graphs

    def sample(self, frames: Iterable[Frame], boxes: FrameBoxes | None = None) -> Iterator[Taken]:
        """Only the frames that are taken are converted."""
        if boxes is None:
            return filter(None, map(self._offer, frames))
        self._engine.config.check_takes_boxes()
        return self._sample_with(frames, boxes)

    def _sample_with(self, frames: Iterable[Frame], boxes: FrameBoxes) -> Iterator[Taken]:
        """A frame that the file lists is worth a wait of one interval. After that, one that it does not is empty."""
        count, listed_at, vocabulary = 0, 0.0, self._engine.config.vocabulary
        for frame in frames:
            if not count and frame.readable():
                boxes.check_units(full_size(frame.picture()))
            count = frame.index + 1
            if frame.time is not None and frame.index in boxes.frames:
                listed_at = frame.time
            elif frame.time is not None and round(frame.time - listed_at, 6) <= self._sampler.interval:
                continue
            if taken := self._offer(frame, partial(boxes.at, frame.index, vocabulary=vocabulary)):
                yield taken
        boxes.check_length(count)

    def _offer(self, frame: Frame, boxes: Callable[[tuple[int, int]], Boxes | None] = lambda _: None) -> Taken | None:
        """`boxes` is asked only if the frame is taken, with its size."""
        if not self._sampler.wants(frame):
            self._neighbours.skip(frame)
            return None
        picture = frame.picture()
        sides: Sequence[Side]
        if frame.time is None:
            time, sides = round(frame.index * self._sampler.interval, 6), ()
        else:
            time, sides = frame.time, self._neighbours.take(frame)
        return self.take(picture, frame.index, time, sides, boxes(full_size(picture)))

    def take(
        self,
        picture: Image.Image,
        frame: int,
        time: float | None,
        sides: Sequence[Side] = (),
        boxes: Boxes | None = None,
    ) -> Taken:
        """A frame that comes with `boxes` is never rechecked, as the frames beside it have none."""
        size = full_size(picture)
        inputs, given = model_inputs(picture, size, self._engine.config, self._engine.detect, boxes)
        pixels = (to_pixels(picture, self._engine.config) if given else inputs)["pixels"]
        return Taken(frame, time, size, inputs, sides if self._recheck and not boxes else (), given, pixels)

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
        for (_, is_blank), alike in groupby(frames, lambda taken: (taken.inputs["pixels"].shape, taken.is_blank)):
            inputs = [taken.inputs for taken in alike]
            if is_blank:
                self._blank = self._blank or [self._engine.parse(inputs[0])[0]]
            parsed.extend(self._blank * len(inputs) if is_blank else self._engine.parse(batched(inputs)))
        self._waiting += frames
        self._taken += len(frames)
        return self._refine(self._windows.push(parsed))

    def _refine(self, windows: Sequence[Window[Packed]]) -> list[SceneGraph]:
        if not windows:
            return []
        refined = self._engine.refine(*stacked(windows, np.stack))
        graphs = []
        for row, window in enumerate(windows):
            taken, outputs = self._waiting.popleft(), {name: value[row] for name, value in refined.items()}
            ready = [(outputs, (taken, window.current[0]))]
            if self._smoothing:
                ready = self._smoothing.push(self._time(taken, self._refined), taken.inputs, *ready[0])
            self._refined += 1
            graphs += [self._graph(outputs, *frame) for outputs, frame in ready]
        return graphs

    def _time(self, taken: Taken, number: int) -> float:
        return number * self._sampler.interval if taken.time is None else taken.time

    def _graph(self, refined: Arrays, taken: Taken, parsed: Packed) -> SceneGraph:
        """The next key frame's, with its ids and events."""
        config = self._engine.config
        graph, alone = (
            to_graph(outputs, config, taken.size, taken.given, video=self._video, frame=taken.frame, time=taken.time)
            for outputs in (refined, unpack(parsed, config))
        )
        time = self._time(taken, self._graphs)
        self._graphs += 1
        last = self._closed and self._graphs == self._taken
        graph = self._tracker.update(graph, time, alone, Recheck(self._engine, taken), last=last)
        if taken.given and taken.given.task.gives_boxes:  # A label's entities have their own ids, and no duplicates.
            return graph.select(graph.scores >= self._threshold) if self._threshold else graph
        self._users_ids |= bool((graph.entities.ids != NO_ID).any())
        if not self._users_ids:
            graph = self._identities.assign(graph, self._tracker.following)
        return graph.select(graph.distinct(self._threshold)) if self._threshold else graph
