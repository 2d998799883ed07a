"""Teaches the change head, from the changes that adjacent labels already show."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rtaformer.evaluation.transitions import persistent_pairs
from rtaformer.modeling.geometry import take
from rtaformer.training.corpus import Sample
from rtaformer.training.matcher import Match

UNKNOWN = -1


def changes(samples: Sequence[Sample]) -> Tensor:
    """[B, M, F] for the key frames' pairs: 1 changed, 0 did not, or `UNKNOWN`."""
    labels = [sample.label() for sample in samples]
    truth = np.full((len(samples), max(1, *map(len, labels)), labels[0].labelled.shape[1]), UNKNOWN, np.float32)
    for row, sample, label in zip(truth, samples, labels, strict=True):
        if sample.frames[0]:
            pairs = persistent_pairs(sample.view.label(sample.video[sample.frames[0] - 1]), label)
            row[pairs.after] = np.where(pairs.comparable, pairs.changed, UNKNOWN)
    return torch.from_numpy(truth)


def change_loss(logits: Tensor, match: Match, truth: Tensor, whole: Tensor) -> Tensor:
    each = functional.binary_cross_entropy_with_logits(
        take(logits, match.query).float(), truth.clamp(min=0), reduction="none"
    )
    return (each * (truth != UNKNOWN) * match.matched[..., None]).sum() / (whole != UNKNOWN).sum().clamp(min=1)
