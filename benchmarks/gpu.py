"""Checks a GPU against the CPU, and times predicting and training on it: python benchmarks/gpu.py [MODEL ...]

It downloads nothing. Frozen parts get random weights, which take as long as real ones, and the clips are simulated.
"""

import argparse
import copy
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from rtaformer import Predictor
from rtaformer.core.coco import COCO_PERSON
from rtaformer.core.config import Recipe
from rtaformer.core.postprocess import softmax
from rtaformer.core.preprocess import Arrays, batched
from rtaformer.core.window import Window, stacked
from rtaformer.datasets.simulator.clips import simulate
from rtaformer.experiments.benchmark import simulated_clip
from rtaformer.experiments.stages import inputs_of, sampled_pictures, timed
from rtaformer.io.distributed import Distributed
from rtaformer.io.inputs import Input
from rtaformer.io.model_store import BUNDLED, read_config
from rtaformer.io.recipes import load_recipe
from rtaformer.modeling.checkpoint import load_trained_parts
from rtaformer.modeling.detector import WholeDetr
from rtaformer.modeling.devices import choose_device, uses_bfloat16
from rtaformer.modeling.engine import TorchEngine
from rtaformer.modeling.layers import Pretrained, learned
from rtaformer.modeling.network import Network
from rtaformer.runtime.results import Options, plan, predict_to_files
from rtaformer.training.corpus import Corpus
from rtaformer.training.curves import Curves
from rtaformer.training.frames import Frames
from rtaformer.training.loop import Loop
from rtaformer.training.phases import SpatialPhase, TemporalPhase
from rtaformer.training.run import Run, State

MODELS = "rtaformer-s", "rtaformer-b", "rtaformer-l", "rtaformer-plus-b", "starter", "starter-fast", "starter-detr"
FLOAT32, BFLOAT16 = 1e-3, 0.05
"""The mean gap in boxes and probabilities from the CPU's that each precision may have."""


@torch.no_grad()
def with_random_weights(model: torch.nn.Module) -> torch.nn.Module:
    for part in (part for part in model.modules() if isinstance(part, Pretrained)):
        for name, value in part.to_empty(device="cpu").state_dict().items():
            if value.ndim > 1:
                value.normal_(std=0.5 / value[0].numel() ** 0.5)
            else:
                value.fill_(name.endswith(("weight", "running_var", "lambda1")))
    return model.eval()


def build(name: str) -> tuple[Network, Recipe]:
    torch.manual_seed(0)
    if name in BUNDLED:
        config = read_config(BUNDLED[name])
        return with_random_weights(load_trained_parts(BUNDLED[name])), load_recipe(
            "starter" if config.detector else name
        )
    recipe = load_recipe(name)
    network = with_random_weights(Network(recipe.model))
    for parameter in learned(network).values():  # No part may stay at zero, or outputs would agree for free.
        parameter.data.add_(0.01 * torch.randn_like(parameter))
    return network, recipe


class Engine(TorchEngine):
    """A random DETR sees nobody, so once it has run, its first box is made a person."""

    def __init__(self, network: Network, **options: object) -> None:
        super().__init__(network, **options)
        torch.manual_seed(0)
        self._detr = with_random_weights(WholeDetr()).to(network.device) if network.config.detector else None

    def detect(self, inputs: Arrays) -> Arrays:
        found = super().detect(inputs)
        found["probabilities"][:, 0, COCO_PERSON], found["boxes"][:, 0] = 1, (0.5, 0.5, 0.3, 0.7)
        return found


def gaps(network: Network, device: torch.device, clip: Input) -> list[float]:
    """From the CPU's outputs: in float32, and as `predict` runs."""
    reference, moved = Engine(network), copy.deepcopy(network).to(device)
    pictures = sampled_pictures(clip, network.config.interval, 2)
    inputs, whole = batched([inputs_of(reference, one)[0] for one in pictures]), np.array(pictures[0])

    def outputs(engine: Engine) -> np.ndarray:
        out = engine.refine(*stacked([Window.gather([1, 0, 0], engine.parse(inputs).__getitem__)], np.stack))
        parts = [out["object_boxes"], softmax(out["object_logits"][0]).max(1), np.tanh(out["predicate_logits"] / 2) / 2]
        if network.config.detector:
            parts.append(engine.detect({"pixels": whole.transpose(2, 0, 1)[None]})["boxes"])
        return np.concatenate(parts, None)

    expected = outputs(reference)
    return [float(np.abs(outputs(Engine(moved, bfloat16=half)) - expected).mean()) for half in (False, None)]


def predicting(network: Network, clip: Input, out: Path) -> float:
    """Key frames a second of `predict`, whole, with each of them read. The first run chooses the kernels."""
    predictor, counts = Predictor(Engine(network)), []

    def run() -> None:
        counts.append(predict_to_files(predictor, plan(clip, out), Options(every_frame=True)).frames)

    return [timed(run, str(network.device)) for _ in range(2)][-1] ** -1 * counts[-1]


def training(network: Network, recipe: Recipe, folder: Path, steps: int) -> list[str]:
    """Each phase's frames a second, from empty caches and then again with what those steps have cached."""
    halves, rates = uses_bfloat16(recipe.train.precision, network.device), []
    frames = Frames(network, folder / "cache", recipe.train.spatial.views is not None, halves)
    frames.detector, lines = Engine(network).detect, frames.pictures.prepare(Corpus([folder / "data"]).sets[0].train)
    for kind in (SpatialPhase, TemporalPhase)[: 1 + bool(network.temporal)]:
        phase = kind(frames, [lines], recipe.train)
        loop = Loop(phase, Run(folder), State(), {}, Distributed(), Curves(None), 1)
        count = sum(len(sample.frames) for step in range(steps) for sample in phase.samples(step))
        passes = [sum(timed(partial(loop.step, step), str(network.device)) for step in range(steps)) for _ in range(2)]
        rates.append(" then ".join(f"{count / seconds:.1f}" for seconds in passes))
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="Presets or bundled models.")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--frames", type=int, default=256, help="Key frames to predict.")
    parser.add_argument("--steps", type=int, default=8, help="Steps of each phase.")
    parser.add_argument("--batch", type=int, help="Key frames a step, in place of the preset's.")
    options, failed = parser.parse_args(), False
    device = choose_device(options.device)
    torch.backends.cudnn.allow_tf32 = False  # Or float32 would not be.
    print("| Model | Gap: float32 | as run | Predict, key frames a second | Phase one, frames a second | Phase two |")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        simulate(folder / "data", videos=6, seed=0)
        clip = Input(simulated_clip(folder / "clip.mp4", options.frames / 2))
        for name in options.models:
            network, recipe = build(name)
            if options.batch:
                phases = {key: getattr(recipe.train, key) for key in ("spatial", "temporal")}
                batches = {key: phase.model_copy(update={"batch": options.batch}) for key, phase in phases.items()}
                recipe = recipe.model_copy(update={"train": recipe.train.model_copy(update=batches)})
            exact, as_run = gaps(network, device, clip)
            agrees = exact < FLOAT32 and as_run < BFLOAT16
            failed |= not agrees
            rate = predicting(network.to(device), clip, folder / name)
            cells = name, f"{exact:.1e}", f"{as_run:.1e}{' DIFFERS' * (not agrees)}", f"{rate:.1f}"
            print("|", " | ".join((*cells, *training(network, recipe, folder, options.steps))), "|", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
