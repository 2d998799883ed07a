"""One line of a label or prediction file, to and from a `SceneGraph`."""

import json
import unicodedata
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Discriminator, Field, NonNegativeInt, PositiveInt, Tag

from rtaformer.core.boxes import Floats
from rtaformer.core.errors import InputError
from rtaformer.core.graph import NO_ID, SceneGraph
from rtaformer.core.schema import Strict
from rtaformer.core.vocabulary import Vocabulary

MAX_PAIRS = 2000
ID_KEYS = "id", "subject_id", "object_id"

Score = Annotated[float, Field(ge=0, le=1)]
Id = Annotated[int, Field(ge=-(2**62), le=2**62)]
Corner = Annotated[float, Field(ge=-1e6, le=1e6)]
Box = Annotated[list[Corner], Field(min_length=4, max_length=4)]
Predicates = Annotated[
    Annotated[list[str], Tag("<names>")] | Annotated[dict[str, Score], Tag("<scores>")],
    Discriminator(lambda value: "<scores>" if isinstance(value, dict) else "<names>"),
]


class _Pair(Strict):
    id: Id | None = None
    subject: str | None = None
    subject_id: Id | None = None
    object_id: Id | None = None
    subject_box: Box
    object_box: Box
    object: str
    score: Score | None = None
    predicates: dict[str, Predicates]


class _Line(Strict):
    video: str = Field(min_length=1, coerce_numbers_to_str=True)
    frame: NonNegativeInt
    time: float | None = None
    source: str | None = None
    size: tuple[PositiveInt, PositiveInt] | None = None
    pairs: list[_Pair] = Field(max_length=MAX_PAIRS)


def parse_line(
    text: str, vocabulary: Vocabulary, *, labels: bool, folder: Path = Path(), origin: str = ""
) -> SceneGraph:
    """`labels` refuses scores. Without it either kind is read, and a listed predicate scores 1."""
    if not (text.startswith("{") and text.rstrip().endswith("}")):
        raise InputError("not valid JSON Lines: each line must be one whole frame, from { to }")
    line = _Line.from_json(text)
    classes, rows = [], []
    labelled = np.zeros((len(line.pairs), len(vocabulary.families)), bool)
    for number, pair in enumerate(line.pairs):
        try:
            _check_kind(pair, labels)
            classes.append(_classes(pair, vocabulary, labels))
            row, families = _predicates(pair, vocabulary, labels)
        except InputError as error:
            raise InputError(f"pairs.{number}: {error}") from None
        rows.append(row)
        labelled[number, families] = True
    ids = [[NO_ID if id is None else id for id in (pair.id, pair.subject_id, pair.object_id)] for pair in line.pairs]
    pair_ids, entity_ids = np.split(np.array(ids, np.intp).reshape(-1, 3), [1], 1)
    return SceneGraph.from_pairs(
        vocabulary,
        np.array(classes, np.intp).reshape(-1, 2),
        _boxes(line.pairs),
        entity_ids,
        video=unicodedata.normalize("NFC", line.video),
        frame=line.frame,
        time=line.time,
        size=line.size,
        scores=np.array([1.0 if pair.score is None else pair.score for pair in line.pairs]),
        predicates=np.array(rows, float).reshape(-1, len(vocabulary.predicates)),
        labelled=labelled,
        ids=pair_ids[:, 0],
        source=folder / line.source.replace("\\", "/") if line.source else None,
        origin=origin,
    )


def _check_kind(pair: _Pair, labels: bool) -> None:
    scored = any(isinstance(given, dict) for given in pair.predicates.values())
    if labels and (scored or pair.score is not None):
        raise InputError("has scores, so this is a prediction file; labels list predicates by name")
    if scored and pair.score is None:
        raise InputError("score is missing")


def _classes(pair: _Pair, vocabulary: Vocabulary, labels: bool) -> tuple[int, int]:
    subject = vocabulary.subject_class if pair.subject is None else vocabulary.class_names.index(pair.subject)
    # OED can call an object "person". Such a pair never matches, but it takes its place in the ranking.
    thing = None if labels else vocabulary.class_names.find(pair.object)
    return subject, vocabulary.object_names.index(pair.object) if thing is None else thing


def _predicates(pair: _Pair, vocabulary: Vocabulary, labels: bool) -> tuple[list[float], list[int]]:
    row, families = [0.0] * len(vocabulary.predicates), []
    for name, given in pair.predicates.items():
        index = vocabulary.family_names.index(name)
        family, start = vocabulary.families[index], vocabulary.spans[index].start
        columns = [start + family.names.index(predicate) for predicate in given]
        if index in families or (isinstance(given, dict) and len(set(columns)) < len(columns)):
            raise InputError(f"{family.name} or one of its predicates is given under two spellings")
        families.append(index)
        if isinstance(given, dict):
            for column, score in zip(columns, given.values(), strict=True):
                row[column] = score
            continue
        if labels and family.exclusive and len(set(columns)) != 1:
            raise InputError(f"{family.name} takes exactly one predicate, not {given}; leave it out if unknown")
        for column in columns:
            row[column] = row[column] + 1 if labels else 1
    return row, families


def _boxes(pairs: list[_Pair]) -> Floats:
    boxes = np.array([pair.subject_box + pair.object_box for pair in pairs], float).reshape(-1, 2, 4)
    for number, end in np.argwhere((boxes[..., 2:] < boxes[..., :2]).any(-1)):
        name = f"pairs.{number}.{('subject', 'object')[end]}_box"
        raise InputError(f"{name}: {boxes[number, end].tolist()} is inverted; a box is x1, y1, x2, y2")
    return boxes


def format_line(graph: SceneGraph, *, labels: bool = False, source: str | None = None) -> str:
    """The graph as one line, with its newline. `source` is the video or picture as the file should name it."""
    vocabulary, pairs = graph.vocabulary, []
    digits = 6 if labels else 2
    ids = np.column_stack([np.full(len(graph), NO_ID) if graph.ids is None else graph.ids, graph.entity_ids]).tolist()
    for pair, (subject, thing) in enumerate(graph.classes.tolist()):
        predicates: dict[str, Any] = {}
        for index in np.flatnonzero(graph.labelled[pair]):
            family = vocabulary.families[index]
            values = zip(family.predicates, graph.predicates[pair, vocabulary.spans[index]].tolist(), strict=True)
            if labels:
                predicates[family.name] = [predicate for predicate, count in values for _ in range(int(count))]
            else:
                predicates[family.name] = {predicate: _short(score) for predicate, score in values}
        pairs.append(
            {
                **{key: id for key, id in zip(ID_KEYS, ids[pair], strict=True) if id != NO_ID},
                **({} if subject == vocabulary.subject_class else {"subject": vocabulary.classes[subject]}),
                "subject_box": graph.subject_boxes[pair].round(digits).tolist(),
                "object_box": graph.object_boxes[pair].round(digits).tolist(),
                "object": vocabulary.classes[thing],
                **({} if labels else {"score": _short(graph.scores[pair])}),
                "predicates": predicates,
            }
        )
    head = {"video": graph.video, "frame": graph.frame, "time": graph.time, "source": source, "size": graph.size}
    line = {key: value for key, value in head.items() if value is not None} | {"pairs": pairs}
    return json.dumps(line, ensure_ascii=False, allow_nan=False) + "\n"


def _short(score: float) -> float:
    """Six significant digits: small scores keep their order, which rounding to decimals would turn into ties."""
    return float(f"{score:.6g}")
