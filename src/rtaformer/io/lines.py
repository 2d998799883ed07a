"""One line of a label or prediction file, to and from a `SceneGraph`."""

import json
import unicodedata
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Discriminator, Field, NonNegativeInt, PositiveInt, Tag
from typing_extensions import TypedDict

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


class _Pair(TypedDict):
    """Not a model: a line may have hundreds, and a dictionary is quicker to make."""

    id: Annotated[Id | None, Field(default=None)]
    subject: Annotated[str | None, Field(default=None)]
    subject_id: Annotated[Id | None, Field(default=None)]
    object_id: Annotated[Id | None, Field(default=None)]
    subject_box: Box
    object_box: Box
    object: str
    score: Annotated[Score | None, Field(default=None)]
    predicates: dict[str, Predicates]


class _Line(Strict):
    video: str = Field(min_length=1, coerce_numbers_to_str=True)
    frame: NonNegativeInt
    time: float | None = None
    source: str | None = None
    size: tuple[PositiveInt, PositiveInt] | None = None
    pairs: list[_Pair] = Field(max_length=MAX_PAIRS)


def parse_line(text: str, vocabulary: Vocabulary, *, labels: bool, folder: Path = Path()) -> SceneGraph:
    """`labels` refuses scores. Without it either kind is read, and a listed predicate scores 1."""
    if not (text.startswith("{") and text.rstrip().endswith("}")):
        raise InputError("not valid JSON Lines: each line must be one whole frame, from { to }")
    line = _Line.from_json(text)
    classes, spellings = list[int](), dict[object, _Spelling]()
    for number, pair in enumerate(line.pairs):
        families = pair["predicates"].values()
        key = pair["score"] is None, *pair["predicates"], *map(type, families), *map(tuple, families)
        try:
            if (spelling := spellings.get(key)) is None:
                spelling = spellings[key] = _Spelling(pair, vocabulary, labels)
            classes += _classes(pair, vocabulary, labels)
        except InputError as error:
            raise InputError(f"pairs.{number}: {error}") from None
        spelling.pairs.append(number)
        for given in families:
            if isinstance(given, dict):
                spelling.scores += given.values()
    predicates = np.empty((len(line.pairs), len(vocabulary.predicates)))
    labelled = np.empty((len(line.pairs), len(vocabulary.families)), bool)
    for spelling in spellings.values():
        predicates[spelling.pairs], labelled[spelling.pairs] = spelling.rows(), spelling.labelled
    ids = [
        NO_ID if id is None else id for pair in line.pairs for id in (pair["id"], pair["subject_id"], pair["object_id"])
    ]
    id_rows = np.array(ids, np.intp).reshape(-1, 3)
    return SceneGraph.from_pairs(
        vocabulary,
        np.array(classes, np.intp).reshape(-1, 2),
        _boxes(line.pairs),
        id_rows[:, 1:],
        video=unicodedata.normalize("NFC", line.video),
        frame=line.frame,
        time=line.time,
        size=line.size,
        scores=np.array([1.0 if pair["score"] is None else pair["score"] for pair in line.pairs]),
        predicates=predicates,
        labelled=labelled,
        ids=id_rows[:, 0],
        source=folder / line.source.replace("\\", "/") if line.source else None,
    )


def _check_kind(pair: _Pair, labels: bool) -> None:
    scored = any(isinstance(given, dict) for given in pair["predicates"].values())
    if labels and (scored or pair["score"] is not None):
        raise InputError("has scores, so this is a prediction file; labels list predicates by name")
    if scored and pair["score"] is None:
        raise InputError("score is missing")


def _classes(pair: _Pair, vocabulary: Vocabulary, labels: bool) -> tuple[int, int]:
    subject = vocabulary.subject_class if pair["subject"] is None else vocabulary.class_names.index(pair["subject"])
    # OED can call an object "person". Such a pair never matches, but it takes its place in the ranking.
    thing = None if labels else vocabulary.class_names.find(pair["object"])
    return subject, vocabulary.object_names.index(pair["object"]) if thing is None else thing


class _Spelling:
    """The pairs of a line that name the same predicates in the same order, which are then looked up once."""

    def __init__(self, pair: _Pair, vocabulary: Vocabulary, labels: bool) -> None:
        _check_kind(pair, labels)
        self.pairs, self.scores, self._scored = list[int](), list[float](), list[int]()
        self.labelled, self._listed = [False] * len(vocabulary.families), [0.0] * len(vocabulary.predicates)
        for name, given in pair["predicates"].items():
            index = vocabulary.family_names.index(name)
            family, start = vocabulary.families[index], vocabulary.spans[index].start
            columns = [start + family.names.index(predicate) for predicate in given]
            if self.labelled[index] or (isinstance(given, dict) and len(set(columns)) < len(columns)):
                raise InputError(f"{family.name} or one of its predicates is given under two spellings")
            self.labelled[index] = True
            if isinstance(given, dict):
                self._scored += columns
                continue
            if labels and family.exclusive and len(set(columns)) != 1:
                raise InputError(f"{family.name} takes exactly one predicate, not {given}; leave it out if unknown")
            for column in columns:
                self._listed[column] = self._listed[column] + 1 if labels else 1

    def rows(self) -> Floats | list[float]:
        if not self._scored:
            return self._listed
        rows = np.tile(self._listed, (len(self.pairs), 1))
        rows[:, self._scored] = np.fromiter(self.scores, float).reshape(len(self.pairs), -1)
        return rows


def _boxes(pairs: list[_Pair]) -> Floats:
    corners = chain.from_iterable(pair["subject_box"] + pair["object_box"] for pair in pairs)
    boxes = np.fromiter(corners, float).reshape(-1, 2, 4)
    if (inverted := boxes[..., 2:] < boxes[..., :2]).any():
        number, end, _ = np.argwhere(inverted)[0]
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
