"""The change head: learn what a change looks like, from labels that already show it. Not in the paper."""

import torch
from torch import Tensor, nn

from rtaformer.core.vocabulary import Vocabulary
from rtaformer.modeling.layers import mlp
from rtaformer.modeling.temporal.extensions.families import ReadsFamilies
from rtaformer.modeling.temporal.tadi import Displacement
from rtaformer.modeling.tensors import Queries, best_by_family, predicate_probabilities


class ChangeHead(ReadsFamilies):
    """The logit that each family's predicates changed, from the displacement and what it does to them."""

    def __init__(self, width: int, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        families = len(vocabulary.families)
        self.body = mlp(2 * width + 2 * families + 2, width, families)
        self.direct = nn.Parameter(torch.full((families,), 4.0))

    def forward(self, previous: Queries, current: Queries, change: Displacement) -> Tensor:
        before, now = (predicate_probabilities(side.predicate_logits, self.vocabulary) for side in (previous, current))
        kept, moved = (best_by_family(cells, self.vocabulary) for cells in (before * now, (before - now).abs()))
        parts = change.d.abs(), current.relation, kept, moved, change.rho[..., None], change.trust[..., None]
        return self.body(torch.cat(parts, -1)) + self.direct * (moved - kept)
