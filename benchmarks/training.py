"""The speed of training steps: python benchmarks/training.py PRESET [KEY=VALUE ...]"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from rtaformer.datasets.simulator.clips import simulate
from rtaformer.experiments.stages import timed
from rtaformer.io.distributed import Distributed
from rtaformer.io.recipes import load_recipe
from rtaformer.modeling.devices import choose_device
from rtaformer.modeling.network import Network
from rtaformer.modeling.pretrained import load_pretrained
from rtaformer.training.corpus import Corpus
from rtaformer.training.curves import Curves
from rtaformer.training.frames import Frames
from rtaformer.training.loop import Loop
from rtaformer.training.phases import Phase, SpatialPhase, TemporalPhase
from rtaformer.training.run import Run, State


def step_seconds(kind: type[Phase], folder: Path, *overrides: str) -> tuple[float, float]:
    """The mean seconds and frames of a step, once any cache holds what those steps need."""
    recipe, processes = load_recipe(sys.argv[1], [*sys.argv[2:], *overrides]), Distributed()
    network = load_pretrained(Network(recipe.model)).to(choose_device())
    steps = range(2 if network.device.type == "cpu" else 20)
    if recipe.train.compile:
        network.compile_parts()
    frames = Frames(network, folder / "cache", cache_features=recipe.train.spatial.views is not None)
    phase = kind(frames, [frames.pictures.prepare(Corpus([folder / "data"]).sets[0].train)], recipe.train)
    loop = Loop(phase, Run(folder), State(), {}, processes, Curves(None), 1)
    for step in steps if phase.settings.views else steps[:1]:
        loop.step(step)
    seconds = sum(timed(partial(loop.step, step), str(network.device)) for step in steps)
    return seconds / len(steps), sum(len(one.frames) for step in steps for one in phase.samples(step)) / len(steps)


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        simulate(Path(name, "data"), videos=4, seed=0)
        seconds, frames = step_seconds(SpatialPhase, Path(name))
        print(f"phase one: {frames / seconds:.1f} frames a second")
        cached, fresh = (
            step_seconds(TemporalPhase, Path(name), f"train.temporal.views={views}")[0] for views in ("1", "null")
        )
        print(f"phase two: {cached:.3f} s a cached step, {fresh:.2f} s recomputing ({fresh / cached:.0f} ×)")
