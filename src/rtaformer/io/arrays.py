"""Another model's arrays, as one of our prediction lines."""

import json
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from rtaformer.core.boxes import Floats, to_corners
from rtaformer.core.errors import InputError, located
from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary
from rtaformer.io.lines import parse_line


def prediction_line(
    video: str,
    frame: int,
    *,
    subject_boxes: Any,
    object_boxes: Any,
    objects: Any,
    scores: Any,
    predicates: Any,
    classes: Sequence[str],
    subjects: Any = None,
    boxes: Literal["xyxy", "cxcywh"] = "xyxy",
    size: tuple[int, int] | None = None,
    time: float | None = None,
    vocabulary: Vocabulary = ACTION_GENOME,
) -> str:
    """One frame's N pairs as a line of a prediction file, with its newline. Arrays, tensors and lists all do.

    Boxes [N, 4] are corners in pixels or, with `cxcywh`, centres and sizes as shares of the picture's `size`.
    `objects` and `subjects` [N] are positions in `classes`: your model's own list of names, background and all.
    `scores` [N] and `predicates` [N, P] are probabilities, the latter in the order of the vocabulary.
    """
    with located(f"frame {frame} of {video!r}"):
        count = len(scores)
        ends = {
            "subject_box": _pixels(_array("subject_boxes", subject_boxes, count, 4), boxes, size),
            "object_box": _pixels(_array("object_boxes", object_boxes, count, 4), boxes, size),
            "object": _names("objects", objects, count, classes),
            **({} if subjects is None else {"subject": _names("subjects", subjects, count, classes)}),
            "score": _array("scores", scores, count).tolist(),
            "predicates": [
                {
                    family.name: dict(zip(family.predicates, row[span], strict=True))
                    for family, span in zip(vocabulary.families, vocabulary.spans, strict=True)
                }
                for row in _array("predicates", predicates, count, len(vocabulary.predicates)).tolist()
            ],
        }
        pairs = [dict(zip(ends, pair, strict=True)) for pair in zip(*ends.values(), strict=True)]
        head = {"video": video, "frame": int(frame), "time": time and float(time)}
        head |= {"size": None if size is None else [int(side) for side in size], "pairs": pairs}
        line = json.dumps({key: value for key, value in head.items() if value is not None}, ensure_ascii=False)
        parse_line(line, vocabulary, labels=False)
    return line + "\n"


def _array(name: str, values: Any, *shape: int) -> Floats:
    array = np.array(values.tolist() if hasattr(values, "tolist") else values, float)
    if array.shape != shape and (array.size or shape[0]):
        raise InputError(f"{name} is {list(array.shape)}, and should be {list(shape)}")
    return array.reshape(shape)


def _pixels(boxes: Floats, form: str, size: tuple[int, int] | None) -> Any:
    if form == "xyxy":
        return boxes.tolist()
    if form != "cxcywh" or size is None or boxes.max(initial=0) > 2:
        raise InputError("boxes must be 'xyxy', in pixels, or 'cxcywh', in shares and with the picture's size")
    return (to_corners(boxes) * [*size, *size]).tolist()


def _names(name: str, positions: Any, count: int, classes: Sequence[str]) -> list[str]:
    found = _array(name, positions, count)
    if len(odd := np.setdiff1d(found, np.arange(len(classes)))):
        raise InputError(f"{name} has {odd[0]:g}, which is no position among the {len(classes)} classes")
    return [classes[position] for position in found.astype(int)]
