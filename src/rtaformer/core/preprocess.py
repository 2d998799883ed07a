"""From a picture, and the boxes that a task gives, to the arrays that `parse` takes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rtaformer.core.boxes import Ints, clip, from_corners
from rtaformer.core.config import ModelConfig
from rtaformer.core.errors import InputError
from rtaformer.core.graph import Entities, SceneGraph

Arrays = dict[str, NDArray[Any]]
"""By their names in an export."""

MAX_ASPECT = 8
EMPTY = -1
"""The class of a query that was given no pair."""


def input_size(size: tuple[int, int], config: ModelConfig) -> tuple[int, int]:
    if not config.picture.keep_aspect:
        return config.picture.size
    aspect = min(max(size[0] / size[1], 1 / MAX_ASPECT), MAX_ASPECT)
    height, step = math.sqrt(math.prod(config.picture.size) / aspect), config.backbone.multiple
    return max(1, round(height * aspect / step)) * step, max(1, round(height / step)) * step


def to_pixels(picture: Image.Image, config: ModelConfig) -> Arrays:
    """One RGB picture's `pixels` [1, 3, H, W], as bytes, and its `aspect` [1]."""
    resized = picture.resize(input_size(picture.size, config), Image.Resampling.BILINEAR)
    pixels = np.array(resized).transpose(2, 0, 1)
    return {"pixels": pixels[None], "aspect": np.array([picture.width / picture.height], np.float32)}


def batched(frames: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([frame[name] for frame in frames]) for name in frames[0]}


def no_pairs(config: ModelConfig, frames: int = 1) -> Arrays:
    """The rest of the inputs of `parse`, for frames in which nothing is given. An SGDET model has none."""
    if not config.task.gives_boxes:
        return {}
    shape = frames, config.spatial.queries
    return {"boxes": np.zeros((*shape, 2, 4), np.float32), "objects": np.full(shape, EMPTY, np.int64)}


class Given(NamedTuple):
    """What SGCLS and PredCLS tell a model of a labelled frame: its entities, and which are subjects and objects.

    Every subject is paired with every object, so the model is not told which of them the labels relate.
    """

    entities: Entities
    ends: Ints
    """[N, 2]"""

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
        vocabulary = config.vocabulary
        # SGCLS is told no class, not even by way of the model's output.
        names = label.entities.names if config.task.gives_classes else [vocabulary.subject] * len(label.entities)
        classes = np.array([vocabulary.class_names.index(name) for name in names], np.intp)
        entities = Entities(vocabulary, classes, label.entities.boxes, label.entities.ids)
        return cls(entities, np.array(ends, np.intp).reshape(-1, 2))

    def arrays(self, size: tuple[int, int], config: ModelConfig) -> Arrays:
        """`boxes` [1, Q, 2, 4] and `objects` [1, Q], a pair to a query."""
        arrays, used = no_pairs(config), np.s_[0, : len(self.ends)]
        arrays["boxes"][used] = from_corners(clip(self.entities.boxes[self.ends], size) / (size * 2))
        arrays["objects"][used] = self.entities.classes[self.ends[:, 1]] if config.task.gives_classes else 0
        return arrays
