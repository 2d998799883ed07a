"""The streaming core. One video's state lives here, so one model can serve many videos at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rtaformer.core.errors import InputError, PartlyRead
from rtaformer.core.events import Event
from rtaformer.core.frontend import Boxes, model_inputs
from rtaformer.core.graph import NO_ID, SceneGraph
from rtaformer.core.postprocess import Packed, to_graph
from rtaformer.core.preprocess import Arrays, batched
from rtaformer.core.smoothing import Smoothing
from rtaformer.core.user_boxes import from_supervision, to_detections
from rtaformer.core.window import SlidingWindow, Window, stacked
from rtaformer.io.detection_files import FrameBoxes
from rtaformer.io.frame import Frame, full_size
from rtaformer.io.pictures import as_picture
from rtaformer.io.sampler import Sampler
from rtaformer.runtime.engines import Engine
from rtaformer.runtime.pace import Pace, Taken
from rtaformer.runtime.tracking.people import subjects_of
from rtaformer.runtime.tracking.scene import Scene
from rtaformer.runtime.tracking.tracker import Cast, Tracker

AHEAD = 8
"""How many sampled frames of a file are decoded and detected ahead of the one that is being parsed."""


class Stream:
    """Parses each sampled frame once, and gives its graph as soon as its last reference has arrived."""

    def __init__(
        self, engine: Engine, video: str, interval: float, threshold: float, every_frame: bool = False
    ) -> None:
        config = engine.config
        self._pace = Pace(config.pace) if config.pace and not every_frame else None
        self._engine, self._video, self._threshold = engine, video, threshold
        self._sampler, self._tracker = Sampler(interval), Tracker(config.vocabulary, threshold, interval)
        self._windows = SlidingWindow[Packed](config.temporal)
        self._smoothing = config.smoothing and Smoothing[tuple[Taken, Cast]](
            config.smoothing, config.vocabulary.objects
        )
        self._waiting: deque[Taken] = deque()
        self._blank: list[Packed] = []
        self._last_read: list[Packed] = []
        self._pushed = self._refined = 0
        self._closed = False
        self.last_events: tuple[Event, ...] = ()
        """The events that closing settled, if it had no graph left to carry them: with a `delay` of 0."""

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
        return self.add([taken] if taken else [])

    def close(self) -> list[SceneGraph]:
        """End the video, and get its last graphs. The last one ends every interval that is open."""
        self._closed = True
        return self.flush()

    def flush(self, ready: Sequence[SceneGraph] = ()) -> list[SceneGraph]:
        """As `close`, for a break in a video that may go on. `ready` graphs, which nobody has had yet, come first."""
        graphs = [*ready, *self._refine(self._windows.close())]
        self._windows = SlidingWindow(self._engine.config.temporal)
        if self._pace:
            self._pace.forget()
        if self._smoothing:
            graphs += [self._graph(outputs, *frame) for outputs, frame in self._smoothing.close()]
        events, intervals = self._tracker.close()
        self.last_events = () if graphs else events
        if graphs:
            last = graphs.pop()
            graphs.append(replace(last, events=last.events + events, intervals=last.intervals + intervals))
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
            return None
        if self._pace and frame.time is None:  # Nothing says that the last frame was a moment ago.
            self._pace.forget()
        picture = frame.picture()
        time = round(frame.index * self._sampler.interval, 6) if frame.time is None else frame.time
        return self.take(picture, frame.index, time, boxes(full_size(picture)))

    def take(self, picture: Image.Image, frame: int, time: float | None, boxes: Boxes | None = None) -> Taken:
        size, scene, pace = full_size(picture), Scene(picture), self._pace
        if pace and time is not None and not boxes and (carried := pace.carry(frame, time, size, scene)):
            return carried
        inputs, given = model_inputs(picture, size, self._engine.config, self._engine.detect, boxes)
        taken = Taken(frame, time, size, inputs, given, scene)
        if pace:
            pace.forget() if boxes or time is None else pace.read(taken)
        return taken

    def run(self, frames: Iterator[Taken]) -> Iterator[SceneGraph]:
        """A whole video, read while its earlier frames are parsed. A damaged one raises after its last graph."""

        def read() -> tuple[list[Taken], PartlyRead | None]:
            batch: list[Taken] = []
            try:
                while len(batch) < self._engine.batch and (taken := next(frames, None)):
                    batch.append(taken)
            except PartlyRead as fault:
                return batch, fault
            return batch, None

        graphs: list[SceneGraph] = []
        reader = ThreadPoolExecutor(1)
        try:
            batch, fault = read()
            following = deque(reader.submit(read) for _ in range(AHEAD // self._engine.batch))
            while batch and not fault:
                following.append(reader.submit(read))
                graphs += self.add(batch)
                yield from graphs[:-1]  # The video's last graph is to carry its closing events.
                graphs, (batch, fault) = graphs[-1:], following.popleft().result()
        finally:
            reader.shutdown(cancel_futures=True)
        self._closed = True
        yield from self.flush(graphs + self.add(batch))
        if fault:
            raise fault

    def add(self, frames: Sequence[Taken]) -> list[SceneGraph]:
        """Parse frames that have been taken, and get the graphs that are now ready."""
        parsed, read = list[Packed](), self._parse([taken for taken in frames if not taken.is_carried])
        for taken in frames:
            if not taken.is_carried:
                self._last_read = [next(read)]
            parsed.append(taken.moved(*self._last_read))
        self._waiting += frames
        return self._refine(self._windows.push(parsed))

    def _parse(self, frames: Sequence[Taken]) -> Iterator[Packed]:
        for (_, is_blank), alike in groupby(frames, lambda taken: (taken.inputs["pixels"].shape, taken.is_blank)):
            inputs = [taken.inputs for taken in alike]
            if is_blank:
                self._blank = self._blank or [self._engine.parse(inputs[0])[0]]
            yield from self._blank * len(inputs) if is_blank else self._engine.parse(batched(inputs))

    def _refine(self, windows: Sequence[Window[Packed]]) -> list[SceneGraph]:
        if not windows:
            return []
        refined = self._engine.refine(*stacked(windows, np.stack))
        graphs = []
        for row in range(len(windows)):
            taken, outputs = self._waiting.popleft(), {name: value[row] for name, value in refined.items()}
            cast = self._cast(outputs, taken)
            ready = [(outputs, (taken, cast))]
            if self._smoothing:
                people = [person.id for person in cast.people]
                ready = self._smoothing.push(cast.time, people, taken.inputs["hints"].shape[2], *ready[0])
            graphs += [self._graph(outputs, *frame) for outputs, frame in ready]
        return graphs

    def _cast(self, outputs: Arrays, taken: Taken) -> Cast:
        time = self._refined * self._sampler.interval if taken.time is None else taken.time
        self._refined += 1
        if taken.given and taken.given.people is not None:
            people = taken.given.people
        else:
            people = subjects_of(self._read(outputs, taken), self._tracker.threshold / 2)
        has_ids = bool(taken.given and (taken.given.entities.ids != NO_ID).any())
        return self._tracker.cast(people, taken.size, time, taken.scene, has_ids)

    def _read(self, outputs: Arrays, taken: Taken) -> SceneGraph:
        frame = {"video": self._video, "frame": taken.frame, "time": taken.time}
        return to_graph(outputs, self._engine.config, taken.size, taken.given, **frame)

    def _graph(self, outputs: Arrays, taken: Taken, cast: Cast) -> SceneGraph:
        """The next key frame's, with its ids and events."""
        graph = self._read(outputs, taken)
        followed = self._tracker.update(graph, cast)
        if taken.given and taken.given.task.gives_boxes:  # A label's entities have their own ids, and no duplicates.
            graph = replace(graph, ids=followed.ids, events=followed.events, intervals=followed.intervals)
            return graph.select(graph.scores >= self._threshold) if self._threshold else graph
        if not self._threshold:
            return followed
        assert followed.ids is not None
        best = np.argsort(-graph.scores, kind="stable")
        return followed.select(best[((graph.scores >= self._threshold) & (followed.ids != NO_ID))[best]])
