"""What a model reads of a frame, whichever source of pairs it has. Streams and training both start here."""

import numpy as np
from PIL import Image

from rtaformer.core.config import ModelConfig
from rtaformer.core.crops import blank_crops, crop_people
from rtaformer.core.detections import Detect, Detections, detect
from rtaformer.core.graph import SceneGraph
from rtaformer.core.preprocess import Arrays, Given, no_pairs, to_pixels
from rtaformer.core.protocols import Task

Boxes = Detections | Given


def boxes_of(label: SceneGraph, config: ModelConfig, task: Task) -> Boxes | None:
    """What the task tells this model of a labelled frame."""
    if not task.gives_boxes:
        return None
    return Detections.of(label, config, task) if config.detector else Given.of(label, config)


def model_inputs(
    picture: Image.Image, size: tuple[int, int], config: ModelConfig, detector: Detect, boxes: Boxes | None = None
) -> tuple[Arrays, Given | None]:
    """The inputs of `parse` and, unless the network finds its own boxes, the pair that each query holds."""
    if isinstance(boxes, Given):
        return to_pixels(picture, config) | boxes.arrays(size, config), boxes
    if config.detector:
        return crop_people(picture, size, boxes or detect(picture, size, config, detector), config)
    return to_pixels(picture, config), None


def example_inputs(config: ModelConfig) -> Arrays:
    """Of one blank frame, to trace or to check an export by."""
    if config.detector:
        return blank_crops(config, people=2)
    return {"pixels": np.zeros((1, 3, 112, 140), np.uint8), "aspect": np.ones(1, np.float32), **no_pairs(config)}
