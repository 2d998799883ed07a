"""`benchmark`: a model's speed, beside two baselines that are timed in the same run."""

import platform
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import torch
from PIL import Image

from rtaformer.core.postprocess import to_graph
from rtaformer.core.window import outermost
from rtaformer.datasets.simulator.clips import Clip
from rtaformer.experiments.stages import gflops, inputs_of, now, refine_one, sampled_pictures, stage_times, timed
from rtaformer.io.inputs import find_inputs
from rtaformer.io.model_store import BUNDLED, find_model, is_export
from rtaformer.io.recipes import PRESETS, load_recipe
from rtaformer.io.video_writer import video_writer
from rtaformer.modeling.checkpoint import load_model, save_model
from rtaformer.modeling.devices import choose_device
from rtaformer.modeling.engine import TorchEngine
from rtaformer.modeling.layers import learned
from rtaformer.modeling.network import Network
from rtaformer.runtime.engines import Engine
from rtaformer.runtime.predictor import Predictor
from rtaformer.runtime.results import Options, plan, predict_to_files
from rtaformer.viz.tables import Table, figure

SIZE, FPS, LIVE_FRAMES = (640, 480), 10, 16
RESNET_INPUT = (3, 3, 562, 999)
STAGES = ("decode", "detect", "resize", "parse", "backbone", "encoder", "decoders", "temporal", "output")


def benchmark(
    model: str, video: Path | None, frames: int, device_name: str | None, eager: bool, compile: bool
) -> dict[str, Any]:
    device = choose_device(device_name)
    with TemporaryDirectory() as scratch:
        folder = (
            _untrained(model, Path(scratch, "model"))
            if model in PRESETS and model not in BUNDLED
            else find_model(model)
        )
        predictor = (
            Predictor(TorchEngine(load_model(folder).to(device), compile=True))
            if compile
            else Predictor.load(folder, device_name, eager=eager)
        )
        engine, config = predictor.engine, predictor.config
        clips = find_inputs(video or simulated_clip(Path(scratch, "clip.mp4"), frames * config.interval))
        pictures = sampled_pictures(clips[0], config.interval, LIVE_FRAMES)

        results: dict[str, Any] = {
            "model": model,
            "engine": engine.name,
            "hardware": _hardware(device),
            "size": pictures[0].size,
        }
        results |= _live(predictor, pictures)

        def whole() -> int:
            return sum(
                predict_to_files(predictor, plan(clip, Path(scratch, "out")), Options()).frames for clip in clips
            )

        if device.type != "cpu":
            whole()  # Kernels are chosen for each shape of batch on first use.
        with _peak_memory() as peak:
            start, count = now(engine.device), whole()
            results["key_frames_per_second"] = count / (now(engine.device) - start)
        results["peak_memory_mb"] = peak[0] / 2**20
        if device.type == "cuda":
            results["peak_gpu_memory_mb"] = torch.cuda.max_memory_allocated(device) / 2**20

        results["stages_ms"] = {engine.name: stage_times(engine, clips[0], 8)}
        if not isinstance(engine, TorchEngine) and not is_export(folder):
            as_trained = TorchEngine(load_model(folder))
            as_trained.parse(inputs_of(as_trained, pictures[0])[0])
            results["stages_ms"][as_trained.name] = stage_times(as_trained, clips[0], 4)
    return results | {"gflops": gflops(engine, pictures[0]), "resnet_key_frames_per_second": _resnet_baseline(device)}


def _untrained(preset: str, folder: Path) -> Path:
    torch.manual_seed(0)
    network = Network(load_recipe(preset).model)
    with torch.no_grad():
        for parameter in learned(network).values():
            parameter.add_(
                0.01 * torch.randn_like(parameter)
            )  # No part may stay at zero, or outputs would agree for free.
    save_model(network, folder, "")
    return folder


def simulated_clip(path: Path, seconds: float) -> Path:
    clip = Clip(0, 0, int(seconds) + 1)
    with video_writer(path) as write:
        for frame in range(round(seconds * FPS)):
            write(frame / FPS, clip.picture(frame / FPS).resize(SIZE))
    return path


def _live(predictor: Predictor, pictures: Sequence[Image.Image]) -> dict[str, Any]:
    """One frame at a time, each of them read, against the same engine parsing its window afresh for each key frame."""
    engine, temporal = predictor.engine, predictor.config.temporal
    warm = predictor.stream()
    warm.push(pictures[0])
    warm.close()

    stream, graphs, seconds = predictor.stream(threshold=0, every_frame=True), [], []
    for picture in pictures:
        start = now(engine.device)
        graphs += stream.push(picture)
        seconds.append(now(engine.device) - start)
    graphs += stream.close()
    steady = seconds[stream.delay :] or seconds

    keys, windows, threes, difference = range(len(pictures))[len(pictures) // 2 - 2 :][:4], [], [], 0.0
    for key in keys:
        frames = outermost(key, len(pictures), temporal)
        start = now(engine.device)
        predicates = _recompute(engine, pictures, frames)
        windows.append(now(engine.device) - start)
        difference = max(difference, float(np.abs(predicates - graphs[key].predicates).max(initial=0)))
        threes.append(timed(partial(_three_frames, engine, pictures, frames), engine.device))
    return {
        "latency_ms": {"median": 1000 * float(np.median(steady)), "p95": 1000 * float(np.percentile(steady, 95))},
        "streaming_key_frames_per_second": 1 / float(np.median(steady)),
        "recomputing_key_frames_per_second": 1 / float(np.median(windows)),
        "recomputing_difference": None if engine.config.smoothing else difference,  # Only the stream smooths.
        "three_frames_key_frames_per_second": 1 / float(np.median(threes)),
    }


def _recompute(engine: Engine, pictures: Sequence[Image.Image], frames: list[int]) -> Any:
    inputs = {index: inputs_of(engine, pictures[index]) for index in {*frames, *(max(one - 1, 0) for one in frames)}}
    refined = refine_one(engine, frames, lambda index: engine.parse(inputs[index][0])[0])
    return to_graph(refined, engine.config, (1, 1), inputs[frames[0]][1], video="", frame=0, time=None).predicates


def _three_frames(engine: Engine, pictures: Sequence[Image.Image], frames: list[int]) -> None:
    """OED's amount of work: the key frame and its references, and not the frames before them that TADI needs."""
    parsed = [engine.parse(inputs_of(engine, pictures[index])[0])[0] for index in frames]
    refine_one(engine, [0, 1, 2], parsed.__getitem__)


@torch.inference_mode()
def _resnet_baseline(device: torch.device) -> float:
    """A plain ResNet-50 on three frames at OED's size, which is 83% of OED's work for one key frame."""
    from transformers import ResNetConfig, ResNetModel

    run = partial(ResNetModel(ResNetConfig()).eval().to(device), torch.randn(RESNET_INPUT, device=device))
    return 1 / float(np.median([timed(run, str(device)) for _ in range(4)][1:]))


@contextmanager
def _peak_memory() -> Iterator[list[int]]:
    """Resident bytes, sampled. The process's own high-water mark would count a first run's preparation."""
    peak, done, process = [0], threading.Event(), psutil.Process()

    def watch() -> None:
        while not done.wait(0.02):
            peak[0] = max(peak[0], process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    described = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = found[1] if (found := re.search(r"model name\s*: (.+)", described)) else platform.machine()
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"


def benchmark_tables(results: dict[str, Any]) -> list[Table]:
    whole, live = results["key_frames_per_second"], results["streaming_key_frames_per_second"]
    resnet, window, three = (
        results[f"{name}_key_frames_per_second"] for name in ("resnet", "recomputing", "three_frames")
    )
    rows = [
        ["predict, whole", figure(whole, 2), f"{whole / resnet:.1f} × the ResNet-50 baseline"],
        [
            "streaming, every frame read",
            figure(live, 2),
            f"{live / window:.1f} × recomputing; {live / three:.1f} × three frames",
        ],
        [
            "baseline: recomputing the window",
            figure(window, 2),
            "not smoothed" if (gap := results["recomputing_difference"]) is None else f"outputs differ by {gap:.1g}",
        ],
        ["baseline: three frames only, as OED", figure(three, 2), ""],
        ["baseline: ResNet-50, 3 × 562 × 999", figure(resnet, 2), ""],
    ]
    latency, stages = results["latency_ms"], results["stages_ms"]
    note = (
        f"Latency {latency['median']:.0f} ms median and {latency['p95']:.0f} ms at the 95th percentile. "
        f"Peak memory {results['peak_memory_mb']:.0f} MB. {results['gflops']:.1f} GFLOPs a key frame."
    )
    by_stage = [[stage, *(figure(times.get(stage)) for times in stages.values())] for stage in STAGES]
    return [
        Table(
            f"{results['model']} on {results['hardware']} ({results['engine']})",
            ["", "Key frames a second", ""],
            rows,
            note,
        ),
        Table(
            "Milliseconds a frame that is read",
            ["Stage", *stages],
            by_stage,
            "parse is the backbone, the encoder and the decoders together.",
        ),
    ]
