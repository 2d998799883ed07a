"""Teaches the change head, from the changes that adjacent labels already show."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rtaformer.model.geometry import take
from rtaformer.scoring.transitions import persistent_pairs
from rtaformer.training.corpus import Clip
from rtaformer.training.matcher import Match

UNKNOWN = -1


def changes(clips: Sequence[Clip]) -> Tensor:
    """[B, M, F] for the key frames' pairs: 1 changed, 0 did not, or `UNKNOWN`."""
    labels = [clip.label() for clip in clips]
    truth = np.full((len(clips), max(1, *map(len, labels)), labels[0].labelled.shape[1]), UNKNOWN, np.float32)
    for row, clip, label in zip(truth, clips, labels, strict=True):
        if clip.frames[0]:
            pairs = persistent_pairs(clip.view.label(clip.video[clip.frames[0] - 1]), label)
            row[pairs.after] = np.where(pairs.comparable, pairs.changed, UNKNOWN)
    return torch.from_numpy(truth)


def change_loss(logits: Tensor, match: Match, truth: Tensor, whole: Tensor) -> Tensor:
    each = functional.binary_cross_entropy_with_logits(
        take(logits, match.query).float(), truth.clamp(min=0), reduction="none"
    )
    return (each * (truth != UNKNOWN) * match.matched[..., None]).sum() / (whole != UNKNOWN).sum().clamp(min=1)
