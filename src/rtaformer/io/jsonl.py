"""Whole label and prediction files, read a line at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from rtaformer.core.coverage import Coverage, CoverageFile
from rtaformer.core.errors import InputError, located
from rtaformer.core.graph import SceneGraph
from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary
from rtaformer.io.files import decode, read_settings, write_json
from rtaformer.io.lines import parse_line
from rtaformer.io.relation_files import SUFFIX

SPLITS = ("train", "val", "test")
VOCABULARY, COVERAGE = "vocabulary.json", "coverage.json"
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


def _in_any_case(folder: Path, name: str) -> Path | None:
    """As on the systems where a data set may have been made."""
    return min((path for path in folder.glob("*.[jJ]???") if path.name.lower() == name), default=None)


def vocabulary_file(folder: Path) -> Path | None:
    return _in_any_case(folder, VOCABULARY)


def vocabulary_beside(labels: Path) -> Vocabulary:
    """The vocabulary of a label file: the `vocabulary.json` in its folder, or else Action Genome's."""
    if (path := vocabulary_file(labels.parent)) is None:
        return ACTION_GENOME
    with located(path):
        return Vocabulary.from_json(read_settings(path))


def coverage_beside(labels: Path, vocabulary: Vocabulary) -> Coverage | None:
    if (path := _in_any_case(labels.parent, COVERAGE)) is None:
        return None
    with located(path):
        return CoverageFile.from_json(read_settings(path)).read(vocabulary)


def _read_sorted(path: Path) -> list[SceneGraph]:
    vocabulary = vocabulary_beside(path)
    coverage, graphs = coverage_beside(path, vocabulary), read_graphs(path, vocabulary, labels=True)
    return sorted((replace(one, coverage=coverage) if coverage else one for one in graphs), key=lambda one: one.key)


def read_labels(path: Path) -> list[SceneGraph]:
    """A label file's frames, in the vocabulary beside it, sorted by video and frame."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a label file in it, such as {path / 'test.jsonl'}")
    if not (graphs := _read_sorted(path)):
        raise InputError(f"{path}: lists no frames")
    return graphs


def read_splits(folder: Path) -> dict[str, list[SceneGraph]]:
    """Those that have frames."""
    paths = {split: folder / f"{split}.jsonl" for split in SPLITS}
    return {split: labels for split, path in paths.items() if path.exists() and (labels := _read_sorted(path))}


def write_names(folder: Path, vocabulary: Vocabulary, coverage: Coverage | None = None) -> None:
    write_json(folder / VOCABULARY, vocabulary.model_dump(mode="json"))
    if coverage:
        write_json(folder / COVERAGE, coverage.names(vocabulary))


def data_set_files(folder: Path) -> list[Path]:
    """Every name that has a meaning in a data set's folder, be it there or not."""
    splits = (folder / f"{split}{suffix}" for suffix in (".jsonl", SUFFIX) for split in SPLITS)
    return [*splits, folder / VOCABULARY, folder / COVERAGE]


def source_files(labels: Iterable[SceneGraph]) -> list[Path]:
    return list(dict.fromkeys(label.source for label in labels if label.source))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("x", encoding="utf-8", newline="\n") as file:
        file.writelines(lines)
