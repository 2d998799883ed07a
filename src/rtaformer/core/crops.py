"""From a picture and its detections to what a model with a detector reads: a crop and some boxes for each person."""

from typing import Any

import numpy as np
from PIL import Image

from rtaformer.core.boxes import Floats, area, clip, from_corners, paired_iou
from rtaformer.core.config import ModelConfig
from rtaformer.core.detections import UNKNOWN, Detections
from rtaformer.core.graph import NO_ID, Entities
from rtaformer.core.preprocess import Arrays, Given, channels_first

MARGINS = np.array([-0.35, -0.12, 0.35, 0.15])
"""Of a crop around its person, as shares of their longer side."""

ANCHORS = np.array(
    [
        *((x, y, 0.34, 0.22) for x in (-0.2, 0.0, 0.2) for y in (0.25, 0.47)),  # what is in the hands
        (0, 0.42, 0.5, 0.45),  # what is in the arms, or worn
        *((x, 0.5, 0.4, 1.2) for x in (-0.33, 0.33)),  # a door or a cupboard
        (0, 0.45, 0.55, 1.15),  # a doorway
        (0, 0.72, 0.75, 0.56),  # a seat
        (0, 0.97, 1.3, 0.36),  # the floor
        (0, 0.82, 1.5, 0.66),  # a bed or a table
    ]
)
"""Boxes to name besides the detector's, which is blind to much that people handle. Each is its offset from the
person's middle, its centre down their box, its width and its height. The first and the third are in shares of the
person's longer side."""
SEAT, FLOOR = 10, 11
"""Positions among them. From the first on, they are under the person."""


def blank_crops(config: ModelConfig, people: int = 1) -> Arrays:
    """A network needs one crop at least, even of a frame with nobody in it."""
    assert config.detector
    things, (width, height) = config.spatial.queries // config.detector.people, config.picture.size
    return {
        "pixels": np.zeros((1, people, 3, height, width), np.uint8),
        "aspect": np.ones(1, np.float32),
        "boxes": np.zeros((1, people, 2 + things, 4), np.float32),
        "hints": np.zeros((1, people, things, len(config.vocabulary.objects) + 3), np.float32),
    }


def crop_people(
    picture: Image.Image, size: tuple[int, int], found: Detections, config: ModelConfig
) -> tuple[Arrays, Given]:
    """The inputs of `parse`, and which person and thing each query holds."""
    assert config.detector
    people = found.people.select(np.arange(min(len(found.people), config.detector.people)))
    inputs = blank_crops(config, max(1, len(people)))
    inputs["aspect"][0], room = size[0] / size[1], inputs["hints"].shape[2]
    low, high = np.tile(np.reshape((0, 0, *size) if found.bounds is None else found.bounds, (2, 2)), 2)
    scale = np.divide(picture.size * 2, size * 2)
    inside = np.round(np.append(low[:2], high[2:]) * scale)
    picture = picture.crop(tuple(inside))  # Or resampling would reach into the black bars.
    every, ends, slots = [people], [], list[int]()
    for index, person in enumerate(people.boxes):
        longer = max(*(person[2:] - person[:2]), 1)
        crop = np.clip(person + MARGINS * longer, low, high)
        anchors = (
            np.empty((0, 4))
            if found.bounds is None
            else np.clip(_anchors(person, longer), crop[[0, 1, 0, 1]], crop[[2, 3, 2, 3]])
        )
        rows = _nearest(found, person, crop)[: room - len(anchors)]
        things = Entities(
            config.vocabulary,
            np.append(found.things.classes[rows], [UNKNOWN] * len(anchors)).astype(np.intp),
            np.vstack([found.things.boxes[rows], anchors]),
            np.append(found.things.ids[rows], [NO_ID] * len(anchors)).astype(np.intp),
        )
        first, count = sum(map(len, every)), len(things)
        every.append(things)
        ends += [(index, first + thing) for thing in range(count)]
        slots += range(index * room, index * room + count)

        if area(crop) > 0:
            window = np.clip(crop * scale - inside[[0, 1, 0, 1]], 0, picture.size * 2)
            inputs["pixels"][0, index] = channels_first(picture, config.picture.size, tuple(window))
        inputs["boxes"][0, index, : 2 + count] = from_corners(
            clip(np.vstack([crop, person, things.boxes]), size) / (size * 2)
        )
        hints = inputs["hints"][0, index]
        hints[: len(rows), :-2] = np.column_stack([found.hints[rows], found.scores[rows]])
        hints[:count, -2], hints[:count, -1] = things.classes != UNKNOWN, 1
    return inputs, Given(
        Entities.joined(every),
        np.array(ends, np.intp).reshape(-1, 2),
        np.array(slots, np.intp),
        found.task,
        found.bounds,
        people,
    )


def _anchors(person: Floats, longer: float) -> Floats:
    across, down, width, height = ANCHORS.T
    middle, tall = (person[0] + person[2]) / 2, person[3] - person[1]
    centres = np.column_stack([middle + across * longer, person[1] + down * tall])
    halves = np.column_stack([width * longer, height * tall]) / 2
    return np.hstack([centres - halves, centres + halves])


def _nearest(found: Detections, person: Floats, crop: Floats) -> Any:
    """The things to try with this person: the user's by distance, and a detector's best in the crop."""
    boxes = found.things.boxes
    if found.bounds is None:
        gaps = np.maximum(np.maximum(boxes[:, :2] - person[2:], person[:2] - boxes[:, 2:]), 0)
        return np.argsort(np.hypot(*gaps.T), kind="stable")
    overlap = paired_iou(boxes, crop)
    shared = overlap * (area(boxes) + area(crop)) / (1 + overlap)
    return np.flatnonzero(shared > 0.25 * np.minimum(area(boxes), area(crop)))
