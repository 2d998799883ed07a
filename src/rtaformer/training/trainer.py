"""From a recipe and data sets to a finished model."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from rtaformer.checkpoint import save_model
from rtaformer.config import ModelConfig, Recipe
from rtaformer.errors import InputError
from rtaformer.files import write_json
from rtaformer.graph import SceneGraph
from rtaformer.model.coco import class_map
from rtaformer.model.network import Network
from rtaformer.model.pretrained import borrow
from rtaformer.processes import Processes
from rtaformer.progress import console
from rtaformer.training.cache import clear
from rtaformer.training.card import model_card
from rtaformer.training.corpus import Corpus, Video, videos
from rtaformer.training.curves import Curves
from rtaformer.training.frames import Frames
from rtaformer.training.loop import Loop
from rtaformer.training.phases import SpatialPhase, TemporalPhase
from rtaformer.training.run import Run, State
from rtaformer.training.start import first_weights
from rtaformer.units import Units


def train(
    recipe: Recipe,
    data: Sequence[Path],
    out: Path,
    *,
    save_every: int = 500,
    cache: Path | None = None,
    device: str | None = None,
) -> Path:
    """Train both phases, or go on from where `out` stopped. Returns the finished model's folder."""
    corpus, run, processes = Corpus(data), Run(out), Processes(device)
    recipe = resolve(recipe, corpus)
    description = recipe.model_dump(mode="json") | {"data": [data_set.digest for data_set in corpus.sets]}
    results = run.claim(description)
    if run.model.exists():
        return run.model
    if (note := _unlearnable(recipe.model, corpus)) and processes.is_main:
        console.print(note)

    torch.manual_seed(recipe.train.seed)
    network = borrow(Network(recipe.model)).to(processes.device)
    if recipe.train.compile:
        network.compile_parts()
    frames = Frames(network, cache or run.cache, cache_features=recipe.train.spatial.views is not None)
    with processes.main_first():
        if processes.is_main:
            _begin(run, description, frames, corpus, recipe)
        sets = [frames.pictures.prepare(data_set.train) for data_set in corpus.sets]
        val: dict[str, Sequence[Video]] = {
            name: videos(frames.pictures.prepare(data_set.val)) for name, data_set in corpus.named().items()
        }
    state = run.load()
    network.load_own(state.weights)

    with closing(Curves(run.curves if processes.is_main else None)) as curves:
        if state.phase == 0:
            Loop(SpatialPhase(frames, sets, recipe.train), run, state, val, processes, curves, save_every).train()
        if state.phase == 1 and network.temporal:
            if state.step == 0:
                network.start_temporal()
            Loop(TemporalPhase(frames, sets, recipe.train), run, state, val, processes, curves, save_every).train()

    with processes.main_first():
        if processes.is_main:
            with results.writing() as drafts:
                for draft in drafts.values():
                    write_json(draft, state.history)
            save_model(network, run.model, model_card(recipe, corpus, state.history), recipe.train.half)
            if cache is None or cache.resolve() != run.cache.resolve():
                clear(run.cache)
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
        run.save(State(weights=dict(frames.network.own_parameters())))


def _prepare(frames: Frames, lines: Sequence[SceneGraph], path: Path) -> list[SceneGraph]:
    sized = frames.pictures.prepare(lines)
    if (units := Units(sized)).sure and any(line.size for line in sized):
        raise InputError(f"{path}: {units.cause()}")
    return sized


def resolve(recipe: Recipe, corpus: Corpus) -> Recipe:
    """Fill in what the data decides."""
    given = recipe.model.model_fields_set
    if "vocabulary" in given and recipe.model.vocabulary != corpus.vocabulary:
        raise InputError("model.vocabulary differs from the data's; put it in the data set's vocabulary.json")
    model: dict[str, Any] = recipe.model.model_dump() | {"vocabulary": corpus.vocabulary}
    if "interval" not in given:
        model["interval"] = corpus.interval() or recipe.model.interval
    if Path(recipe.model.backbone.id).is_dir():
        model["backbone"]["id"] = str(Path(recipe.model.backbone.id).resolve())
    return Recipe(model=ModelConfig.from_data(model), train=recipe.train)


def _unlearnable(model: ModelConfig, corpus: Corpus) -> str | None:
    """What part of the data this model cannot learn from. Raises if that is all of it."""
    lines = [line for data_set in corpus.sets for line in data_set.train]
    if model.borrows_detector:
        assert model.prior
        names, ground = model.vocabulary.objects, model.vocabulary.object_names.find(model.prior.ground or "")
        labelled, known = {int(index) for line in lines for index in line.objects}, class_map(model.vocabulary).any(0)
        unseen = [names[index] for index in sorted(labelled) if not known[index] and index != ground]
        message = f"this model's detector is frozen, and will never find {', '.join(unseen)}"
        if unseen and len(unseen) == len(labelled):
            raise InputError(f"{message}; name objects as COCO does, or train rtaformer-s")
        return f"Note: {message}." if unseen else None
    boxes_only = sum(line.source is None for line in lines)
    if boxes_only == len(lines):
        raise InputError("no training line has a source, and this model learns to detect from pictures")
    if boxes_only and not model.prior:
        return f"Note: {boxes_only} lines have no source, and this model has no pair prior to learn from them."
    return None
