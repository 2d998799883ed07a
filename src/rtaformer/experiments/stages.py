"""Where one key frame's time and arithmetic go."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from rtaformer.core.detections import detect
from rtaformer.core.frontend import Boxes, model_inputs
from rtaformer.core.graph import THRESHOLD
from rtaformer.core.postprocess import Packed, to_graph
from rtaformer.core.preprocess import Arrays, Given, pixels_at
from rtaformer.core.window import Window, stacked
from rtaformer.io.inputs import Input
from rtaformer.io.lines import format_line
from rtaformer.io.sampler import Sampler
from rtaformer.modeling.detector import WholeDetr
from rtaformer.modeling.engine import TorchEngine, parse_packed, refine_packed
from rtaformer.modeling.layers import Pretrained
from rtaformer.modeling.network import Network
from rtaformer.modeling.transformer import Encoder
from rtaformer.runtime.engines import Engine
from rtaformer.runtime.tracking.people import subjects_of
from rtaformer.runtime.tracking.scene import Scene
from rtaformer.runtime.tracking.tracker import Tracker

M = TypeVar("M", Network, WholeDetr)


def now(device: str) -> float:
    """Seconds, once the device has done all that it was given."""
    if device != "cpu":
        torch.accelerator.synchronize(torch.device(device))
    return time.perf_counter()


def timed(work: Callable[[], Any], device: str) -> float:
    start = now(device)
    work()
    return now(device) - start


class Stopwatch:
    def __init__(self, device: str) -> None:
        self.device = device
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = now(self.device)
        yield
        self.seconds[stage] += now(self.device) - start

    @contextmanager
    def inside(self, stages: Mapping[str, torch.nn.Module]) -> Iterator[None]:
        def mark(stage: str, sign: int) -> Callable[..., None]:
            return lambda *_: self.seconds.update({stage: self.seconds[stage] + sign * now(self.device)})

        hooks = [module.register_forward_pre_hook(mark(stage, -1)) for stage, module in stages.items()]
        hooks += [module.register_forward_hook(mark(stage, 1)) for stage, module in stages.items()]
        yield
        for hook in hooks:
            hook.remove()


def sampled_pictures(video: Input, interval: float, count: int) -> list[Image.Image]:
    sampler, pictures = Sampler(interval), []
    for frame in video.frames(needs_clock=False):
        if sampler.wants(frame):
            pictures.append(frame.picture())
        if len(pictures) == count:
            break
    return pictures


def inputs_of(engine: Engine, picture: Image.Image, boxes: Boxes | None = None) -> tuple[Arrays, Given | None]:
    return model_inputs(picture, picture.size, engine.config, engine.detect, boxes)


def refine_one(engine: Engine, frames: Sequence[int], parsed: Callable[[int], Packed]) -> Arrays:
    refined = engine.refine(*stacked([Window.gather(frames, parsed)], np.stack))
    return {name: value[0] for name, value in refined.items()}


def stage_times(engine: Engine, video: Input, count: int) -> dict[str, float]:
    """Milliseconds a key frame, one stage after another. Only PyTorch can be timed inside `parse`."""
    watch, config = Stopwatch(engine.device), engine.config
    with watch("decode"):
        pictures = sampled_pictures(video, config.interval, count)
    tracker, parts = Tracker(config.vocabulary, THRESHOLD, config.interval), {}
    if isinstance(engine, TorchEngine):
        (encoder,) = (module for module in engine.network.modules() if isinstance(module, Encoder))
        backbone = engine.network.backbone
        parts = {"backbone": backbone if config.detector else backbone.model, "encoder": encoder}
    with watch.inside(parts):
        for index, picture in enumerate(pictures):
            found = None
            if config.detector:
                with watch("detect"):
                    found = detect(picture, picture.size, config, engine.detect)
            with watch("resize"):
                inputs, given = inputs_of(engine, picture, found)
            with watch("parse"):
                queries = engine.parse(inputs)
            with watch("temporal"):
                refined = refine_one(engine, [0, 0, 0], queries.__getitem__)
            with watch("output"):
                graph = to_graph(refined, config, picture.size, given, video="", frame=index, time=0.0)
                cast = tracker.cast(
                    subjects_of(graph, THRESHOLD), picture.size, index * config.interval, Scene(picture)
                )
                graph = tracker.update(graph, cast)
                format_line(graph.select(graph.distinct(THRESHOLD)))
    if parts:
        watch.seconds["decoders"] = watch.seconds["parse"] - sum(watch.seconds[stage] for stage in parts)
    return {stage: 1000 * seconds / len(pictures) for stage, seconds in watch.seconds.items()}


def gflops(engine: Engine, picture: Image.Image) -> float:
    """Of convolutions and matrix products, for one key frame; a multiply-add counts as two."""
    config, inputs = engine.config, inputs_of(engine, picture)[0]
    network, detr = _with_zeros(Network(config)), _with_zeros(WholeDetr())
    # The counter does not see into the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        if config.detector:
            detr(torch.from_numpy(pixels_at(picture, math.prod(config.detector.size))["pixels"]))
        queries = parse_packed(network, **{name: torch.from_numpy(value) for name, value in inputs.items()})
        refine_packed(network, *stacked([Window.gather([0, 0, 0], queries.__getitem__)], torch.stack))
    return counter.get_total_flops() / 1e9


def _with_zeros(model: M) -> M:
    for part in (part for part in model.modules() if isinstance(part, Pretrained)):
        for tensor in part.to_empty(device="cpu").state_dict().values():
            tensor.zero_()
    return model.eval().requires_grad_(False)
