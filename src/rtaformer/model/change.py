"""The change head: learn what a change looks like, from labels that already show it. Not in the paper."""

import torch
from torch import Tensor, nn

from rtaformer.model.delta import Displacement
from rtaformer.model.layers import mlp
from rtaformer.model.tensors import Queries, predicate_probabilities
from rtaformer.vocabulary import Vocabulary


class ChangeHead(nn.Module):
    """The logit that each family's predicates changed, from the displacement and what it does to them."""

    def __init__(self, width: int, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        families = len(vocabulary.families)
        self.body = mlp(2 * width + 2 * families + 2, width, families)
        self.direct = nn.Parameter(torch.full((families,), 4.0))

    def forward(self, previous: Queries, current: Queries, change: Displacement) -> Tensor:
        before, now = (predicate_probabilities(side.predicate_logits, self.vocabulary) for side in (previous, current))
        kept, moved = (
            torch.stack([cells[..., span].amax(-1) for span in self.vocabulary.spans], -1)
            for cells in (before * now, (before - now).abs())
        )
        parts = change.d.abs(), current.relation, kept, moved, change.rho[..., None], change.trust[..., None]
        return self.body(torch.cat(parts, -1)) + self.direct * (moved - kept)
