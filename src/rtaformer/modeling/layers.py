"""Transformer layers as DETR has them: positions join queries and keys, never values."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Self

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


def learned(module: nn.Module, prefix: str = "") -> dict[str, nn.Parameter]:
    """Its parameters that an optimiser may change."""
    return {name: parameter for name, parameter in module.named_parameters(prefix) if parameter.requires_grad}


def zero(layer: nn.Module) -> None:
    for parameter in learned(layer).values():
        nn.init.zeros_(parameter)


def sine_positions(places: Tensor, width: int) -> Tensor:
    """[B, N, 2] y and x in (0, 1] to [B, N, width]: half the channels for y, then half for x."""
    rates = 10_000.0 ** (-4 * torch.arange(width // 4, device=places.device).float() / width)
    angles = 2 * math.pi * places[..., None] * rates
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-3)


class Pretrained(nn.Module):
    """A part from a published checkpoint. It is never trained and never stored, and stays in evaluation mode."""

    def train(self, mode: bool = True) -> Self:
        return super().train(False)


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

    The norm follows each residual or, with `pre_norm`, precedes each block.
    """

    def __init__(
        self, width: int, heads: int, feedforward: int, dropout: float, *, cross: bool, pre_norm: bool
    ) -> None:
        super().__init__()
        self.pre_norm = pre_norm
        self.self_attn = Attention(width, heads, dropout)
        self.self_attn_norm = nn.LayerNorm(width)
        if cross:
            self.cross_attn = Attention(width, heads, dropout)
            self.cross_attn_norm = nn.LayerNorm(width)
        self.feedforward = mlp(width, feedforward, width, dropout=dropout)
        self.feedforward_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)
        for parameter in self.parameters():
            if parameter.ndim > 1:
                nn.init.xavier_uniform_(parameter)

    def as_identity(self) -> "Layer":
        """Start a pre-norm decoder layer's blocks at zero, so that it returns its input until it is trained."""
        for output in (self.self_attn.out, self.cross_attn.out, self.feedforward[-1]):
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
        self_visible = visible if memory is None else None
        x = self._add(x, self.self_attn_norm, lambda x: self.self_attn(x + positions, x + positions, x, self_visible))
        if memory is not None:
            keys = memory + memory_positions
            x = self._add(x, self.cross_attn_norm, lambda x: self.cross_attn(x + positions, keys, memory, visible))
        return self._add(x, self.feedforward_norm, self.feedforward)

    def _add(self, x: Tensor, norm: nn.LayerNorm, block: Callable[[Tensor], Tensor]) -> Tensor:
        if self.pre_norm:
            return x + self.dropout(block(norm(x)))
        return norm(x + self.dropout(block(x)))
