"""The boxes that a model with a detector starts from: DETR's, a label's or the user's."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from rtaformer.core.boxes import Floats, iou, nested, to_corners, unrepeated
from rtaformer.core.coco import COCO_PERSON, class_map
from rtaformer.core.config import ModelConfig
from rtaformer.core.errors import InputError
from rtaformer.core.graph import NO_ID, Entities, SceneGraph
from rtaformer.core.preprocess import Arrays, given_entities, pixels_at
from rtaformer.core.protocols import Task

Detect = Callable[[Arrays], Arrays]
"""From `pixels` to COCO's `probabilities` [1, Q, 92] and `boxes` [1, Q, 4]."""

PERSON = 0.7
"""The least probability of a person."""
UPRIGHT, LYING = 0.08, 0.27
"""Small things pass for people, above all in a turned picture, so one must span this share of its longer side."""
SAME_BOX = 0.7
BLACK = 24
"""A bar has no pixel brighter than this, but for a twentieth of them."""
UNKNOWN = -1
"""The class of a thing that the model is to name."""


class Detections(NamedTuple):
    """A frame's people, best first, and its things. Boxes are pixel corners."""

    people: Entities
    things: Entities
    """Their class is `UNKNOWN` unless it is given."""
    scores: Floats
    """[things] how likely each is to be a thing at all."""
    hints: Floats
    """[things, C] how likely it is to be each object."""
    bounds: Floats | None = None
    """A detector's: the part of the picture that it read. Given boxes have none, and nothing is added to them."""
    task: Task = Task.SGDET
    """Another if they are a label's."""

    @classmethod
    def given(cls, people: Entities, things: Entities, scores: Floats | None = None) -> "Detections":
        scores = np.ones(len(things)) if scores is None else scores
        known = things.classes[:, None] == np.arange(len(things.vocabulary.objects))
        return cls(people, things, scores, known * scores[:, None])

    @classmethod
    def of(cls, label: SceneGraph, config: ModelConfig, task: Task) -> "Detections":
        assert config.detector
        entities, most = given_entities(label, config.vocabulary, task), config.detector.people
        people, things = (entities.select(np.unique(side)) for side in label.ends.T)
        if len(people) > most or len(things) > config.spatial.queries // most:
            raise InputError(
                f"{label.origin}: has {len(people)} subjects and {len(things)} objects, and this model takes "
                f"{most} and {config.spatial.queries // most}. Give each one box or one id in all its pairs"
            )
        if not task.gives_classes:
            things = replace(things, classes=np.full(len(things), UNKNOWN))
        return cls.given(people, things)._replace(task=task)


def inside_bars(picture: Image.Image) -> tuple[int, int, int, int]:
    """The part of a picture that is within its black bars."""
    lit = np.asarray(picture.convert("L")) > BLACK
    columns, rows = (np.flatnonzero(lit.mean(axis) > 0.05) for axis in (0, 1))
    if min(len(columns), len(rows)) < 16:
        return 0, 0, *picture.size
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1


def detect(picture: Image.Image, size: tuple[int, int], config: ModelConfig, run: Detect) -> Detections:
    """`size` is the one that boxes refer to. With nobody found, it looks for somebody who is lying down."""
    assert config.detector
    vocabulary, area = config.vocabulary, math.prod(config.detector.size)

    inside = inside_bars(picture)
    bounds, picture = np.multiply(inside, size * 2) / (picture.size * 2), picture.crop(inside)

    def look(turns: int) -> tuple[Floats, Floats]:
        found = run(pixels_at(picture.rotate(90 * turns, expand=True), area))
        boxes = to_corners(found["boxes"][0]).astype(float)
        for _ in range(turns):
            boxes = boxes[:, [3, 0, 1, 2]] * (-1, 1, -1, 1) + (1, 0, 1, 0)
        return found["probabilities"][0].astype(float), np.tile(bounds[:2], 2) + boxes.clip(0, 1) * np.tile(
            bounds[2:] - bounds[:2], 2
        )

    coco, boxes = look(0)
    longer = (bounds[2:] - bounds[:2]).max()
    people = _people(coco, boxes, UPRIGHT * longer)
    for turns in (1, 3):
        if not len(people):
            people = _people(*look(turns), LYING * longer)
    scores = 1 - coco[:, -1] - coco[:, COCO_PERSON]
    order = np.argsort(-scores, kind="stable")
    order = order[coco[order, COCO_PERSON] < 0.5]
    order = order[unrepeated(iou(boxes[order], boxes[order]) > SAME_BOX)]

    def entities(boxes: Floats, kind: int) -> Entities:
        return Entities(vocabulary, np.full(len(boxes), kind), boxes, np.full(len(boxes), NO_ID))

    hints = np.einsum("nk,kc->nc", coco[order], class_map(vocabulary))  # `@` would set BLAS's threads spinning.
    return Detections(
        entities(people, vocabulary.subject_class), entities(boxes[order], UNKNOWN), scores[order], hints, bounds
    )


def _people(coco: Floats, boxes: Floats, least: float) -> Floats:
    order = np.argsort(-coco[:, COCO_PERSON], kind="stable")
    boxes = boxes[order[coco[order, COCO_PERSON] >= PERSON]]
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2]).max(1) >= least]
    # A detector also takes a pair of legs for a second person.
    return boxes[unrepeated((iou(boxes, boxes) > 0.5) | (nested(boxes) > 0.85))]
