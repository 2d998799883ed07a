"""From a picture, and the boxes that a task gives, to the arrays that `parse` takes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rtaformer.core.boxes import Floats, Ints, clip, from_corners
from rtaformer.core.config import ModelConfig
from rtaformer.core.errors import InputError
from rtaformer.core.graph import Entities, SceneGraph
from rtaformer.core.protocols import Task
from rtaformer.core.vocabulary import Vocabulary

Arrays = dict[str, NDArray[Any]]
"""By their names in an export."""

MAX_ASPECT = 8
EMPTY = -1
"""The class of a query that was given no pair."""


def input_size(size: tuple[int, int], config: ModelConfig) -> tuple[int, int]:
    picture = config.picture
    return _shaped_as(size, math.prod(picture.size), config.backbone.multiple) if picture.keep_aspect else picture.size


def _shaped_as(size: tuple[int, int], area: int, step: int = 1) -> tuple[int, int]:
    aspect = min(max(size[0] / size[1], 1 / MAX_ASPECT), MAX_ASPECT)
    height = math.sqrt(area / aspect)
    return max(1, round(height * aspect / step)) * step, max(1, round(height / step)) * step


def channels_first(picture: Image.Image, size: tuple[int, int], box: Any = None) -> NDArray[np.uint8]:
    return np.array(picture.resize(size, Image.Resampling.BILINEAR, box)).transpose(2, 0, 1)


def pixels_at(picture: Image.Image, area: int) -> Arrays:
    return {"pixels": channels_first(picture, _shaped_as(picture.size, area))[None]}


def to_pixels(picture: Image.Image, config: ModelConfig) -> Arrays:
    """One RGB picture's `pixels` [1, 3, H, W], as bytes, and its `aspect` [1]."""
    pixels = channels_first(picture, input_size(picture.size, config))
    return {"pixels": pixels[None], "aspect": np.array([picture.width / picture.height], np.float32)}


def batched(frames: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([frame[name] for frame in frames]) for name in frames[0]}


def no_pairs(config: ModelConfig) -> Arrays:
    """The rest of the inputs of `parse`, for a frame in which nothing is given. An SGDET model has none."""
    if not config.task.gives_boxes:
        return {}
    shape = 1, config.spatial.queries
    return {"boxes": np.zeros((*shape, 2, 4), np.float32), "objects": np.full(shape, EMPTY, np.int64)}


def given_entities(label: SceneGraph, vocabulary: Vocabulary, task: Task) -> Entities:
    """In a model's vocabulary. SGCLS is told no class, not even by way of the model's output."""
    names = label.entities.names if task.gives_classes else [vocabulary.subject] * len(label.entities)
    classes = np.array([vocabulary.class_names.index(name) for name in names], np.intp)
    return Entities(vocabulary, classes, label.entities.boxes, label.entities.ids)


class Given(NamedTuple):
    """What SGCLS and PredCLS tell a model of a labelled frame: its entities, and which are subjects and objects.

    Every subject is paired with every object, so the model is not told which of them the labels relate.
    """

    entities: Entities
    ends: Ints
    """[N, 2]"""
    queries: Ints
    """[N] the query that holds each pair."""
    task: Task
    """SGDET for the boxes of a detector or of the user, which `core.crops` pairs."""
    bounds: Floats | None = None
    """A detector's boxes only propose, and the network may move them within these corners."""
    people: Entities | None = None
    """Those whom `core.crops` has cropped, in order."""

    @classmethod
    def of(cls, label: SceneGraph, config: ModelConfig) -> "Given | None":
        if not config.task.gives_boxes:
            return None
        subjects, objects = (np.unique(side).tolist() for side in label.ends.T)
        if (count := len(subjects) * len(objects) - len({*subjects} & {*objects})) > config.spatial.queries:
            raise InputError(
                f"{label.origin}: its boxes make {count} pairs, and this model takes {config.spatial.queries}. Give "
                "each person or thing one box or one id in all its pairs, or train with more model.spatial.queries"
            )
        ends = [(subject, thing) for subject in subjects for thing in objects if subject != thing]
        entities = given_entities(label, config.vocabulary, config.task)
        return cls(entities, np.array(ends, np.intp).reshape(-1, 2), np.arange(len(ends)), config.task)

    def arrays(self, size: tuple[int, int], config: ModelConfig) -> Arrays:
        """`boxes` [1, Q, 2, 4] and `objects` [1, Q], a pair to a query."""
        arrays, used = no_pairs(config), np.s_[0, : len(self.ends)]
        arrays["boxes"][used] = from_corners(clip(self.entities.boxes[self.ends], size) / (size * 2))
        arrays["objects"][used] = self.entities.classes[self.ends[:, 1]] if config.task.gives_classes else 0
        return arrays
