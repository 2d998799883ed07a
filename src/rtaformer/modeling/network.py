"""The one network class. `parse` reads each frame once; `refine` adds time from the parsed frames."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rtaformer.core.config import ModelConfig
from rtaformer.core.errors import InputError
from rtaformer.modeling.backbones import empty_backbone
from rtaformer.modeling.classifier import predicate_classifier
from rtaformer.modeling.layers import Pretrained, in_float32, learned, zero
from rtaformer.modeling.pairs import source_of
from rtaformer.modeling.relation_decoder import RelationContextDecoder
from rtaformer.modeling.temporal.module import TemporalModule, without_time
from rtaformer.modeling.temporal.plugin import TemporalPlugin
from rtaformer.modeling.tensors import Features, GivenPairs, Queries, Refined


class Network(nn.Module):
    """Built without its pretrained weights; `load_pretrained` fills those in."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.backbone = empty_backbone(config)
        self.encoder = self.backbone.make_encoder(config.spatial)
        self.pairs = source_of(config)(config)
        if config.spatial.relation_layers:
            self.relation_decoder = RelationContextDecoder(config.spatial)
            self.predicate_classifier = predicate_classifier(config)
            if self.pairs.prior:
                zero(self.predicate_classifier)
        self.temporal: TemporalModule | TemporalPlugin | None = None
        if config.temporal:
            self.temporal = TemporalPlugin(config) if config.temporal.plugin else TemporalModule(config, self.pairs)
        for part in self.pretrained_parts().values():
            part.requires_grad_(False).eval()
        for name, parameter in self.named_parameters() if config.adapter else ():
            parameter.requires_grad_(parameter.requires_grad and name.startswith(("pairs.adapter.", "temporal.")))
        frozen = tuple(f"{name}." for name in self.pretrained_parts())
        for name in sorted(self.state_dict().keys() & dict(self.named_buffers()).keys()):
            if not name.startswith(frozen):
                raise InputError(f"{name} is a buffer, which a model folder would lose; make it a parameter")

    def parse(self, pixels: Tensor, aspect: Tensor, given: GivenPairs | None = None) -> Queries:
        """RGB bytes [B, 3, H, W] to each frame's queries. `aspect` [B] is the pictures' shape before resizing."""
        return self.decode(self.encode(pixels, aspect, given), given)[-1]

    @torch.no_grad()
    def encode(self, pixels: Tensor, aspect: Tensor, given: GivenPairs | None = None) -> Features:
        """The frozen first half of `parse`, which training can cache."""
        return self.pairs.encode(self.backbone(pixels, aspect, given))

    def decode(self, features: Features, given: GivenPairs | None = None, every_layer: bool = False) -> list[Queries]:
        """The second half: the last layer's queries or, for the auxiliary losses, every layer's."""
        memory = self.encoder(features, padded=self.config.picture.keep_aspect)
        pairs = self.pairs(memory, features, given, every_layer)
        if not self.config.spatial.relation_layers:  # The prior alone.
            return [pairs[-1].related(pairs[-1].pair, 0)]
        relations = self.relation_decoder(pairs, memory)
        return [
            self.pairs.by_frame(layer.related(relation, in_float32(self.predicate_classifier, relation)), features)
            for layer, relation in zip(pairs, relations, strict=True)
        ]

    def refine(self, current: Queries, previous: Queries) -> Refined:
        """The key frames' prediction, from a `Window` of queries [B, T, Q, ...]."""
        return (self.temporal or without_time)(current, previous)

    @torch.no_grad()
    def start_temporal(self, sign: int = 1) -> None:
        """Add phase one's heads to phase two's, which start at zero, so that it begins with the same predictions.

        A model that is to be fine-tuned takes them out again first, with `sign` -1.
        """
        assert self.temporal
        twins = (self.pairs.heads, self.temporal.heads), (self.predicate_classifier, self.temporal.predicate_classifier)
        for first, second in twins:
            if first and second:
                for name, parameter in learned(second).items():
                    parameter.add_(first.get_parameter(name), alpha=sign)

    def pretrained_parts(self) -> dict[str, nn.Module]:
        return {name: module for name, module in self.named_modules() if isinstance(module, Pretrained)}

    def own_parameters(self) -> dict[str, nn.Parameter]:
        """What training makes, and a model folder holds."""
        pretrained = {id(parameter) for part in self.pretrained_parts().values() for parameter in part.parameters()}
        return {name: parameter for name, parameter in self.named_parameters() if id(parameter) not in pretrained}

    @torch.no_grad()
    def load_own(self, weights: Mapping[str, Tensor]) -> None:
        for name, value in weights.items():
            self.get_parameter(name).copy_(value)

    def compile_parts(self) -> None:
        """Compile the backbone and the encoder, which are most of the work and free of control flow."""
        self.backbone.compile()
        self.encoder.compile()

    @property
    def device(self) -> torch.device:
        return next(self.pairs.parameters()).device
