"""Runs labelled frames through the frozen part of a network, through a cache where a phase asks for one."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from rtaformer.core.crops import crop_people
from rtaformer.core.detections import Detections, detect
from rtaformer.core.graph import SceneGraph
from rtaformer.core.postprocess import to_graph
from rtaformer.core.preprocess import Arrays, Given, batched, to_pixels
from rtaformer.core.protocols import Task
from rtaformer.core.window import SlidingWindow, Window, stacked
from rtaformer.io.lines import format_line
from rtaformer.modeling.engine import TorchEngine
from rtaformer.modeling.network import Network
from rtaformer.modeling.tensors import Features, GivenPairs, Prediction, Queries, Refined
from rtaformer.training.cache import Pictures, TensorCache, digest
from rtaformer.training.corpus import Video
from rtaformer.training.views import View

ViewedFrame = tuple[SceneGraph, View]
Parse = Callable[[Video, int, View], Queries]
REFINED_AT_ONCE = 16


class Frames:
    def __init__(self, network: Network, folder: Path, cache_features: bool, bfloat16: bool = False) -> None:
        """`bfloat16` is how the network runs to fill a cache."""
        self.network, self.config, self.folder, self.pictures = network, network.config, folder, Pictures(folder)
        self._readers = ThreadPoolExecutor(os.cpu_count())
        self._reading: dict[ViewedFrame, Future[Arrays]] = {}
        engine = TorchEngine(network)
        self.detector, self.run, self.feature_cache, self.bfloat16 = engine.detect, engine.batch, None, bfloat16
        if cache_features:
            weights = (value for part in network.pretrained_parts().values() for value in part.state_dict().values())
            detector = (
                (self.config.detector, self.config.spatial.queries, self.config.vocabulary.objects)
                if self.config.detector
                else ()
            )
            source = self.config.spatial.plugin, self.config.spatial.options
            key = digest(self.config.backbone, self.config.picture, *detector, *source, bfloat16, weights=weights)
            self.feature_cache = TensorCache(folder / f"features-{key}", Features, self._encode_run, self._boxes)

    def prefetch(self, frames: Sequence[ViewedFrame]) -> None:
        """Start reading pictures that `features` will be asked for."""
        if not self.feature_cache:
            new = (frame for frame in frames if frame not in self._reading)
            self._reading |= {frame: self._readers.submit(self.inputs, *frame) for frame in new}

    def features(self, frames: Sequence[ViewedFrame]) -> Features:
        if self.feature_cache:
            return Features.pad([self.feature_cache.get([graph], 0, view) for graph, view in frames]).to(
                self.network.device
            )
        self.prefetch(frames)
        read = {frame: self._reading.pop(frame).result() for frame in set(frames)}
        inputs = [read[frame] for frame in frames]
        if len({one["pixels"].shape for one in inputs}) == 1:
            return self._encode(batched(inputs))
        # Padding pixels would change what a backbone sees, so pictures of mixed shapes go one by one.
        return Features.pad([self._encode(one)[0] for one in inputs])

    def decode(self, frames: Sequence[ViewedFrame], every_layer: bool = False) -> list[Queries]:
        given = None
        if self.config.task.gives_boxes:
            arrays = [self._given(view.label(label)) for label, view in frames]
            given = GivenPairs.from_arrays(batched(arrays)).to(self.network.device)
        return self.network.decode(self.features(frames), given, every_layer)

    @torch.no_grad()
    def parse(self, video: Video, frame: int, view: View) -> Queries:
        return self.decode([(video[frame], view)])[-1][0]

    def refine(self, windows: Sequence[Window[Queries]]) -> Refined:
        return self.network.refine(*(side.to(self.network.device) for side in stacked(windows, Queries.join)))

    def predict(self, video: Video, parse: Parse) -> Iterator[Refined]:
        """Each labelled frame's prediction, from the references that a stream would use."""
        windows = SlidingWindow[Queries](self.config.temporal).over(
            parse(video, at, View()) for at in range(len(video))
        )
        while batch := list(islice(windows, REFINED_AT_ONCE)):
            yield from map(self.refine(batch).__getitem__, range(len(batch)))

    def graph(self, prediction: Prediction, label: SceneGraph) -> SceneGraph:
        assert label.size
        given, frame = Given.of(label, self.config), {"video": label.video, "frame": label.frame, "time": label.time}
        return to_graph(prediction.arrays(), self.config, label.size, given, **frame)

    def query_cache(self) -> TensorCache[Queries]:
        """A cache of `parse`, good for as long as the spatial weights stay as they are now."""
        weights = (value for name, value in self.network.state_dict().items() if not name.startswith("temporal."))
        settings = self.config.model_dump(exclude={"temporal", "interval"})
        key = digest(
            settings, self.feature_cache and self.feature_cache.folder.name, self.bfloat16, self.run, weights=weights
        )
        return TensorCache(self.folder / f"queries-{key}", Queries, self._parse_run, self._told, self.run)

    def _boxes(self, label: SceneGraph, view: View) -> object:
        if view.given:
            return label.pair_boxes.tolist(), label.classes.tolist(), label.entity_ids.tolist()
        return np.unique(label.subject_boxes, axis=0).tolist() if self.config.detector else None

    def _told(self, label: SceneGraph, view: View) -> object:
        return format_line(label, labels=True) if self.config.task.gives_boxes else self._boxes(label, view)

    def inputs(self, graph: SceneGraph, view: View) -> Arrays:
        picture = view.picture(self.pictures.read(graph))
        if not self.config.detector:
            return to_pixels(picture, self.config)
        # A labelled person's unlisted things are not in use. Of other people, the labels say nothing.
        label = replace(view, idle=True).label(graph)
        if view.given:
            found = Detections.of(label, self.config, Task.PREDCLS)
        else:
            found = detect(picture, picture.size, self.config, self.detector)
            if len(graph):
                found = found._replace(people=label.entities.select(np.unique(label.ends[:, 0])))
        return crop_people(picture, picture.size, found, self.config)[0]

    def _given(self, label: SceneGraph) -> Arrays:
        given = Given.of(label, self.config)
        assert given and label.size
        return given.arrays(label.size, self.config)

    def _encode(self, inputs: Arrays) -> Features:
        tensors = {name: torch.from_numpy(value).to(self.network.device) for name, value in inputs.items()}
        pixels, aspect = tensors.pop("pixels"), tensors.pop("aspect")
        return self.network.encode(pixels, aspect, GivenPairs(**tensors) if tensors else None)

    def _encode_run(self, graphs: Sequence[SceneGraph], view: View) -> Features:
        with torch.autocast(self.network.device.type, enabled=False):
            inputs = batched([self.inputs(graph, view) for graph in graphs])
        with self._precision():
            return self._encode(inputs)

    @torch.no_grad()
    def _parse_run(self, graphs: Sequence[SceneGraph], view: View) -> Queries:
        with self._precision():
            return self.decode([(graph, view) for graph in graphs])[-1]

    def _precision(self) -> torch.autocast:
        """What is cached has one precision, whatever that of the step that asked."""
        return torch.autocast(self.network.device.type, torch.bfloat16, enabled=self.bfloat16)
