"""What SigLIP and the detector say of each box and each name, with no training. Not in the paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtaformer.core.coco import class_map
from rtaformer.core.phrases import OTHER_THINGS, POSTURES, SUPPORTS, TEMPLATES
from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary
from rtaformer.modeling.classifier import Actions, Phrases

CUES, USUAL_ACTIONS = 5 + 3 * len(TEMPLATES), len(ACTION_GENOME.predicates)


class Evidence(nn.Module):
    """Every name is weighed against the same rivals, so its evidence does not depend on the rest of a vocabulary."""

    detectable: Tensor
    absurd: Tensor
    """[C, P] a crop's phrases speak of the whole person, and would have them standing on the door beside them."""

    def __init__(self, vocabulary: Vocabulary, text_width: int) -> None:
        super().__init__()
        rivals = Vocabulary.from_data(ACTION_GENOME.model_dump() | {"objects": (*ACTION_GENOME.objects, *OTHER_THINGS)})
        self.phrases, self.rival_phrases = (Phrases(names, text_width) for names in (vocabulary, rivals))
        self.actions, self.rival_actions = (Actions(names, text_width) for names in (vocabulary, rivals))
        self.register_buffer("detectable", torch.from_numpy(class_map(vocabulary)).amax(0), persistent=False)
        bears_nobody = [name in ACTION_GENOME.objects and name not in SUPPORTS for name in vocabulary.objects]
        absurd = [[thing and name in POSTURES for name in vocabulary.predicates] for thing in bears_nobody]
        self.register_buffer("absurd", torch.tensor(absurd).float(), persistent=False)

    def of_objects(self, crop: Tensor, things: Tensor, said: Tensor, heard: Tensor) -> Tensor:
        """[B, M, C, CUES] from a crop's and its boxes' embeddings, and what a detector `said`, if it is `heard`."""
        box = self.phrases(things, 1) - self.rival_phrases(things, 1).logsumexp(2, keepdim=True)
        ours, rivals = self.phrases(crop), self.rival_phrases(crop)
        among_names = ours - rivals.logsumexp(2, keepdim=True)
        among_phrases = ours - rivals.flatten(2).logsumexp(2)[..., None, None]
        whole = torch.cat([*_as_cues(among_names), _as_cues(among_phrases)[1]], -1).expand(-1, things.shape[1], -1, -1)
        detector = torch.stack([heard, heard * said, heard * log_cue(said)], -1)
        return torch.cat([*_as_cues(box), detector, whole], -1)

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
