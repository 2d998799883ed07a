"""Box arithmetic on tensors. Boxes are centre and size unless named `corners`; leading axes broadcast."""

import torch
from torch import Tensor

TINY = 1e-9


def to_corners(boxes: Tensor) -> Tensor:
    centre, size = boxes[..., :2], boxes[..., 2:]
    return torch.cat([centre - size / 2, centre + size / 2], -1)


def from_corners(corners: Tensor) -> Tensor:
    low, high = corners[..., :2], corners[..., 2:]
    return torch.cat([(low + high) / 2, high - low], -1)


def area(boxes: Tensor) -> Tensor:
    return boxes[..., 2] * boxes[..., 3]


def intersection(first: Tensor, second: Tensor) -> Tensor:
    a, b = to_corners(first), to_corners(second)
    size = (torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(min=0)
    return size[..., 0] * size[..., 1]


def iou(first: Tensor, second: Tensor) -> Tensor:
    shared = intersection(first, second)
    return shared / (area(first) + area(second) - shared + TINY)


def generalised_iou(first: Tensor, second: Tensor) -> Tensor:
    shared = intersection(first, second)
    union = area(first) + area(second) - shared
    a, b = to_corners(first), to_corners(second)
    size = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    hull = size[..., 0] * size[..., 1]
    return shared / (union + TINY) - (hull - union) / (hull + TINY)


def within(boxes: Tensor, frame: Tensor) -> Tensor:
    """The same boxes as shares of another box."""
    size = frame[..., 2:].clamp(min=1e-4)
    return torch.cat([(boxes[..., :2] - frame[..., :2]) / size + 0.5, boxes[..., 2:] / size], -1)


def coverage(places: Tensor, boxes: Tensor) -> Tensor:
    """[B, Q, N] the share of each box [B, Q, 4] that lies on each token, of the part that is in the picture."""
    size = places[:, :1].flip(-1)  # A place is its cell's far corner, so the first is a cell's size.
    cells = torch.cat([places.flip(-1) - size / 2, size.expand_as(places)], -1)
    covered = intersection(boxes[:, :, None], cells[:, None])  # Padding lies outside the picture.
    return covered / (covered.sum(-1, keepdim=True) + TINY)


def take(values: Tensor, index: Tensor) -> Tensor:
    """Rows `index` [..., K] of `values` [..., Q, X]."""
    return values.gather(-2, index[..., None].expand(*index.shape, values.shape[-1]))
