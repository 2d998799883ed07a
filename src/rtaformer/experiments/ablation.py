"""`ablate`: trains and scores every row for every seed. What is done is kept, so it resumes anywhere."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import yaml

from rtaformer.core.config import TEMPORAL, PhaseConfig, Recipe, TemporalConfig
from rtaformer.core.errors import InputError, located, suggest
from rtaformer.core.graph import SceneGraph
from rtaformer.core.schema import Strict, parse_json
from rtaformer.datasets.sources import check_sources
from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.evaluation.inertia import staleness
from rtaformer.io.files import read_settings, write_json
from rtaformer.io.jsonl import data_set_files, read_labels
from rtaformer.io.outputs.claims import Origin, claim
from rtaformer.io.plugins import installed
from rtaformer.io.progress import console
from rtaformer.io.recipes import merge
from rtaformer.modeling.checkpoint import load_model
from rtaformer.modeling.devices import choose_device, uses_bfloat16
from rtaformer.modeling.pairs import source_of
from rtaformer.modeling.temporal.extensions.align import same_pair
from rtaformer.modeling.tensors import Refined
from rtaformer.training.cache import digest
from rtaformer.training.corpus import Video, videos
from rtaformer.training.frames import Frames
from rtaformer.training.injection import measured_injection
from rtaformer.training.trainer import train


class Row(Strict):
    title: str
    against: tuple[str, ...] = ()
    smooth: bool = False
    changes: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)


ROWS = {
    name: Row.from_data(row)
    for name, row in yaml.safe_load(Path(__file__).with_name("ablations.yaml").read_text()).items()
}


class Outcome(NamedTuple):
    row: Row
    seeds: list[dict[str, Any]]
    """Each one's evaluation, by split."""


Results = dict[str, Outcome]


def chosen_rows(base: Recipe, names: Sequence[str]) -> dict[str, Row]:
    """Each installed temporal plug-in is a row too. By default they are ours, and the one that the recipe names."""
    temporal, rows = base.model.temporal or TemporalConfig(), dict(ROWS)
    for name in installed(TEMPORAL):
        design = {"plugin": name, "options": temporal.options if name == temporal.plugin else {}}
        rows.setdefault(name, Row(title=name, against=("published",), changes={"model": {"temporal": design}}))
    for name in names:
        if name not in rows:
            raise InputError(f"unknown row {name!r}; {suggest(name, rows)}")
    return {name: rows[name] for name in names or [*ROWS, temporal.plugin or ""] if name}


def row_recipe(base: Recipe, row: Row, seed: int) -> Recipe:
    """The published design, at the recipe's sizes and with its references, and then the row's changes."""
    tree = base.model_dump(exclude_unset=True)
    kept = (base.model.temporal or TemporalConfig()).model_dump(include={"keep", "feedforward", "past", "future"})
    tree["model"] = tree.get("model", {}) | {"temporal": kept}
    return Recipe.from_data(merge(merge(tree, {"train": {"seed": seed}}), row.changes))


def origin(data: Path) -> Origin:
    return Origin("ablate", [data], data_set_files(data))


def ablate(
    base: Recipe,
    data: Path,
    out: Path,
    rows: Sequence[str],
    seeds: Sequence[int],
    cache: Path | None = None,
    device: str | None = None,
) -> Results:
    results = {name: Outcome(row, []) for name, row in chosen_rows(base, rows).items()}
    if not source_of(base.model).learns_boxes:
        raise InputError("the ablations train a detector, so they need an sgdet recipe with a DINOv2 backbone")
    splits = {split: read_labels(data / f"{split}.jsonl") for split in ("val", "test")}
    check_sources(label for labels in splits.values() for label in labels)
    stamp, cache = (digest(*((data / f"{split}.jsonl").read_bytes() for split in splits)), cache or out / "cache")
    for seed in seeds:
        for name, (row, of_row) in results.items():
            console.print(f"Seed {seed}, {row.title}")
            model = _train(recipe := row_recipe(base, row, seed), data, out / f"seed-{seed}", name, cache, device)
            path = out / f"seed-{seed}" / f"{name}.json"
            with located(path):
                scores = parse_json(read_settings(path)) if path.exists() else None
            if not isinstance(scores, dict) or scores.get("labels") != stamp:
                with claim(origin(data), path).writing() as drafts:
                    scores = {
                        "labels": stamp,
                        **_score(model, splits, row.smooth, cache, device, recipe.train.precision),
                    }
                    write_json(drafts[path], scores)
            of_row.append(scores)
    return results


def _train(recipe: Recipe, data: Path, folder: Path, name: str, cache: Path, device: str | None) -> Path:
    """Rows differ in phase one by SSIA alone, so each seed has two such runs, whose queries all rows share."""
    tree = recipe.model_dump(exclude_unset=True)
    first = Recipe.from_data(merge(tree, {"model": {"temporal": None}, "train": {"temporal": PhaseConfig()}}))
    model = train(
        first, [data], folder / f"phase-one-{'ssia' if recipe.train.loss.ssia else 'plain'}", cache=cache, device=device
    )
    if recipe.model.temporal is None:
        return model
    second = Recipe.from_data(merge(tree, {"train": {"start": str(model.resolve()), "spatial": {"steps": 0}}}))
    return train(second, [data], folder / name, cache=cache, device=device)


@torch.no_grad()
def _score(
    model: Path, splits: dict[str, list[SceneGraph]], smooth: bool, cache: Path, device: str | None, precision: str
) -> dict[str, Any]:
    network = load_model(model).to(choose_device(device))
    frames = Frames(network, cache, True, uses_bfloat16(precision, network.device))
    parse, scores = frames.query_cache().get, {}
    for split, labels in splits.items():
        evaluation = Evaluation(labels)
        with measured_injection(network) as tadi:
            for video in videos(frames.pictures.prepare(labels)):
                evaluation.add(_graphs(frames, video, list(frames.predict(video, parse)), smooth))
        scores[split] = evaluation.results() | {"tadi": tadi, "stale": _stale(evaluation)}
    return scores


def _stale(evaluation: Evaluation) -> str:
    """A letter for each true change: `s` if the model is stale on it, `f` if not, and `-` if it lost the pair."""
    outcomes = np.concatenate([staleness(step) for step in evaluation.steps(evaluation.frames())] or [np.empty(0)])
    return "".join("-" if np.isnan(stale) else "fs"[int(stale)] for stale in outcomes)


def _graphs(frames: Frames, video: Video, predictions: list[Refined], smooth: bool) -> Iterator[SceneGraph]:
    """`smooth` averages each pair's predicate scores with its own in the two adjacent frames, at weights 1, 2, 1."""
    graphs = list(map(frames.graph, predictions, video))
    for key, graph in enumerate(graphs):
        if smooth:
            near = max(key - 1, 0), min(key + 1, len(graphs) - 1)
            sides = [
                graph,
                graph,
                *(graphs[n].select(same_pair(predictions[key], predictions[n]).cpu().numpy()) for n in near),
            ]
            graph = replace(graph, predicates=np.mean([side.predicates for side in sides], 0))
        yield graph
