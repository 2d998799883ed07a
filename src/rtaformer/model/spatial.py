"""Spatial parsing: the encoder, the Instance-Pair Decoder and the Relation Context Decoder."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rtaformer.config import SpatialConfig
from rtaformer.model.layers import Layer, sine_positions


@dataclass
class Memory:
    """The encoded picture, which both decoders read."""

    tokens: Tensor
    """[B, N, D]"""
    positions: Tensor
    """[B, N, D]"""
    visible: Tensor | None
    """[B, N], false for padding."""

    @classmethod
    def at(cls, tokens: Tensor, places: Tensor, padded: bool) -> "Memory":
        return cls(tokens, sine_positions(places, tokens.shape[-1]), places[..., 0] > 0 if padded else None)


class Encoder(nn.Module):
    def __init__(self, backbone_width: int, config: SpatialConfig) -> None:
        super().__init__()
        self.quick = config.quick
        self.projection = nn.Linear(backbone_width, config.width)
        self.layers = nn.ModuleList(
            Layer(config.width, config.heads, config.feedforward, config.dropout, cross=False, norm_first=config.quick)
            for _ in range(config.encoder_layers)
        )

    def forward(self, tokens: Tensor, places: Tensor, padded: bool) -> Memory:
        memory = Memory.at(self.projection(tokens), places, padded)
        if self.quick:
            memory.tokens = memory.tokens + memory.positions
        for layer in self.layers:
            memory.tokens = layer(memory.tokens, memory.positions, visible=memory.visible)
        return memory


class Decoder(nn.Module):
    def __init__(self, config: SpatialConfig, depth: int, feedforward: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            Layer(config.width, config.heads, feedforward, config.dropout, cross=True, norm_first=config.quick)
            for _ in range(depth)
        )
        self.norm = nn.LayerNorm(config.width)

    def decode(self, content: Tensor, positions: Tensor, memory: Memory) -> list[Tensor]:
        """Every layer's queries [B, Q, D], first layer first."""
        outputs = []
        for layer in self.layers:
            content = layer(content, positions, memory.tokens, memory.positions, memory.visible)
            outputs.append(self.norm(content.float()))
        return outputs


class InstancePairDecoder(Decoder):
    """Each of Q learned positions becomes one candidate subject-object pair."""

    def __init__(self, config: SpatialConfig) -> None:
        super().__init__(config, config.pair_layers, config.feedforward)
        self.positions = nn.Parameter(torch.randn(config.queries, config.width))
        self.content = nn.Parameter(torch.randn(config.queries, config.width)) if config.quick else None

    def forward(self, memory: Memory) -> list[Tensor]:
        positions = self.positions.expand(memory.tokens.shape[0], -1, -1)
        content = torch.zeros_like(positions) if self.content is None else self.content.expand_as(positions)
        return self.decode(content, positions, memory)


class RelationContextDecoder(Decoder):
    """Reads each pair's relation. The pair is its query's position; as published, its content starts from zero."""

    def __init__(self, config: SpatialConfig) -> None:
        super().__init__(config, config.relation_layers, config.relation_feedforward)

    def forward(self, pair: Tensor, memory: Memory, content: Tensor) -> list[Tensor]:
        return self.decode(content, pair, memory)
