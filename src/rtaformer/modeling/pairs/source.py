"""The interface of a source of pairs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rtaformer.core.config import ModelConfig
from rtaformer.modeling.detector import Detector
from rtaformer.modeling.pairs.prior import PairPrior, PriorOutput
from rtaformer.modeling.tensors import Features, GivenPairs, Pairs, Queries, best_objects
from rtaformer.modeling.transformer import Memory


@dataclass
class PairQueries(Pairs):
    """What a source hands to the relation decoder."""

    pair: Tensor
    """[B, Q, D]"""
    content: Tensor
    """[B, Q, D] what each relation query starts from. As published, zero."""
    prior_logits: Tensor
    """[B, Q, P] zero where the model has no pair prior."""

    def related(self, relation: Tensor, logits: Tensor | float) -> Queries:
        """With their relation queries, and the predicate logits that those add to the prior's."""
        return Queries(
            **self.pairs().items(),
            predicate_logits=self.prior_logits + logits,
            pair=self.pair,
            relation=relation,
            prior_logits=self.prior_logits,
        )


class PairSource(nn.Module, ABC):
    """Training and the temporal module ask a source what it learns, and never which kind it is."""

    learns_boxes = False
    """Any query can then learn to find any pair. Otherwise it learns only from a pair that it already holds."""
    learns_classes = False
    learns_subjects = False
    """It gives `subject_logits` if the model `names_subjects`. Otherwise all its subjects are of one class."""
    rejects = False
    """It can learn that a query holds no pair."""
    scores_use = False
    """A pair's score is the chance that it is in use, so one that is merely in view learns "no object"."""
    ordered = True
    """A query's index can mean the same pair in the next frame. If not, frames are always aligned."""

    heads: nn.Module | None
    """From `make_heads`."""
    prior: PairPrior | None
    handicaps: tuple[Tensor | float, Tensor | float] = (0.0, 0.0)
    """What a source that names by text adds, in training, to the logits of each object and each predicate."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, self.heads, self.prior = config, None, None

    def encode(self, features: Features) -> Features:
        """Add whatever the source's own frozen part makes of a frame, so that training caches it too."""
        return features

    @abstractmethod
    def forward(
        self, memory: Memory, features: Features, given: GivenPairs | None, every_layer: bool
    ) -> list[PairQueries]:
        """The last layer's pairs or, for the auxiliary losses, every layer's."""

    def by_frame(self, queries: Queries, features: Features) -> Queries:
        """[B, Q, ...], for a source that has read a frame in several parts."""
        return queries

    def make_heads(self) -> nn.Module | None:
        """New heads for what it learns, from pair queries and the `Pairs` so far to `Pairs`. Each phase has its own."""
        return None

    def findable(self) -> list[bool]:
        """Whether a pair can ever have each of the vocabulary's objects."""
        return [True] * len(self.config.vocabulary.objects)

    def warm_start(self, detector: Detector, counts: Tensor) -> None:
        """Take what it can use of DETR's decoder and heads. `counts` [C] is how often the labels have each object."""

    def consult_prior(self, pairs: Pairs, aspect: Tensor) -> PriorOutput:
        """With no gradient: the prior learns from true boxes alone, so it stays an honest baseline for the rest."""
        assert self.prior
        with torch.no_grad(), torch.autocast(aspect.device.type, enabled=False):
            objects = best_objects(pairs.object_logits)[1]
            return self.prior(pairs.subject_boxes, pairs.object_boxes, objects, aspect[:, None])

    def queries(self, pairs: Pairs, pair: Tensor, content: Tensor, aspect: Tensor) -> PairQueries:
        if self.prior:
            logits = self.consult_prior(pairs, aspect).predicate_logits
        else:
            logits = pair.new_zeros(*pair.shape[:2], len(self.config.vocabulary.predicates))
        return PairQueries(**pairs.items(), pair=pair, content=content, prior_logits=logits)
