"""Whole label and prediction files, read a line at a time."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from rtaformer.core.errors import InputError, located
from rtaformer.core.graph import SceneGraph
from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary
from rtaformer.io.files import decode, read_settings
from rtaformer.io.lines import parse_line
from rtaformer.io.relation_files import SUFFIX

SPLITS = ("train", "val", "test")
MAX_LINE_BYTES = 32 * 2**20


def read_graphs(
    path: Path, vocabulary: Vocabulary, *, labels: bool, on_fault: Callable[[InputError], None] | None = None
) -> Iterator[SceneGraph]:
    """A bad line raises or, with `on_fault`, is reported and skipped."""
    seen: dict[tuple[str, int], int] = {}
    folder = path.parent
    with path.open("rb") as file:
        for number, data in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
            origin = f"{path}, line {number}"
            if len(data) == MAX_LINE_BYTES:
                raise InputError(f"{origin}: longer than {MAX_LINE_BYTES >> 20} MB; expected one frame a line")
            try:
                with located(origin):
                    if not (text := decode(data).strip()):
                        continue
                    graph = parse_line(text, vocabulary, labels=labels, folder=folder, origin=origin)
                    if (first := seen.setdefault(graph.key, number)) != number:
                        raise InputError(
                            f"frame {graph.frame} of {graph.video!r} is listed twice, first on line {first}"
                        )
            except InputError as error:
                if on_fault is None:
                    raise
                on_fault(error)
            else:
                yield graph


def vocabulary_beside(labels: Path) -> Vocabulary:
    """The vocabulary of a label file: the `vocabulary.json` in its folder, or else Action Genome's."""
    # In any case, as on the systems where a data set may have been made.
    path = min((path for path in labels.parent.glob("*") if path.name.lower() == "vocabulary.json"), default=None)
    if path is None:
        return ACTION_GENOME
    with located(path):
        return Vocabulary.from_json(read_settings(path))


def read_labels(path: Path) -> list[SceneGraph]:
    """A label file's frames, in the vocabulary beside it, sorted by video and frame."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a label file in it, such as {path / 'test.jsonl'}")
    graphs = sorted(read_graphs(path, vocabulary_beside(path), labels=True), key=lambda graph: graph.key)
    if not graphs:
        raise InputError(f"{path}: lists no frames")
    return graphs


def data_set_files(folder: Path) -> list[Path]:
    """Every name that has a meaning in a data set's folder, be it there or not."""
    splits = (folder / f"{split}{suffix}" for suffix in (".jsonl", SUFFIX) for split in SPLITS)
    return [*splits, folder / "vocabulary.json"]


def source_files(labels: Iterable[SceneGraph]) -> list[Path]:
    return list(dict.fromkeys(label.source for label in labels if label.source))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("x", encoding="utf-8", newline="\n") as file:
        file.writelines(lines)
