"""`data draft`: a model's guesses, written as a data set for a person to correct."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rtaformer.core.errors import InputError, isolated
from rtaformer.core.graph import SceneGraph
from rtaformer.io.files import relative_path, write_bytes, write_json
from rtaformer.io.inputs import Input, find_all, named
from rtaformer.io.jsonl import write_lines
from rtaformer.io.lines import format_line
from rtaformer.io.outputs.claims import new_folder
from rtaformer.io.progress import track
from rtaformer.runtime.predictor import Predictor
from rtaformer.runtime.results import Options

NOTICE = """# Model-labelled draft

Every label here is a guess by the model `{model}`, and no person has checked it. Correct the lines, and
run `rtaformer data check` on this folder, before you train or score on it. The videos stay where they
were; each line's `source` leads to its own.
"""


def as_label(graph: SceneGraph) -> SceneGraph:
    """With no ids: scoring trusts a label's, and one that was left uncorrected would join the wrong pairs."""
    label = replace(graph, predicates=graph.holding().astype(float), ids=None)
    return label.with_entity_ids(None).map_boxes(np.round)


def split_of(number: int, inputs: int) -> str:
    """The second of every five inputs is `val`, and the third is `test`, so that three give one of each."""
    return {1: "val", 2: "test"}.get(number % 5, "train") if inputs > 2 else "train"


def draft(predictor: Predictor, model: str, paths: Sequence[Path], out: Path, options: Options) -> list[Exception]:
    """Returns the faults of the inputs that could not be read, or not to the end."""
    faults: list[Exception] = []
    lines: dict[str, list[str]] = {}

    def label(name: str, one: Input) -> Iterator[str]:
        stream = predictor.stream(name, fps=options.fps, threshold=options.threshold)
        with isolated(one.path, faults.append):
            graphs, source = stream.run(stream.sample(one.frames(options.folder_fps))), relative_path(one.path, out)
            for graph in track(graphs, name, one.expected_samples(predictor.interval(options.fps), options.folder_fps)):
                yield format_line(as_label(graph), labels=True, source=source)

    with new_folder(out) as folder:
        videos = [found for name, one in named(find_all(paths, faults.append)) if (found := list(label(name, one)))]
        if not videos:
            raise InputError("\n".join(map(str, faults)))
        for number, video in enumerate(videos):
            lines.setdefault(split_of(number, len(videos)), []).extend(video)
        for split, of_split in lines.items():
            write_lines(folder / f"{split}.jsonl", of_split)
        write_json(folder / "vocabulary.json", predictor.config.vocabulary.model_dump(mode="json"))
        write_bytes(folder / "README.md", NOTICE.format(model=model).encode())
    return faults
