"""Spatio-Semantic Instance Alignment (SSIA): a query should hold the same pair in adjacent frames."""

from torch import Tensor
from torch.nn import functional

from rtaformer.modeling.geometry import iou
from rtaformer.modeling.layers import product
from rtaformer.training.targets import Targets


def positives(previous: Targets, current: Targets, threshold: float) -> Tensor:
    """[B, M] the pairs for which the previous frame has an object of the same class at an IoU above `threshold`."""
    same = current.objects[:, :, None] == previous.objects[:, None]
    near = iou(current.object_boxes[:, :, None], previous.object_boxes[:, None]) > threshold
    return current.real & (same & near & previous.real[:, None]).any(-1)


def ssia(previous: Tensor, current: Tensor, query: Tensor, anchors: Tensor, temperature: float) -> Tensor:
    """Symmetric InfoNCE between pair queries [B, Q, D], summed over the `anchors` [B, M] among `query` [B, M].

    An anchor's positive has its index in the other frame; that frame's other queries are its negatives.
    """
    now, before = (functional.normalize(current.float(), dim=-1), functional.normalize(previous.float(), dim=-1))
    similarity = product(now, before.transpose(1, 2)) / temperature
    both_ways = (similarity.log_softmax(2) + similarity.log_softmax(1)).diagonal(dim1=1, dim2=2) / 2
    return -(both_ways.gather(1, query) * anchors).sum()
