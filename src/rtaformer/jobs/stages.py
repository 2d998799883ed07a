"""Where one key frame's time and arithmetic go."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from PIL import Image
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from rtaformer.config import ModelConfig
from rtaformer.data.lines import format_line
from rtaformer.graph import THRESHOLD
from rtaformer.inference.engines import Engine, TorchEngine
from rtaformer.inference.sampler import Sampler
from rtaformer.inference.tracker import Tracker
from rtaformer.media.inputs import Input
from rtaformer.model.network import Network
from rtaformer.model.pictures import to_graph, to_pixels
from rtaformer.model.window import Window


def now(device: torch.device) -> float:
    """Seconds, once the device has done all that it was given."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


def timed(work: Callable[[], Any], device: torch.device) -> float:
    start = now(device)
    work()
    return now(device) - start


class Stopwatch:
    def __init__(self, device: torch.device) -> None:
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


def stage_times(engine: Engine, video: Input, count: int) -> dict[str, float]:
    """Milliseconds a key frame, one stage after another. Only PyTorch can be timed inside `parse`."""
    watch, config, tracker = Stopwatch(engine.device), engine.config, Tracker(THRESHOLD)
    with watch("decode"):
        pictures = sampled_pictures(video, config.interval, count)
    parts = (
        {"backbone": engine.network.backbone, "encoder": engine.network.encoder}
        if isinstance(engine, TorchEngine)
        else {}
    )
    with watch.inside(parts):
        for index, picture in enumerate(pictures):
            with watch("resize"):
                inputs = to_pixels(picture, config)
            with watch("parse"):
                queries = engine.parse(*inputs)
            with watch("temporal"):
                refined = engine.refine(Window.gather([0, 0, 0], queries.__getitem__))
            with watch("output"):
                graph = to_graph(refined[0], config.vocabulary, picture.size, video="", frame=index, time=0.0)
                graph = tracker.update(graph, index, graph)
                format_line(graph.select(graph.distinct(THRESHOLD)))
    if parts:
        watch.seconds["decoders"] = watch.seconds["parse"] - sum(watch.seconds[stage] for stage in parts)
    return {stage: 1000 * seconds / len(pictures) for stage, seconds in watch.seconds.items()}


def gflops(config: ModelConfig, pictures: Sequence[Image.Image]) -> float:
    """Of convolutions and matrix products, for one key frame; a multiply-add counts as two."""
    network = Network(config).eval().requires_grad_(False)
    network.backbone.to_empty(device="cpu")
    for tensor in network.backbone.state_dict().values():
        tensor.zero_()
    # The counter does not see into the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        queries = network.parse(*to_pixels(pictures[0], config))
        network.refine(Window.gather([0, 0, 0], queries.__getitem__))
    return counter.get_total_flops() / 1e9
