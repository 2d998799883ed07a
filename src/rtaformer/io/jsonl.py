"""Whole label and prediction files, read a line at a time."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from rtaformer.core.coverage import Coverage, CoverageFile
from rtaformer.core.errors import InputError, located
from rtaformer.core.graph import SceneGraph
from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary
from rtaformer.io.files import decode, read_settings, write_json
from rtaformer.io.lines import parse_line
from rtaformer.io.relation_files import SUFFIX
from rtaformer.io.workers import in_order, processes

SPLITS = ("train", "val", "test")
VOCABULARY, COVERAGE = "vocabulary.json", "coverage.json"
MAX_LINE_BYTES = 32 * 2**20
LARGE, PIECE = 64 * 2**20, 4 * 2**20
"""In bytes: a file that is worth starting other processes for, and how much of it one takes at a time."""
MOST_WORKERS = 4
"""More would only wait for the process that uses their graphs."""

Parsed = SceneGraph | InputError | None
"""What a line holds. It does not yet know its number, so any piece of a file can be parsed alone."""


class _TooLong(InputError):
    """Where the next line starts is not worth finding out."""


def read_graphs(
    path: Path,
    vocabulary: Vocabulary,
    *,
    labels: bool,
    on_fault: Callable[[InputError], None] | None = None,
    workers: int = 1,
) -> Iterator[SceneGraph]:
    """A bad line raises or, with `on_fault`, is reported and skipped. Several `workers` may parse a large file."""
    parsed: Iterable[Parsed]
    if (workers := min(workers, MOST_WORKERS)) > 1 and path.stat().st_size > LARGE:
        parse = partial(_parse_piece, path, vocabulary, labels)
        parsed = chain.from_iterable(in_order(processes(workers), parse, _pieces(path), 2 * workers))
    else:
        parsed = _parse(path, vocabulary, labels)
    seen: dict[tuple[str, int], int] = {}
    for number, held in enumerate(parsed, 1):
        origin = f"{path}, line {number}"
        if isinstance(held, SceneGraph):
            if (first := seen.setdefault(held.key, number)) == number:
                yield replace(held, origin=origin)
                continue
            held = InputError(f"frame {held.frame} of {held.video!r} is listed twice, first on line {first}")
        if held is not None:
            if on_fault is None or isinstance(held, _TooLong):
                raise InputError(f"{origin}: {held}")
            on_fault(InputError(f"{origin}: {held}"))


def _pieces(path: Path) -> Iterator[range]:
    """Runs of bytes that hold whole lines."""
    start, size = 0, path.stat().st_size
    with path.open("rb") as file:
        while start < size:
            end = file.seek(start + PIECE) + len(file.readline(MAX_LINE_BYTES))
            yield range(start, start := end)


def _parse_piece(path: Path, vocabulary: Vocabulary, labels: bool, piece: range) -> list[Parsed]:
    return list(_parse(path, vocabulary, labels, piece))


def _parse(path: Path, vocabulary: Vocabulary, labels: bool, piece: range = range(sys.maxsize)) -> Iterator[Parsed]:
    folder = path.parent
    with path.open("rb", buffering=2**18) as file:
        at = piece.start and file.seek(piece.start)  # A pipe cannot seek.
        while at < piece.stop and (data := file.readline(MAX_LINE_BYTES)):
            at += len(data)
            try:
                if len(data) == MAX_LINE_BYTES:
                    raise _TooLong(f"longer than {MAX_LINE_BYTES >> 20} MB; expected one frame a line")
                text = decode(data).strip()
                yield parse_line(text, vocabulary, labels=labels, folder=folder) if text else None
            except InputError as error:
                yield error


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
