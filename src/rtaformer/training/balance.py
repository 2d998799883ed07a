"""Logit adjustment (Menon et al., 2021): what the labels say of a name's rarity is not learned."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rtaformer.core.config import LossConfig
from rtaformer.core.graph import SceneGraph

USUAL, LEAST = 0.1, 0.003
"""Pairs a line. An object this usual has no handicap, and every name is counted `LEAST` more."""


def handicaps(lines: Sequence[SceneGraph], config: LossConfig) -> tuple[Tensor, Tensor]:
    """[C] and [P], to add to the logits in training alone. A name with no labels is then hardly taught to be absent."""
    vocabulary = lines[0].vocabulary
    objects = np.bincount(
        np.concatenate([line.objects[line.in_use()] for line in lines]), minlength=len(vocabulary.objects)
    )
    predicates = np.concatenate([line.predicates > 0 for line in lines]).sum(0) / len(lines) + LEAST
    of_objects = config.object_balance * np.log((objects / len(lines) + LEAST) / USUAL)
    of_predicates = (
        config.predicate_balance * vocabulary.active * np.log(predicates / predicates[vocabulary.active].max())
    )
    return torch.tensor(of_objects).float(), torch.tensor(of_predicates).float()
