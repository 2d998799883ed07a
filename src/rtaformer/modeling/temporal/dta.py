"""Disentangled Temporal Aggregation (DTA): what things are and how they relate are pooled apart."""

from torch import Tensor, nn

from rtaformer.core.config import SpatialConfig, TemporalConfig
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.core.window import REFERENCES
from rtaformer.modeling.geometry import take
from rtaformer.modeling.layers import Layer
from rtaformer.modeling.tensors import Queries, best_objects, predicate_probabilities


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
            Layer(width, spatial.heads, config.feedforward, spatial.dropout, cross=True, pre_norm=True).as_identity()
            for _ in config.keep
        )

    def forward(self, queries: Tensor, rank: Tensor) -> Tensor:
        """Queries [B, T, Q, D] and the references' rank [B, T - 1, Q] to the key frame's [B, Q, D]."""
        key, references = queries[:, 0], queries[:, 1:].flatten(1, 2)
        references = take(references, rank.flatten(1).topk(max(self.kept)).indices)
        for layer, count in zip(self.layers, self.kept, strict=True):
            key = layer(key, memory=references[:, :count])
        return key
