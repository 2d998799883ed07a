"""Boxes as NumPy arrays of corners: x1, y1, x2, y2 on the last axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]


def area(boxes: Floats, extra: float = 0.0) -> Floats:
    return (boxes[..., 2] - boxes[..., 0] + extra) * (boxes[..., 3] - boxes[..., 1] + extra)


def iou(first: Floats, second: Floats, extra: float = 0.0) -> Floats:
    """Overlap of every box [N, 4] with every box [M, 4], as [N, M]. `extra` is added to every side's length."""
    return paired_iou(first[:, None], second[None], extra)


def nested(boxes: Floats) -> Floats:
    """[N, N] the share of the smaller of two boxes that lies in the larger."""
    overlap, a, b = iou(boxes, boxes), area(boxes)[:, None], area(boxes)
    return overlap * (a + b) / (1 + overlap) / np.maximum(np.minimum(a, b), 1e-30)


def paired_iou(a: Floats, b: Floats, extra: float = 0.0) -> Floats:
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0]) + extra
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1]) + extra
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    return shared / np.maximum(area(a, extra) + area(b, extra) - shared, 1e-30)


def unrepeated(same: Bools) -> Bools:
    """Non-maximum suppression: of N boxes, best first, those that are not the `same` [N, N] as one that is kept."""
    keep = np.zeros(len(same), bool)
    for row in range(len(same)):
        keep[row] = not same[row, keep].any()
    return keep


def to_corners(boxes: NDArray[Any]) -> NDArray[Any]:
    """From centre and size, as a network has them."""
    centre, size = boxes[..., :2], boxes[..., 2:]
    return np.concatenate([centre - size / 2, centre + size / 2], -1)


def from_corners(corners: NDArray[Any]) -> NDArray[Any]:
    low, high = corners[..., :2], corners[..., 2:]
    return np.concatenate([(low + high) / 2, high - low], -1)


def clip(boxes: Floats, size: tuple[float, float]) -> Floats:
    """Cut boxes to a picture of this width and height."""
    return np.minimum(np.maximum(boxes, 0), size * 2)
