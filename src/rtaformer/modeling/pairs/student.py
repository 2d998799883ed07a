"""Guesses SigLIP's embedding of each box from DINOv2's tokens, at a third of the work. Not in the paper.

It is distilled once, by `recipes/starter-fast`. Labels never train it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtaformer.modeling.geometry import coverage, within

HEADS = 8


class Student(nn.Module):
    def __init__(self, width: int, text_width: int) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(width), nn.Linear(width, HEADS)
        self.value = nn.Sequential(nn.Linear(width, text_width), nn.GELU())
        both = text_width + width + 2
        self.mlp = nn.Sequential(
            nn.LayerNorm(both),
            nn.Linear(both, 2 * text_width),
            nn.GELU(),
            nn.Dropout(0.1),
            nn.Linear(2 * text_width, text_width),
        )

    def forward(self, tokens: Tensor, places: Tensor, boxes: Tensor) -> Tensor:
        """[B, M, text_width] from the tokens under each box, those of the crop (the first box), and its size."""
        tokens, boxes = self.norm(tokens.float()), within(boxes, boxes[:, :1])
        appeal = self.attention(tokens).float().transpose(1, 2).softmax(-1)
        weights = appeal[:, :, None] * (coverage(places, boxes) + 1e-6)[:, None]
        values = self.value(tokens).unflatten(-1, (HEADS, -1)).transpose(1, 2)
        pooled = (weights / weights.sum(-1, keepdim=True) @ values).transpose(1, 2).flatten(2)
        crop = tokens.mean(1, keepdim=True).expand(-1, boxes.shape[1], -1)
        both = torch.cat([pooled.float(), crop, boxes[..., 2:].clamp(0.03, 1.0).log()], -1)
        return functional.normalize(self.mlp(both).float(), dim=-1)
