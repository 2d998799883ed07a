"""Predicting and scoring the frames that a label file lists, shared out by video under `torchrun`."""

import heapq
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from rtaformer.core.coverage import Coverage
from rtaformer.core.errors import InputError, listed
from rtaformer.core.graph import SceneGraph, by_video
from rtaformer.core.protocols import Task
from rtaformer.core.translation import Translation
from rtaformer.datasets.sources import check_sources
from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.io.distributed import Distributed
from rtaformer.io.jsonl import write_lines
from rtaformer.io.lines import format_line, parse_line
from rtaformer.io.outputs.claims import Claim
from rtaformer.io.progress import console, track
from rtaformer.runtime.predictor import Predictor


def _predict_share(
    predictor: Predictor,
    labels: Sequence[SceneGraph],
    processes: Distributed,
    threshold: float,
    task: Task,
) -> Iterator[SceneGraph]:
    pictured = [label for label in labels if label.source]
    check_sources(pictured or labels)
    if len(pictured) < len(labels) and processes.is_main:
        console.print(f"{len(labels) - len(pictured)} of {len(labels)} lines have no source, and get no prediction.")
    mine = [label for video in processes.share(list(by_video(pictured).values())) for label in video]
    graphs = predictor.predict_labelled(mine, threshold=threshold, task=task)
    return track(graphs, "Predicting", len(mine))


def write_predictions(
    predictor: Predictor,
    labels: Sequence[SceneGraph],
    claim: Claim,
    threshold: float,
    processes: Distributed,
    task: Task,
) -> None:
    """Each process writes its share beside the first one's draft, and that one merges them."""
    lines = map(format_line, _predict_share(predictor, labels, processes, threshold, task))
    with ExitStack() as stack:
        drafts = stack.enter_context(claim.writing()) if processes.is_main else {}
        (draft,) = processes.gather(list(drafts.values()))[0]
        if processes.count == 1:
            write_lines(draft, lines)
            return
        parts = [draft.with_suffix(f".{rank}") for rank in range(processes.count)]
        write_lines(parts[processes.rank], lines)
        processes.gather(None)
        if processes.is_main:
            files = [stack.enter_context(part.open(encoding="utf-8")) for part in parts]
            write_lines(draft, heapq.merge(*files, key=lambda line: json.loads(line)["video"]))


def as_written(graph: SceneGraph) -> SceneGraph:
    """The graph as it would come back from a prediction file, so that scoring a model and its file agree."""
    read = parse_line(format_line(graph), graph.vocabulary, labels=False)
    return replace(read, signals=graph.signals, events=graph.events)


def model_predictions(
    predictor: Predictor, labels: Sequence[SceneGraph], processes: Distributed, task: Task
) -> Iterator[SceneGraph]:
    """In the labels' vocabulary. What only the model has a name for is no error."""
    translate = Translation(predictor.config.vocabulary, labels[0].vocabulary)
    lacking = Coverage(*(~known for known in translate.shared()))
    if any(side.all() for side in lacking):
        raise InputError("the model's vocabulary does not fit the labels': they share no object, or no predicate")
    if (names := [name for own in lacking.names(translate.target).values() for name in own]) and processes.is_main:
        console.print(f"The model has no name for {listed(names)}, so it can only miss them.")
    return (translate(as_written(graph)) for graph in _predict_share(predictor, labels, processes, 0, task))


def gather_evaluation(evaluation: Evaluation, processes: Distributed) -> None:
    """Take in what the other processes scored."""
    for rank, (scored, events) in enumerate(processes.gather((evaluation.scored, evaluation.events))):
        if rank != processes.rank:
            evaluation.scored |= scored
            evaluation.events.merge(events)
