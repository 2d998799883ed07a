"""From a recipe and data sets to a finished model."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from rtaformer.core.config import Recipe
from rtaformer.core.errors import InputError
from rtaformer.core.graph import SceneGraph
from rtaformer.core.units import Units
from rtaformer.io.distributed import Distributed
from rtaformer.io.files import write_json
from rtaformer.io.progress import console
from rtaformer.modeling.checkpoint import save_model
from rtaformer.modeling.devices import choose_device, uses_bfloat16
from rtaformer.modeling.layers import learned
from rtaformer.modeling.network import Network
from rtaformer.modeling.pretrained import load_pretrained
from rtaformer.training.cache import clear
from rtaformer.training.card import model_card
from rtaformer.training.corpus import Corpus, Video, by_phase, videos
from rtaformer.training.curves import Curves
from rtaformer.training.frames import Frames
from rtaformer.training.loop import Loop
from rtaformer.training.phases import SpatialPhase, TemporalPhase
from rtaformer.training.resolve import resolve, unlearnable
from rtaformer.training.run import Run, State
from rtaformer.training.start import first_weights
from rtaformer.training.validation import tally_names


def train(
    recipe: Recipe,
    data: Sequence[Path],
    out: Path,
    *,
    save_every: int = 500,
    cache: Path | None = None,
    device: str | None = None,
    on_changes: Callable[[dict[str, Any]], None] = lambda _: None,
) -> Path:
    """Train both phases, or go on from where `out` stopped. Returns the finished model's folder.

    A fine-tune ends by calling `on_changes` with its `State.changes`.
    """
    corpus, run, processes = Corpus(data), Run(out), Distributed(device)
    chosen = choose_device(processes.device)
    recipe = resolve(recipe, corpus, run)
    description = recipe.model_dump(mode="json") | {"data": [data_set.digest for data_set in corpus.sets]}
    results = run.claim(description)
    if run.model.exists():
        return run.model

    torch.manual_seed(recipe.train.seed)
    network = Network(recipe.model)
    if (note := unlearnable(network.pairs, corpus)) and processes.is_main:
        console.print(note)
    network = load_pretrained(network).to(chosen)
    if recipe.train.compile:
        network.compile_parts()
    halves = uses_bfloat16(recipe.train.precision, chosen)
    frames = Frames(network, cache or run.cache, recipe.train.spatial.views is not None, halves)
    with processes.main_first():
        if processes.is_main:
            _begin(run, description, frames, corpus, recipe)
        sets = [frames.pictures.prepare(data_set.train) for data_set in corpus.sets]
        val: dict[str, Sequence[Video]] = {
            name: videos(frames.pictures.prepare(data_set.val)) for name, data_set in corpus.named().items()
        }
    first, second = zip(*(by_phase(lines, recipe.train.hold_out) for lines in sets), strict=True)
    state = run.load()
    network.load_own(state.weights)

    with closing(Curves(run.curves if processes.is_main else None)) as curves:
        if state.phase == 0:
            Loop(SpatialPhase(frames, first, recipe.train), run, state, val, processes, curves, save_every).train()
        if state.phase == 1 and network.temporal and learned(network.temporal):
            if state.step == 0:
                network.start_temporal()
            Loop(TemporalPhase(frames, second, recipe.train), run, state, val, processes, curves, save_every).train()

    with processes.main_first():
        if processes.is_main:
            if state.changes:
                state.changes["after"] = tally_names(frames, corpus)[1]
            with results.writing() as drafts:
                for draft in drafts.values():
                    write_json(draft, state.history)
            save_model(network, run.model, model_card(recipe, corpus, state.history), recipe.train.half)
            if cache is None or cache.resolve() != run.cache.resolve():
                clear(run.cache)
            if state.changes:
                on_changes(state.changes)
    return run.model


def _begin(run: Run, description: dict[str, Any], frames: Frames, corpus: Corpus, recipe: Recipe) -> None:
    """Save a new run's first weights, which every process then starts from."""
    if run.checkpoint.exists():
        return
    with run.beginning(description):
        for data_set in corpus.sets:
            _prepare(frames, data_set.val, data_set.folder / "val.jsonl")
        sets = [_prepare(frames, data_set.train, data_set.folder / "train.jsonl") for data_set in corpus.sets]
        lines = [line for lines in sets for line in lines if line.source]
        first_weights(frames, lines, recipe.train)
        state = State(weights={name: value.detach().clone() for name, value in frames.network.own_parameters().items()})
        if recipe.train.fine_tunes and recipe.train.spatial.steps and recipe.train.validations:
            if frames.network.temporal:
                frames.network.start_temporal()
            state.changes["split"], state.changes["before"] = tally_names(frames, corpus)
        run.save(state)


def _prepare(frames: Frames, lines: Sequence[SceneGraph], path: Path) -> list[SceneGraph]:
    sized = frames.pictures.prepare(lines)
    if (units := Units(sized)).sure and any(line.size for line in sized):
        raise InputError(f"{path}: {units.cause()}")
    return sized
