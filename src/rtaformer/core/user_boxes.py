"""The user's own boxes, in place of the detector's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rtaformer.core.boxes import area, clip
from rtaformer.core.coco import find_object
from rtaformer.core.detections import Detections
from rtaformer.core.errors import InputError
from rtaformer.core.graph import NO_ID, Entities
from rtaformer.core.vocabulary import Vocabulary


class Box(NamedTuple):
    name: str
    corners: Sequence[float]
    score: float = 1.0
    id: int = NO_ID


def from_supervision(detections: Any) -> list[Box]:
    """Anything with the attributes of supervision's `Detections`."""
    if not hasattr(detections, "xyxy"):
        raise InputError(f"detections must be supervision's Detections, not {type(detections).__name__}")
    corners = np.asarray(detections.xyxy, float).reshape(-1, 4).tolist()
    names = getattr(detections, "data", {}).get("class_name", None if corners else [])
    if names is None:
        raise InputError("the detections have no class names; put them in detections.data['class_name']")
    scores, ids = (getattr(detections, key, None) for key in ("confidence", "tracker_id"))
    return [
        Box(str(name), box, 1.0 if scores is None else float(scores[row]), NO_ID if ids is None else int(ids[row]))
        for row, (name, box) in enumerate(zip(names, corners, strict=True))
    ]


def class_of(name: str, vocabulary: Vocabulary) -> int | None:
    if vocabulary.class_names.find(name) == vocabulary.subject_class or name.casefold() == "person":
        return vocabulary.subject_class
    return find_object(name, vocabulary)


def to_detections(boxes: Sequence[Box], size: tuple[int, int], vocabulary: Vocabulary) -> Detections:
    """Less those whose class the vocabulary lacks."""
    corners = np.array([box.corners for box in boxes], float).reshape(-1, 4)
    for box, whole, inside in zip(boxes, corners, area(clip(corners, size)), strict=True):
        where = f"the {box.name} at {whole.round(3).tolist()}"
        if not np.isfinite(whole).all() or (whole[2:] < whole[:2]).any() or not 0 <= box.score <= 1:
            raise InputError(f"{where} needs corners x1, y1, x2, y2 in that order, and a score from 0 to 1")
        if area(whole) > 0 and inside < 0.25 * area(whole):
            raise InputError(
                f"{where} lies outside the picture of {size[0]} × {size[1]}; was it found at another size?"
            )
    if 0 < corners.max(initial=0) <= 1.05:
        raise InputError("no box reaches past 1, so they seem to be in shares of the picture, not pixels")
    known = sorted((box for box in boxes if class_of(box.name, vocabulary) is not None), key=lambda box: -box.score)
    every = Entities(
        vocabulary,
        np.array([class_of(box.name, vocabulary) for box in known], np.intp),
        np.array([box.corners for box in known], float).reshape(-1, 4),
        np.array([box.id for box in known], np.intp),
    )
    people, things = (np.flatnonzero((every.classes == vocabulary.subject_class) == side) for side in (True, False))
    scores = np.array([max(box.score, 1e-3) for box in known])[things]
    return Detections.given(every.select(people), every.select(things), scores)
