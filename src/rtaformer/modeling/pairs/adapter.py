"""What fine-tuning adds to a model with a detector: linear corrections for each name, which start at zero.

The rest of the model has no weight for any one name, so training it on a few frames would move every name. It stays
frozen, and a pair whose object the labels never show is parsed as it was. Not in the paper.
"""

import torch
from torch import Tensor, nn

from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary
from rtaformer.modeling.classifier import ClassEmbedding, LinearClassifier, Rows
from rtaformer.modeling.layers import product, zero

SCALE = 10.0
"""Of SigLIP's unit embeddings, to make them about as long as a query."""


class Adapter(nn.Module):
    is_new: Tensor
    """[P] the predicates that the frozen part has never learned, unless they are idle."""

    def __init__(self, vocabulary: Vocabulary, width: int, text_width: int) -> None:
        super().__init__()
        self.objects = LinearClassifier(width + text_width, Rows(vocabulary, "objects"))
        self.predicates = LinearClassifier(width + 2 * text_width, Rows(vocabulary, "predicates"))
        self.moves = ClassEmbedding(vocabulary, 4 * (width + 1))
        self.taught = ClassEmbedding(vocabulary, 1)
        zero(self)
        self.taught.requires_grad_(False)
        idle = {name for family in vocabulary.families for name in family.idle}
        new = [name not in (*ACTION_GENOME.predicates, *idle) for name in vocabulary.predicates]
        self.register_buffer("is_new", torch.tensor(new).float(), persistent=False)

    def of_objects(self, query: Tensor, things: Tensor) -> Tensor:
        """[B, M, C] to add to each box's log-odds."""
        return self.objects(torch.cat([query, SCALE * things], -1)) * self.taught.weight[:, 0]

    def of_boxes(self, pair: Tensor, named: Tensor) -> Tensor:
        """[B, M, 4] to add to each anchor's move. `named` [B, M, C] is the object that it is taken for."""
        table = product(named, self.moves.weight * self.taught.weight).reshape(*pair.shape[:2], 4, -1)
        return (table[..., 1:] * pair[:, :, None]).mean(-1) * 10 + table[..., 0]

    def of_predicates(self, pair: Tensor, things: Tensor, crop: Tensor, named: Tensor, unsaid: float) -> Tensor:
        """[B, M, P]. A new predicate is `unsaid` of the objects that were not taught."""
        taught = product(named, self.taught.weight)
        own = self.predicates(torch.cat([pair, SCALE * things, SCALE * crop.expand_as(things)], -1))
        return taught * own + (1 - taught) * unsaid * self.is_new
