"""Disentangled Temporal Aggregation (DTA): what things are and how they relate are pooled apart."""

import torch
from torch import Tensor, nn

from rtaformer.config import ModelConfig, SpatialConfig, TemporalConfig
from rtaformer.model.align import align, same_index, same_pair
from rtaformer.model.change import ChangeHead
from rtaformer.model.delta import DeltaInjection, Displacement
from rtaformer.model.geometry import take
from rtaformer.model.heads import PairHeads, Pairs
from rtaformer.model.layers import Layer, in_float32, zero
from rtaformer.model.tensors import Prediction, Queries, Refined, best_objects, predicate_probabilities
from rtaformer.model.track import Track
from rtaformer.model.window import REFERENCES, Window
from rtaformer.vocabulary import Vocabulary


def relation_rank(references: Queries, rho: Tensor, saliency: float, vocabulary: Vocabulary) -> Tensor:
    """[B, T, Q]: OED's product of confidences, raised for the queries that moved more than their frame's mean."""
    rank, _ = best_objects(references.object_logits)
    probabilities = predicate_probabilities(references.predicate_logits, vocabulary)
    for span in vocabulary.spans:
        rank = rank * probabilities[..., span].amax(-1)
    return rank * (1 + saliency * rho / rho.mean((1, 2), keepdim=True))


class Aggregator(nn.Module):
    """One stream. Each layer lets the key frame's queries read a smaller, better share of the references."""

    def __init__(self, width: int, spatial: SpatialConfig, config: TemporalConfig) -> None:
        super().__init__()
        self.kept = [max(1, round(share * REFERENCES * spatial.queries)) for share in config.keep]
        self.layers = nn.ModuleList(
            Layer(width, spatial.heads, config.feedforward, spatial.dropout, cross=True, norm_first=True).as_identity()
            for _ in config.keep
        )

    def forward(self, queries: Tensor, rank: Tensor) -> Tensor:
        """Queries [B, T, Q, D] and the references' rank [B, T - 1, Q] to the key frame's [B, Q, D]."""
        key, references = queries[:, 0], queries[:, 1:].flatten(1, 2)
        references = take(references, rank.flatten(1).topk(max(self.kept)).indices)
        for layer, count in zip(self.layers, self.kept, strict=True):
            key = layer(key, memory=references[:, :count])
        return key


class TemporalAggregation(nn.Module):
    """All that phase two trains: TADI, the streams, and a second copy of the heads."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        assert config.temporal
        self.config, self.vocabulary = config.temporal, config.vocabulary
        width, streams, injection = config.spatial.width, self.config.streams, self.config.injection
        self.injection = None if injection == "none" else DeltaInjection(width, injection)
        if streams == "joint":
            self.joint_stream = Aggregator(2 * width, config.spatial, self.config)
        else:
            self.relation_stream = Aggregator(width, config.spatial, self.config)
        if streams == "both":
            self.instance_stream = Aggregator(width, config.spatial, self.config)
        self.pair_heads = None if streams == "relation" else PairHeads(width, len(self.vocabulary.objects))
        self.predicate_head = nn.Linear(width, len(self.vocabulary.predicates))
        for head in (self.pair_heads, self.predicate_head):
            if head:
                zero(head)  # until `Network.start_temporal`
        self.change_head = ChangeHead(width, self.vocabulary) if self.config.change_head else None
        self.track = Track(width, self.vocabulary) if self.config.track else None

    def forward(self, window: Window) -> Refined:
        frames, previous = window.current, window.previous
        key, references = frames[:, 0], frames[:, 1:]
        index = same_pair(frames, previous) if self.config.align else same_index(frames)
        if self.config.align:
            previous = align(previous, index)
        change = Displacement.between(previous, frames)
        if self.config.shuffle:
            change = change.map(lambda value: value.roll((1, 1), (1, 2)))

        relations, change_logits, changed = frames.relation, None, None
        if self.change_head:
            logits = self.change_head(previous, frames, change)
            change_logits, changed = logits[:, 0], logits.amax(-1).sigmoid()
        if self.injection:
            relations = self.injection(relations, change, changed)
        rank = relation_rank(references, change.rho[:, 1:], self.config.saliency, self.vocabulary)

        if self.config.streams == "joint":
            pair, relation = self.joint_stream(torch.cat([frames.pair, relations], -1), rank).chunk(2, -1)
        else:
            pair, relation = key.pair, self.relation_stream(relations, rank)
        if self.config.streams == "both":
            pair = self.instance_stream(frames.pair, best_objects(references.object_logits)[0])

        unchanged = Pairs(key.subject_boxes, key.object_boxes, key.object_logits)
        pairs: Pairs = self.pair_heads(pair) if self.pair_heads else unchanged
        prediction = Prediction(*pairs, in_float32(self.predicate_head, relation) + key.prior_logits)
        if self.track:
            prediction = self.track(prediction, frames)
        signals = {"previous": index[:, 0], "rho": change.rho[:, 0], "trust": change.trust[:, 0]}
        return Refined(**prediction.items(), **signals, change_logits=change_logits)
