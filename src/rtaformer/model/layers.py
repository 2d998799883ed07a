"""Transformer layers as DETR has them: positions join queries and keys, never values."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def mlp(*widths: int, dropout: float = 0.0) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers[:-2])


def in_float32(module: nn.Module, x: Tensor) -> Tensor:
    """For heads under mixed precision: bfloat16's three digits would tie scores and coarsen boxes."""
    with torch.autocast(x.device.type, enabled=False):
        return module(x.float())


def product(first: Tensor, second: Tensor) -> Tensor:
    """A matrix product in float32. Autocast would otherwise halve it, whatever the type of its factors."""
    with torch.autocast(first.device.type, enabled=False):
        return first.float() @ second.float()


def zero(layer: nn.Module) -> None:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)


def sine_positions(places: Tensor, width: int) -> Tensor:
    """[B, N, 2] y and x in (0, 1] to [B, N, width]: half the channels for y, then half for x."""
    rates = 10_000.0 ** (-4 * torch.arange(width // 4, device=places.device).float() / width)
    angles = 2 * math.pi * places[..., None] * rates
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-3)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.head_width, self.dropout = heads, width // heads, dropout
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None = None) -> Tensor:
        """`visible` [B, N] is false for the keys that are padding."""
        split = [
            tokens.reshape(tokens.shape[0], -1, self.heads, self.head_width).transpose(1, 2)
            for tokens in (self.query(query), self.key(key), self.value(value))
        ]
        device = query.device.type
        if device == "cpu":  # Its bfloat16 kernel is five times slower to differentiate than its float32 one.
            split = [tokens.float() for tokens in split]
        with torch.autocast(device, enabled=False):
            mixed = functional.scaled_dot_product_attention(
                split[0],
                split[1],
                split[2],
                attn_mask=None if visible is None else visible[:, None, None],
                dropout_p=self.dropout if self.training else 0.0,
            )
        return self.out(mixed.transpose(1, 2).flatten(2))


class Layer(nn.Module):
    """Self-attention, then cross-attention if it is a decoder layer, then a feed-forward block.

    The norm follows each residual or, with `norm_first`, precedes each block.
    """

    def __init__(
        self, width: int, heads: int, feedforward: int, dropout: float, *, cross: bool, norm_first: bool
    ) -> None:
        super().__init__()
        self.norm_first = norm_first
        self.own = Attention(width, heads, dropout)
        self.own_norm = nn.LayerNorm(width)
        if cross:
            self.cross = Attention(width, heads, dropout)
            self.cross_norm = nn.LayerNorm(width)
        self.feedforward = mlp(width, feedforward, width, dropout=dropout)
        self.feedforward_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)
        for parameter in self.parameters():
            if parameter.ndim > 1:
                nn.init.xavier_uniform_(parameter)

    def as_identity(self) -> "Layer":
        """Start a norm-first decoder layer's blocks at zero, so that it returns its input until it is trained."""
        for output in (self.own.out, self.cross.out, self.feedforward[-1]):
            zero(output)
        return self

    def forward(
        self,
        x: Tensor,
        positions: Tensor | float = 0.0,
        memory: Tensor | None = None,
        memory_positions: Tensor | float = 0.0,
        visible: Tensor | None = None,
    ) -> Tensor:
        """`visible` masks the memory or, in an encoder layer, `x` itself."""
        own_visible = visible if memory is None else None
        x = self._add(x, self.own_norm, lambda x: self.own(x + positions, x + positions, x, own_visible))
        if memory is not None:
            keys = memory + memory_positions
            x = self._add(x, self.cross_norm, lambda x: self.cross(x + positions, keys, memory, visible))
        return self._add(x, self.feedforward_norm, self.feedforward)

    def _add(self, x: Tensor, norm: nn.LayerNorm, block: Callable[[Tensor], Tensor]) -> Tensor:
        if self.norm_first:
            return x + self.dropout(block(norm(x)))
        return norm(x + self.dropout(block(x)))
