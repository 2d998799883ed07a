"""The heads that read a pair query: two boxes and the object's class."""

from typing import NamedTuple

from torch import Tensor, nn

from rtaformer.model.layers import mlp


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
        return Pairs(self.subject_box(pair).sigmoid(), self.object_box(pair).sigmoid(), self.object(pair))
