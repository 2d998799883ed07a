"""Whole label and prediction files, read a line at a time."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from rtaformer.data.lines import parse_line
from rtaformer.errors import InputError, located
from rtaformer.files import decode
from rtaformer.graph import SceneGraph
from rtaformer.vocabulary import Vocabulary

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


def read_labels(path: Path) -> list[SceneGraph]:
    """A label file's frames, in the vocabulary beside it, sorted by video and frame."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a label file in it, such as {path / 'test.jsonl'}")
    graphs = sorted(read_graphs(path, Vocabulary.beside(path), labels=True), key=lambda graph: graph.key)
    if not graphs:
        raise InputError(f"{path}: lists no frames")
    return graphs


def data_set_files(folder: Path) -> list[Path]:
    """Every name that has a meaning in a data set's folder, be it there or not."""
    return [*(folder / f"{split}.jsonl" for split in SPLITS), folder / "vocabulary.json"]


def source_files(labels: Iterable[SceneGraph]) -> list[Path]:
    return list(dict.fromkeys(label.source for label in labels if label.source))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("x", encoding="utf-8", newline="\n") as file:
        file.writelines(lines)
