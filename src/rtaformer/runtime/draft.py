"""`data draft`: a model's guesses, written as a data set for a person to correct."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rtaformer.core.errors import InputError, isolated
from rtaformer.core.graph import SceneGraph
from rtaformer.datasets.splits import split_of
from rtaformer.io.files import relative_path, write_bytes
from rtaformer.io.inputs import Input, find_all, named
from rtaformer.io.jsonl import write_lines, write_names
from rtaformer.io.lines import format_line
from rtaformer.io.outputs.claims import new_folder
from rtaformer.io.progress import track
from rtaformer.runtime.choice import choose
from rtaformer.runtime.predictor import Predictor
from rtaformer.runtime.results import Options

NOTICE = """# Model-labelled draft

Every label here is a guess by the model `{model}`, and no person has checked it. Correct it before you
train or score on it: `rtaformer data export` takes it to CVAT or Label Studio. The videos stay where
they were; each line's `source` leads to its own.
"""


def as_label(graph: SceneGraph) -> SceneGraph:
    """With one box and one id for each person and thing."""
    label = replace(
        graph, predicates=graph.holding().astype(float), pair_boxes=graph.entities.boxes[graph.ends], ids=None
    )
    return label.map_boxes(np.round)


def draft(
    predictor: Predictor, model: str, paths: Sequence[Path], out: Path, options: Options, budget: int
) -> tuple[int, list[Exception]]:
    """Returns the number of frames, and the faults of the inputs that could not be read, or not to the end."""
    faults: list[Exception] = []
    lines: dict[str, list[str]] = {}

    def guess(name: str, one: Input) -> Iterator[SceneGraph]:
        stream = predictor.stream(name, fps=options.fps, threshold=options.threshold, every_frame=True)
        with isolated(one.path, faults.append):
            graphs = stream.run(stream.sample(one.frames(options.folder_fps)))
            for graph in track(graphs, name, one.expected_samples(predictor.interval(options.fps), options.folder_fps)):
                yield replace(graph.select(graph.in_use()), source=one.path)

    with new_folder(out) as folder:
        videos = [found for name, one in named(find_all(paths, faults.append)) if (found := list(guess(name, one)))]
        if not videos:
            raise InputError("\n".join(map(str, faults)))
        videos = list(filter(None, choose(videos, budget))) if budget else videos
        for number, video in enumerate(videos):
            source = relative_path(video[0].source, out) if video[0].source else None
            own = (format_line(as_label(graph), labels=True, source=source) for graph in video)
            lines.setdefault(split_of(number, len(videos)), []).extend(own)
        for split, of_split in lines.items():
            write_lines(folder / f"{split}.jsonl", of_split)
        write_names(folder, predictor.config.vocabulary)
        write_bytes(folder / "README.md", NOTICE.format(model=model).encode())
    return sum(map(len, videos)), faults
