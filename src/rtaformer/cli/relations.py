"""`submit`, and what `evaluate` and `compare` do under the `vidvrd` protocol."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rtaformer.core.errors import InputError

if TYPE_CHECKING:
    from rtaformer.core.graph import SceneGraph
    from rtaformer.core.relations import Relation
    from rtaformer.core.vocabulary import Vocabulary
    from rtaformer.evaluation.relations import RelationScores

Relations = Mapping[str, Sequence["Relation"]]


def submit(
    predictions: Annotated[
        list[Path], typer.Argument(metavar="PREDICTIONS.jsonl...", help="What `predict` wrote, or such lines.")
    ],
    data: Annotated[Path, typer.Option(help="The imported data set, for its vocabulary.")],
    out: Annotated[Path, typer.Option(help="The JSON file to write.")],
    threshold: Annotated[float, typer.Option(min=0.01, max=1, help="The score from which a pair is there.")] = 0.5,
) -> None:
    """Write the timelines of predictions as a submission in VidOR's and VidVRD's format."""
    from rtaformer.io.jsonl import data_set_files, read_graphs, vocabulary_beside
    from rtaformer.io.outputs.claims import Origin, claim
    from rtaformer.io.relation_files import write_submission
    from rtaformer.runtime.relations import relations_of

    if not data.is_dir():
        raise InputError(f"{data}: not a data set's folder")
    vocabulary, seen = vocabulary_beside(data / "test.jsonl"), dict[str, Path]()

    def videos() -> Iterable[tuple[str, Sequence["Relation"]]]:
        for path in predictions:
            for video, relations in relations_of(read_graphs(path, vocabulary, labels=False), threshold):
                if video in seen:
                    raise InputError(f"{path}: the video {video!r} is in {seen[video]} too")
                seen[video] = path
                yield video, relations

    with claim(Origin("submit", predictions, spared=data_set_files(data)), out).writing() as drafts:
        write_submission(drafts[out], videos())
    typer.echo(f"Wrote the relations of {len(seen)} videos to {out}.")


def read_relations(path: Path, vocabulary: "Vocabulary") -> Relations:
    from rtaformer.io.jsonl import read_graphs
    from rtaformer.io.relation_files import read_submission
    from rtaformer.runtime.relations import relations_of

    if path.suffix.lower() == ".jsonl":
        return dict(relations_of(read_graphs(path, vocabulary, labels=False)))
    return read_submission(path)


def score_relations(labels: Path, truth: Sequence["SceneGraph"], found: Relations) -> "RelationScores":
    from rtaformer.evaluation.relations import RelationScores
    from rtaformer.io.relation_files import read_truth, truth_beside

    return RelationScores(read_truth(truth_beside(labels), {label.video for label in truth}), found)
