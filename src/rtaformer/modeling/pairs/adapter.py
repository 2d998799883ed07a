"""What fine-tuning adds to a model with a detector: linear corrections for each name, from zero. Not in the paper.

The rest of the model has no weight for any one name, so training it on a few frames would move every name, in every
room. It stays frozen. A name that it knows is corrected only where the labels can speak for it: for the objects that
they show, in scenes like theirs. A new name has nothing to lose, so what it learns holds everywhere.
"""

import torch
from torch import Tensor, nn

from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary
from rtaformer.modeling.classifier import ClassEmbedding, LinearClassifier, Rows
from rtaformer.modeling.layers import product, zero

SCALE = 10.0
"""Of SigLIP's unit embeddings, to make them about as long as a query."""
SCENES = 256
COSINES = {"siglip": (0.82, 0.88), "dinov2": (0.91, 0.95)}
"""Of two crops' embeddings. Most crops of other homes are below the first, and of one room above the second.
A student's guesses are more alike than SigLIP's own."""


class Adapter(nn.Module):
    new_objects: Tensor
    new_predicates: Tensor
    """[C] and [P], those that the frozen part has never learned. An idle predicate is safe to say, so it is not."""

    def __init__(self, vocabulary: Vocabulary, width: int, text_width: int, backbone: str = "siglip") -> None:
        super().__init__()
        self.unlike, self.alike = COSINES[backbone]
        self.objects = LinearClassifier(width + text_width, Rows(vocabulary, "objects"))
        self.predicates = LinearClassifier(width + 2 * text_width, Rows(vocabulary, "predicates"))
        self.moves = ClassEmbedding(vocabulary, 4 * (width + 1))
        self.labelled = ClassEmbedding(vocabulary, 1)
        zero(self)
        self.labelled.requires_grad_(False)
        self.scenes = nn.Parameter(torch.zeros(SCENES, text_width), requires_grad=False)
        known = *ACTION_GENOME.predicates, *(name for family in vocabulary.families for name in family.idle)
        for name, new in {
            "new_objects": [name not in ACTION_GENOME.objects for name in vocabulary.objects],
            "new_predicates": [name not in known for name in vocabulary.predicates],
        }.items():
            self.register_buffer(name, torch.tensor(new).float(), persistent=False)

    def open(self, objects: Tensor, crops: Tensor) -> None:
        """To these objects [C], and to scenes like these crops [N, width]. It keeps the ones that differ most."""
        self.labelled.weight[objects] = 1
        crops = torch.cat([self.scenes[self.scenes.any(1)], crops])
        nearest = crops.new_zeros(len(crops))
        for row in range(min(SCENES, len(crops))):
            self.scenes[row] = crops[nearest.argmin()]
            nearest = torch.maximum(nearest, crops @ self.scenes[row])

    def reach(self, crop: Tensor) -> Tensor:
        """[B, 1, C] how far each object is corrected in this crop."""
        likeness = product(crop, self.scenes.T).amax(-1, keepdim=True)
        familiar = ((likeness - self.unlike) / (self.alike - self.unlike)).clamp(0, 1)
        return torch.maximum(familiar * self.labelled.weight[:, 0], self.new_objects)

    def of_objects(self, query: Tensor, things: Tensor, crop: Tensor) -> Tensor:
        """[B, M, C] to add to each box's log-odds."""
        return self.objects(torch.cat([query, SCALE * things], -1)) * self.reach(crop)

    def of_boxes(self, pair: Tensor, crop: Tensor, named: Tensor) -> Tensor:
        """[B, M, 4] to add to each anchor's move. `named` [B, M, C] is the object that it is taken for."""
        table = product(named * self.reach(crop), self.moves.weight).reshape(pair.shape[0], -1, 4, pair.shape[2] + 1)
        return (table[..., 1:] * pair[:, :, None]).sum(-1) / SCALE + table[..., 0]

    def of_predicates(self, pair: Tensor, things: Tensor, crop: Tensor, named: Tensor, never: float) -> Tensor:
        """[B, M, P]. A new predicate is `never` said of an object that is neither new nor labelled."""
        own = self.predicates(torch.cat([pair, SCALE * things, SCALE * crop.expand_as(things)], -1))
        may = product(named, torch.maximum(self.labelled.weight, self.new_objects[:, None]))
        of_known = own * (named * self.reach(crop)).sum(-1, keepdim=True)
        return torch.where(self.new_predicates > 0, own + (1 - may) * never, of_known)
