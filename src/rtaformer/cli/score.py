"""`evaluate` and `compare`. With prediction files, neither imports PyTorch."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rtaformer.cli.common import Device, Eager, Json, Objects, TaskOption, load_for, show, write_results
from rtaformer.cli.relations import read_relations, score_relations
from rtaformer.core.errors import located
from rtaformer.core.protocols import Protocol, Task

if TYPE_CHECKING:
    from rtaformer.core.graph import SceneGraph
    from rtaformer.evaluation.evaluator import Evaluation
    from rtaformer.io.outputs.claims import Origin


Labels = Annotated[Path, typer.Argument(metavar="LABELS.jsonl", help="The label file.")]
ProtocolOption = Annotated[Protocol, typer.Option(help="Whose rules to score by.")]


def evaluate(
    labels: Labels,
    predictions: Annotated[Path | None, typer.Option(help="A prediction file, or a vidvrd submission.")] = None,
    model: Annotated[str | None, typer.Option(help="A model to run on the labelled frames, and score.")] = None,
    protocol: ProtocolOption = Protocol.OED,
    task: TaskOption = Task.SGDET,
    json: Json = None,
    report: Annotated[
        Path | None, typer.Option(help="Also write an HTML page with tables, plots and the worst frames.")
    ] = None,
    objects: Objects = None,
    device: Device = None,
    eager: Eager = False,
) -> None:
    """Score a prediction file or a model: recall, transitions and inertia."""
    if (predictions is None) == (model is None):
        raise typer.BadParameter("give either --predictions FILE or --model M")
    if protocol is Protocol.VIDVRD:
        if report:
            raise typer.BadParameter("--report draws frames, and the vidvrd protocol scores none; use it with oed")
        _evaluate_relations(labels, predictions, model, task, json, objects, device, eager)
        return
    from rtaformer.evaluation.evaluator import Evaluation
    from rtaformer.io.files import write_json
    from rtaformer.io.jsonl import read_labels
    from rtaformer.io.outputs.claims import claim
    from rtaformer.io.workers import collect_seldom
    from rtaformer.viz.report import best_pairs, write_report
    from rtaformer.viz.tables import evaluation_notes, evaluation_tables

    collect_seldom()
    truth = read_labels(labels)
    claimed = claim(_origin("evaluate", labels, truth, [predictions] if predictions else [], model), json, report)
    evaluation, drawn = Evaluation(truth, protocol, task), {}

    def score(graphs: Iterator["SceneGraph"]) -> None:
        for graph in graphs:
            evaluation.add([graph])
            if report and graph.key in evaluation.labels:
                drawn[graph.key] = best_pairs(graph)

    if predictions:
        score(_read(predictions, evaluation))
    elif model is not None:
        from rtaformer.io.distributed import Distributed
        from rtaformer.runtime.labelled import gather_evaluation, model_predictions

        processes = Distributed(device)
        predictor = load_for(task, model, processes.device, eager, objects)
        score(model_predictions(predictor, truth, processes, task))
        gather_evaluation(evaluation, processes)
        drawn = {key: graph for share in processes.gather(drawn) for key, graph in share.items()}
        if not processes.is_main:
            return

    with located(f"{predictions or model} on {labels}"):
        results = evaluation.results()
    show(*evaluation_tables(results))
    for note in evaluation_notes(results):
        typer.echo(note)
    with claimed.writing() as drafts:
        if json:
            write_json(drafts[json], results)
        if report:
            title = f"{Path(predictions or model or '').name} on {labels.name}"
            write_report(drafts[report], title, evaluation, results, drawn)


def _evaluate_relations(
    labels: Path,
    predictions: Path | None,
    model: str | None,
    task: Task,
    json: Path | None,
    objects: str | None,
    device: str | None,
    eager: bool,
) -> None:
    from rtaformer.io.jsonl import read_labels
    from rtaformer.io.outputs.claims import claim
    from rtaformer.io.relation_files import truth_beside
    from rtaformer.viz.tables import evaluation_notes, relations_table

    truth = read_labels(labels)
    truth_beside(labels)
    claimed = claim(_origin("evaluate", labels, truth, [predictions] if predictions else [], model), json)
    if predictions:
        found = read_relations(predictions, truth[0].vocabulary)
    else:
        from rtaformer.io.distributed import Distributed
        from rtaformer.runtime.labelled import model_predictions
        from rtaformer.runtime.relations import relations_of

        processes = Distributed(device)
        predictor = load_for(task, str(model), processes.device, eager, objects)
        shares = processes.gather(list(relations_of(model_predictions(predictor, truth, processes, task))))
        found = dict(video for share in shares for video in share)
        if not processes.is_main:
            return
    with located(f"{predictions or model} on {labels}"):
        results = score_relations(labels, truth, found).results()
    show(relations_table(results))
    for note in evaluation_notes(results):
        typer.echo(note)
    write_results(claimed, results)


def compare(
    labels: Labels,
    first: Annotated[Path, typer.Argument(metavar="A.jsonl", help="A prediction file.")],
    second: Annotated[Path, typer.Argument(metavar="B.jsonl", help="Another.")],
    protocol: ProtocolOption = Protocol.OED,
    task: TaskOption = Task.SGDET,
    json: Json = None,
) -> None:
    """Set two prediction files side by side, with paired bootstrap intervals over videos."""
    from rtaformer.evaluation.compare import compare
    from rtaformer.evaluation.evaluator import Evaluation
    from rtaformer.evaluation.relations import compare_relations
    from rtaformer.io.jsonl import read_labels
    from rtaformer.io.outputs.claims import claim
    from rtaformer.viz.tables import comparison_table, evaluation_notes

    truth, notes = read_labels(labels), []
    claimed, by_relations = claim(_origin("compare", labels, truth, [first, second]), json), protocol is Protocol.VIDVRD
    sides: list[Any] = []
    for letter, path in (("A", first), ("B", second)):
        if by_relations:
            sides.append(score_relations(labels, truth, read_relations(path, truth[0].vocabulary)))
        else:
            evaluation = Evaluation(truth, protocol, task)
            sides.append(evaluation.add(_read(path, evaluation)))
        with located(path):
            notes += [f"{letter} is {path}.", *(f"  {note}" for note in evaluation_notes(sides[-1].results()))]
    comparison = (compare_relations if by_relations else compare)(*sides)
    show(comparison_table(comparison))
    typer.echo("\n".join(notes))
    write_results(claimed, comparison)


def _origin(
    command: str, labels: Path, truth: list["SceneGraph"], predictions: list[Path], model: str | None = None
) -> "Origin":
    from rtaformer.io.jsonl import data_set_files, source_files
    from rtaformer.io.outputs.claims import Origin

    sources, spared = source_files(truth), data_set_files(labels.parent)
    if model is None:
        return Origin(command, [labels, *predictions], spared=spared + sources)
    from rtaformer.io.model_store import model_files

    return Origin(command, [labels], model_files(model) + sources, spared)


def _read(path: Path, evaluation: "Evaluation") -> Iterator["SceneGraph"]:
    from rtaformer.io.jsonl import read_graphs
    from rtaformer.io.progress import track
    from rtaformer.io.workers import cores

    graphs = read_graphs(path, evaluation.vocabulary, labels=False, workers=cores())
    return track(graphs, f"Scoring {path.name}", len(evaluation.labels))
