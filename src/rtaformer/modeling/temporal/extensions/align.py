"""Align, then subtract: find the query of another frame that holds the same pair. Not in the paper.

Each query takes its best match instead of a one-to-one assignment. Duplicates of a pair should share its
past, and an argmax stays on the GPU and in an ONNX graph, which the Hungarian method does not.
"""

import torch
from torch import Tensor

from rtaformer.modeling.geometry import generalised_iou, take
from rtaformer.modeling.layers import product
from rtaformer.modeling.tensors import Pairs, Queries


def same_index(frames: Pairs) -> Tensor:
    """[..., Q] the paper's assumption: a query holds the same pair in every frame."""
    shape = frames.object_logits.shape[:-1]
    return torch.arange(shape[-1], device=frames.object_logits.device).expand(shape)


def same_pair(frames: Pairs, others: Pairs) -> Tensor:
    """[..., Q] for each query, the one in `others` that best agrees with it in class and in both boxes."""
    ours, theirs = (side.object_logits.float().softmax(-1)[..., :-1] for side in (frames, others))
    affinity = product(ours, theirs.transpose(-1, -2))
    for a, b in ((frames.object_boxes, others.object_boxes), (frames.subject_boxes, others.subject_boxes)):
        affinity = affinity * (1 + generalised_iou(a[..., :, None, :], b[..., None, :, :])).square()
    return affinity.argmax(-1)


def align(others: Queries, index: Tensor) -> Queries:
    return others.map(lambda value: take(value, index))
