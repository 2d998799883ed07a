"""What SigLIP and the detector say of each box and each name, with no training. Not in the paper."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rtaformer.core.coco import class_map
from rtaformer.core.phrases import CONTRASTS, ONLY_WITH, OTHER_THINGS, SUPPORTS, TEMPLATES
from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary
from rtaformer.modeling.classifier import Actions, Phrases
from rtaformer.modeling.layers import product

CUES, USUAL_ACTIONS = 5 + 3 * len(TEMPLATES), len(ACTION_GENOME.predicates)
OF_BOX, OF_PERSON, EVEN = 0.5, 0.3, -2.4
"""The weights of two zero-shot log-probabilities, and the one that speaks neither for an object nor against it."""
FLOOR = -1.0
"""In their place for a floor. Nobody holds one, no box shows one alone, and stairs and walls pass for one."""
CONTRAST = 6.0
"""The most that a contrast adds to a predicate's logit."""


class Evidence(nn.Module):
    """Every name is weighed against the same rivals, so its evidence does not depend on the rest of a vocabulary."""

    detectable: Tensor
    is_floor: Tensor
    is_new: Tensor
    bears_nobody: Tensor
    """[C] each."""
    absurd: Tensor
    """[C, P]"""
    contrasts: Tensor
    """[USUAL_ACTIONS, P]"""

    def __init__(self, vocabulary: Vocabulary, text_width: int) -> None:
        super().__init__()
        rivals = Vocabulary.from_data(ACTION_GENOME.model_dump() | {"objects": (*ACTION_GENOME.objects, *OTHER_THINGS)})
        self.phrases, self.rival_phrases = (Phrases(names, text_width) for names in (vocabulary, rivals))
        self.actions, self.rival_actions = (Actions(names, text_width) for names in (vocabulary, rivals))
        objects, predicates, usual = vocabulary.objects, vocabulary.predicates, ACTION_GENOME

        def outside(names: Sequence[str]) -> list[bool]:
            return [name in usual.objects and name not in names for name in objects]

        facts = {
            "detectable": class_map(vocabulary).max(0),
            "is_floor": [name == "floor" for name in objects],
            "is_new": [name not in usual.objects for name in objects],
            "bears_nobody": outside(SUPPORTS),
            "absurd": np.transpose([outside(ONLY_WITH.get(name, objects)) for name in predicates]),
            "contrasts": [
                [(name in CONTRASTS) * ((other == name) - (other == CONTRASTS.get(name))) for name in predicates]
                for other in usual.predicates
            ],
        }
        for name, values in facts.items():
            self.register_buffer(name, torch.tensor(values).float(), persistent=False)

    def of_objects(self, crop: Tensor, things: Tensor, said: Tensor, heard: Tensor) -> Tensor:
        """[B, M, C, CUES] from a crop's and its boxes' embeddings, and what a detector `said`, if it is `heard`."""
        box = self.phrases(things, 1) - self.rival_phrases(things, 1).logsumexp(2, keepdim=True)
        ours, rivals = self.phrases(crop), self.rival_phrases(crop)
        among_names = ours - rivals.logsumexp(2, keepdim=True)
        among_phrases = ours - rivals.flatten(2).logsumexp(2)[..., None, None]
        whole = torch.cat([*_as_cues(among_names), _as_cues(among_phrases)[1]], -1).expand(-1, things.shape[1], -1, -1)
        detector = torch.stack([heard, heard * said, heard * log_cue(said)], -1)
        return torch.cat([*_as_cues(box), detector, whole], -1)

    def zero_shot_objects(self, person: Tensor, things: Tensor) -> Tensor:
        """[B, M, C] SigLIP's own log-odds that a box is an object, and that the person holds one.

        Training on photos forgets some of what it knows of homes, so a prediction adds this to what was learned.
        """
        box, held = (
            (self.phrases(x, 2) - self.rival_phrases(x, 2).logsumexp(2, keepdim=True)).clamp(-15, 2) - EVEN
            for x in (things, person)
        )
        return torch.where(self.is_floor > 0, FLOOR, OF_BOX * box[..., 0] + OF_PERSON * held[..., 1])

    def zero_shot_predicates(self, person: Tensor, objects: Tensor) -> Tensor:
        """[B, M, P] the same for `CONTRASTS`, as far as they fit each box's object. Few who sit do so on the floor."""
        most = CONTRAST * (1 - self.absurd) * (1 - self.is_floor[:, None])
        return torch.minimum(product(self.rival_actions(person), self.contrasts), most[objects])

    def of_actions(self, crop: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [B, 1, P] of the vocabulary's predicates, and [B, 1, USUAL_ACTIONS] of Action Genome's."""
        usual = self.rival_actions(crop)
        mean = usual.mean(-1, keepdim=True)
        return self.actions(crop) - mean, usual - mean

    def names(self) -> Tensor:
        """[C, width] unit vectors, less what all names have in common."""
        ours, rivals = (phrases.embeddings[:, :, 0].mean(1) for phrases in (self.phrases, self.rival_phrases))
        return functional.normalize(ours - rivals.mean(0))


def log_cue(probabilities: Tensor) -> Tensor:
    """From -1.3 to 1."""
    return (probabilities + 1e-3).log() / 3 + 1


def _as_cues(log_odds: Tensor) -> tuple[Tensor, Tensor]:
    return log_odds.clamp(max=0).exp() * 2, log_odds.clamp(-15, 2) / 4 + 1
