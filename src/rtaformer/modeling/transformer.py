"""The encoder, and the decoder stack that reads its output."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rtaformer.core.config import SpatialConfig
from rtaformer.modeling.layers import Layer, sine_positions
from rtaformer.modeling.tensors import Features


@dataclass
class Memory:
    """The encoded picture, which the decoders read."""

    tokens: Tensor
    """[B, N, D]"""
    positions: Tensor
    """[B, N, D]"""
    visible: Tensor | None
    """[B, N], false for padding."""

    @classmethod
    def at(cls, tokens: Tensor, places: Tensor, padded: bool) -> "Memory":
        return cls(tokens, sine_positions(places, tokens.shape[-1]), places[..., 0] > 0 if padded else None)


def _layers(config: SpatialConfig, depth: int, feedforward: int, cross: bool) -> nn.ModuleList:
    return nn.ModuleList(
        Layer(config.width, config.heads, feedforward, config.dropout, cross=cross, pre_norm=config.pre_norm)
        for _ in range(depth)
    )


class Encoder(nn.Module):
    def __init__(self, backbone_width: int, config: SpatialConfig) -> None:
        super().__init__()
        self.add_positions = config.add_positions
        self.projection = nn.Linear(backbone_width, config.width)
        self.layers = _layers(config, config.encoder_layers, config.feedforward, cross=False)

    def forward(self, features: Features, padded: bool) -> Memory:
        memory = Memory.at(self.projection(features.tokens), features.places, padded)
        if self.add_positions:
            memory.tokens = memory.tokens + memory.positions
        for layer in self.layers:
            memory.tokens = layer(memory.tokens, memory.positions, visible=memory.visible)
        return memory


class CropEncoder(Encoder):
    """Takes each of a frame's crops as a picture of its own: the memory is [B × K, N, D]."""

    def forward(self, features: Features, padded: bool) -> Memory:
        tokens = features.tokens.flatten(0, 1)
        return super().forward(Features(tokens, features.places.flatten(0, 1), features.aspect), padded)


class AlreadyEncoded(nn.Module):
    """In place of an `Encoder`, after a backbone that ends in one."""

    def forward(self, features: Features, padded: bool) -> Memory:
        return Memory.at(features.tokens, features.places, padded)


class Decoder(nn.Module):
    def __init__(self, config: SpatialConfig, depth: int, feedforward: int) -> None:
        super().__init__()
        self.layers = _layers(config, depth, feedforward, cross=True)
        self.norm = nn.LayerNorm(config.width)

    def decode(self, content: Tensor, positions: Tensor, memory: Memory) -> list[Tensor]:
        """Every layer's queries [B, Q, D], first layer first."""
        outputs = []
        for layer in self.layers:
            content = layer(content, positions, memory.tokens, memory.positions, memory.visible)
            outputs.append(self.norm(content.float()))
        return outputs


class QueryDecoder(Decoder):
    """Decodes Q learned positions: DETR's into things, and the paper's Instance-Pair Decoder into pairs."""

    def __init__(self, config: SpatialConfig) -> None:
        super().__init__(config, config.pair_layers, config.feedforward)
        self.positions = nn.Parameter(torch.randn(config.queries, config.width))
        self.content = nn.Parameter(torch.randn(config.queries, config.width)) if config.learned_queries else None

    def forward(self, memory: Memory) -> list[Tensor]:
        positions = self.positions.expand(memory.tokens.shape[0], -1, -1)
        content = torch.zeros_like(positions) if self.content is None else self.content.expand_as(positions)
        return self.decode(content, positions, memory)
