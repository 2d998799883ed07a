"""Runs labelled frames through the frozen part of a network, through a cache where a phase asks for one."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from rtaformer.graph import SceneGraph
from rtaformer.model.network import Network
from rtaformer.model.pictures import to_pixels
from rtaformer.model.tensors import Features, Queries, Refined
from rtaformer.model.window import Window, outermost
from rtaformer.training.cache import Pictures, TensorCache, digest
from rtaformer.training.corpus import Clip, Video
from rtaformer.training.views import View

Shot = tuple[SceneGraph, View]
Parse = Callable[[SceneGraph, View], Queries]


class Frames:
    def __init__(self, network: Network, folder: Path, cache_features: bool) -> None:
        self.network, self.folder, self.pictures = network, folder, Pictures(folder)
        self._readers = ThreadPoolExecutor(os.cpu_count())
        self._reading: dict[Shot, Future[tuple[Tensor, Tensor]]] = {}
        self.feature_cache = None
        if cache_features:
            weights = (value for module in network.borrowed() for value in module.state_dict().values())
            key = digest(network.config.backbone, network.config.picture, weights=weights)
            self.feature_cache = TensorCache(folder / f"features-{key}", Features, self._encode_one)

    def prefetch(self, shots: Sequence[Shot]) -> None:
        """Start reading pictures that `features` will be asked for."""
        if not self.feature_cache:
            self._reading |= {
                shot: self._readers.submit(self._pixels, shot) for shot in shots if shot not in self._reading
            }

    def features(self, shots: Sequence[Shot]) -> Features:
        if self.feature_cache:
            return Features.pad([self.feature_cache.get(*shot) for shot in shots]).to(self.network.device)
        self.prefetch(shots)
        read = {shot: self._reading.pop(shot).result() for shot in set(shots)}
        inputs = [read[shot] for shot in shots]
        if len({pixels.shape for pixels, _ in inputs}) == 1:
            return self._encode(*map(torch.cat, zip(*inputs, strict=True)))
        # Padding pixels would change what a backbone sees, so pictures of mixed shapes go one by one.
        return Features.pad([self._encode(*one)[0] for one in inputs])

    @torch.no_grad()
    def parse(self, graph: SceneGraph, view: View) -> Queries:
        return self.network.read(self.features([(graph, view)]))[-1][0]

    def window(self, clip: Clip, parse: Parse) -> Window:
        return Window.gather(clip.frames, lambda frame: parse(clip.video[frame], clip.view)).to(self.network.device)

    def refine(self, video: Video, parse: Parse) -> Iterator[Refined]:
        """Each labelled frame's prediction, from the references that inference would use."""
        config = self.network.config.temporal
        recent = lru_cache(2 * (config.past + config.future + 2) if config else 2)(parse)
        for key in range(len(video)):
            frames = outermost(key, len(video), config)
            yield self.network.refine(self.window(Clip(video, frames, View()), recent))[0]

    def query_cache(self) -> TensorCache[Queries]:
        """A cache of `parse`, good for as long as the spatial weights stay as they are now."""
        config = self.network.config
        weights = (value for name, value in self.network.state_dict().items() if not name.startswith("temporal."))
        settings = config.backbone, config.picture, config.spatial, config.prior, config.vocabulary
        key = digest(*settings, self.feature_cache is None, weights=weights)
        return TensorCache(self.folder / f"queries-{key}", Queries, self._parse_exactly)

    def _pixels(self, shot: Shot) -> tuple[Tensor, Tensor]:
        graph, view = shot
        return to_pixels(view.picture(self.pictures.read(graph)), self.network.config)

    def _encode(self, pixels: Tensor, aspect: Tensor) -> Features:
        return self.network.encode(pixels.to(self.network.device), aspect.to(self.network.device))

    # What is cached is made a frame at a time in full precision, so it never depends on the batch that asked.
    def _encode_one(self, graph: SceneGraph, view: View) -> Features:
        with torch.autocast(self.network.device.type, enabled=False):
            return self._encode(*self._pixels((graph, view)))[0]

    def _parse_exactly(self, graph: SceneGraph, view: View) -> Queries:
        with torch.autocast(self.network.device.type, enabled=False):
            return self.parse(graph, view)
