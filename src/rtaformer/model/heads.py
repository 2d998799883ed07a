"""The heads that read a pair query: two boxes and the object's class."""

from typing import NamedTuple

from torch import Tensor, nn

from rtaformer.model.layers import in_float32, mlp


class Pairs(NamedTuple):
    subject_boxes: Tensor
    object_boxes: Tensor
    object_logits: Tensor


class PairHeads(nn.Module):
    def __init__(self, width: int, objects: int) -> None:
        super().__init__()
        self.subject_box = mlp(width, width, width, 4)
        self.object_box = mlp(width, width, width, 4)
        self.object = nn.Linear(width, objects + 1)

    def forward(self, pair: Tensor) -> Pairs:
        subject_boxes, object_boxes = (in_float32(head, pair).sigmoid() for head in (self.subject_box, self.object_box))
        return Pairs(subject_boxes, object_boxes, in_float32(self.object, pair))
