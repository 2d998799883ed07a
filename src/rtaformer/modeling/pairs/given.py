"""Pairs from given boxes, for SGCLS and PredCLS. A pair's query is made of its geometry and the tokens under it."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from rtaformer.core.config import ModelConfig
from rtaformer.core.preprocess import EMPTY
from rtaformer.modeling.classifier import ClassEmbedding, object_classifier, subject_classifier
from rtaformer.modeling.geometry import coverage
from rtaformer.modeling.layers import in_float32, mlp, product, sine_positions
from rtaformer.modeling.pairs.prior import GEOMETRY, PairPrior, pair_geometry
from rtaformer.modeling.pairs.source import PairQueries, PairSource
from rtaformer.modeling.tensors import Features, GivenPairs, Pairs
from rtaformer.modeling.transformer import Memory

CERTAIN = 20.0
"""The logit of what is given."""


def pool(tokens: Tensor, places: Tensor, boxes: Tensor) -> Tensor:
    """[B, Q, D] the mean of the tokens under each box [B, Q, 4], weighted by how much of each it covers."""
    return product(coverage(places, boxes), tokens)


class ClassHead(nn.Module):
    """SGCLS names each object. Whether a query holds one at all is given."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.classifier = object_classifier(config, extra=0)
        self.subject_classifier = subject_classifier(config)

    def forward(self, pair: Tensor, so_far: Pairs) -> Pairs:
        objects = torch.cat([in_float32(self.classifier, pair), so_far.object_logits[..., -1:]], -1)
        subjects = in_float32(self.subject_classifier, pair) if self.subject_classifier else None
        return replace(so_far, object_logits=objects, subject_logits=subjects)


class GivenSource(PairSource):
    learns_subjects, ordered = True, False

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        width, self.learns_classes = config.spatial.width, not config.task.gives_classes
        self.looks = nn.Sequential(nn.LayerNorm(2 * width), mlp(2 * width, 2 * width, width))
        self.layout = mlp(GEOMETRY + 2 + 2 * width, 2 * width, width)
        self.objects = None if self.learns_classes else ClassEmbedding(config.vocabulary, width)
        self.norm = nn.LayerNorm(width)
        self.heads = self.make_heads()
        self.prior = PairPrior(config.prior, config.vocabulary) if config.prior else None

    def make_heads(self) -> ClassHead | None:
        return ClassHead(self.config) if self.learns_classes else None

    def forward(
        self, memory: Memory, features: Features, given: GivenPairs | None, every_layer: bool
    ) -> list[PairQueries]:
        assert given is not None and given.objects is not None
        subjects, things = given.boxes.unbind(2)
        looks = [pool(memory.tokens, features.places, boxes) for boxes in (subjects, things)]
        layout = [
            pair_geometry(subjects, things, features.aspect[:, None]),
            4 * (things - subjects)[..., :2],  # which side it is on, which the line above leaves out
            *(sine_positions(boxes[..., :2].flip(-1), memory.tokens.shape[-1]) for boxes in (subjects, things)),
        ]
        pair = self.looks(torch.cat(looks, -1)) + self.layout(torch.cat(layout, -1))
        if self.objects:
            pair = pair + self.objects(given.objects.clamp(min=0))
        pair = self.norm(pair.float())

        classes = torch.arange(len(self.config.vocabulary.objects), device=pair.device)
        holds = torch.cat([given.objects[..., None] == classes, given.objects[..., None] == EMPTY], -1)
        pairs = Pairs(subjects, things, CERTAIN * (2 * holds.float() - 1))
        queries = self.queries(self.heads(pair, pairs) if self.heads else pairs, pair, pair, features.aspect)
        return [queries] * max(1, self.config.spatial.relation_layers * every_layer)
