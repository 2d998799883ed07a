"""The library's front door."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rtaformer.core.config import ModelConfig
from rtaformer.core.errors import InputError, PartlyRead, isolated
from rtaformer.core.frontend import boxes_of
from rtaformer.core.graph import THRESHOLD, SceneGraph, by_video
from rtaformer.core.protocols import Task
from rtaformer.datasets.sources import check_sources, read_pictures
from rtaformer.io.detection_files import DetectionFile
from rtaformer.io.inputs import check_fps, find_inputs, named
from rtaformer.io.model_store import find_model
from rtaformer.runtime.engines import Engine
from rtaformer.runtime.loading import load_engine
from rtaformer.runtime.stream import Stream
from rtaformer.timeline import Timeline


class Predictor:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @classmethod
    def load(
        cls,
        model: str | Path = "starter",
        device: str | None = None,
        *,
        eager: bool = False,
        objects: Sequence[str] = (),
    ) -> "Predictor":
        """A bundled model, a model, run or export folder, or a Hugging Face id; by default on CUDA, or else the CPU.

        On the CPU a model is prepared for ONNX Runtime on first use, unless `eager` keeps it in PyTorch.
        `objects` are things to look for besides the model's own.
        """
        return cls(
            load_engine(find_model(model), device, eager, objects.split(",") if isinstance(objects, str) else objects)
        )

    @property
    def config(self) -> ModelConfig:
        return self.engine.config

    def interval(self, fps: float | None = None) -> float:
        """The seconds between sampled frames."""
        check_fps(fps)
        return 1 / fps if fps else self.config.interval

    def stream(
        self,
        video: str = "stream",
        *,
        fps: float | None = None,
        threshold: float = THRESHOLD,
        every_frame: bool = False,
    ) -> Stream:
        """The state of one live video. `fps` defaults to the model's rate; `threshold=0` keeps every query.

        With `every_frame`, the networks read each sampled frame, and none takes its result from an earlier one.
        """
        self.config.check_task(Task.SGDET)
        return self._stream(video, fps, threshold, every_frame)

    def _stream(self, video: str, fps: float | None, threshold: float, every_frame: bool) -> Stream:
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold must be from 0 to 1, not {threshold}")
        return Stream(self.engine, video, self.interval(fps), threshold, every_frame)

    def predict(
        self,
        path: str | Path,
        *,
        fps: float | None = None,
        threshold: float = THRESHOLD,
        folder_fps: float | None = None,
        detections: str | Path | None = None,
        every_frame: bool = False,
    ) -> Iterator[SceneGraph]:
        """A graph for each sampled frame of a video, a picture or a folder of frames; lazily, in bounded memory.

        `folder_fps` is the rate at which a folder's pictures were taken; without it, all are sampled.
        `detections` is a file of your own boxes, which take the place of the model's detector.
        A folder's videos come one after another, each under its own `graph.video`.
        A damaged input gives every frame that can be read, and then raises `PartlyRead`.
        """
        check_fps(folder_fps)
        runs, inputs, file = {}, find_inputs(Path(path)), DetectionFile(Path(detections)) if detections else None
        if file:
            file.check_serves(len(inputs))
        for name, one in named(inputs):
            stream = self.stream(name, fps=fps, threshold=threshold, every_frame=every_frame)
            boxes = file.of(one, self.config.vocabulary) if file else None
            runs[one.path] = stream.run(stream.sample(one.frames(folder_fps), boxes))
        return _in_turn(runs) if len(runs) > 1 else next(iter(runs.values()))

    def timeline(self, path: str | Path, **options: Any) -> Timeline:
        """Who did what with what in one video, picture or folder of frames. The options are `predict`'s."""
        return Timeline.of(self.predict(path, **options))

    def predict_labelled(
        self, labels: Iterable[SceneGraph], *, threshold: float = 0.0, task: str = Task.SGDET
    ) -> Iterator[SceneGraph]:
        """A graph for exactly these frames. As in the peers, a frame's references are the labelled ones.

        With the `task` sgcls the model is given the labels' boxes, and with predcls their classes too.
        """
        self.config.check_task(task)
        videos = by_video(labels)
        check_sources(label for video in videos.values() for label in video)
        for name, video in videos.items():
            stream = self._stream(name, None, threshold, every_frame=True)
            yield from stream.run(
                stream.take(picture, label.frame, label.time, boxes_of(label, self.config, Task(task)))
                for label, picture in read_pictures(video)
            )


def _in_turn(runs: dict[Path, Iterator[SceneGraph]]) -> Iterator[SceneGraph]:
    faults: list[Exception] = []
    for path in list(runs):
        with isolated(path, faults.append):
            yield from runs.pop(path)
    if faults:
        raise PartlyRead("\n".join(map(str, faults)))
