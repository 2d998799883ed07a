"""Gives each true pair one query, at the least total cost (OED's Hungarian matcher)."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from rtaformer.core.config import LossConfig
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.modeling.geometry import generalised_iou, iou, take
from rtaformer.modeling.layers import product
from rtaformer.modeling.pairs.source import PairSource
from rtaformer.modeling.tensors import Prediction, Tensors, predicate_probabilities
from rtaformer.training.targets import Targets

FROZEN_IOU = 0.4


@dataclass
class Match(Tensors):
    query: Tensor
    """[B, M]"""
    matched: Tensor
    """[B, M]"""


def costs(prediction: Prediction, targets: Targets, vocabulary: Vocabulary, config: LossConfig) -> Tensor:
    """[B, M, Q]. A pair's boxes are as bad as the worse of the two."""
    found = torch.stack([prediction.subject_boxes, prediction.object_boxes]).float()[:, :, None]
    true = torch.stack([targets.subject_boxes, targets.object_boxes])[:, :, :, None]
    cost = config.box * (found - true).abs().sum(-1).amax(0) - config.giou * generalised_iou(found, true).amin(0)
    cost -= take(prediction.object_logits.float().softmax(-1).transpose(1, 2), targets.objects)
    if prediction.subject_logits is not None:
        cost -= take(prediction.subject_logits.float().softmax(-1).transpose(1, 2), targets.subjects)

    probabilities = predicate_probabilities(prediction.predicate_logits, vocabulary).transpose(1, 2)
    for family, span in enumerate(vocabulary.spans):
        holds, p = targets.predicates[..., span], probabilities[:, span]
        on_true = product(holds, p) / (holds.sum(-1, keepdim=True) + 1e-4)
        off_others = product(1 - holds, 1 - p) / ((1 - holds).sum(-1, keepdim=True) + 1e-4)
        cost -= targets.labelled[..., family, None] * (on_true + off_others) / 2
    return cost


@torch.no_grad()
def match(prediction: Prediction, targets: Targets, source: PairSource, config: LossConfig) -> Match:
    """What a source cannot learn, a query must have right already. So a pair that a detector missed stays unmatched."""
    cost = costs(prediction, targets, source.config.vocabulary, config)
    allowed = torch.ones_like(cost, dtype=torch.bool)
    if not source.learns_boxes:
        allowed &= iou(prediction.subject_boxes[:, None], targets.subject_boxes[:, :, None]) > FROZEN_IOU
        allowed &= iou(prediction.object_boxes[:, None], targets.object_boxes[:, :, None]) > FROZEN_IOU
    if not source.learns_classes:
        allowed &= prediction.object_logits[..., :-1].argmax(-1)[:, None] == targets.objects[..., None]
    # A NaN is left for the loss to report.
    table = torch.where(allowed, cost.nan_to_num(1e4, 1e4, 1e4), 1e4).cpu().numpy()
    query = np.full(targets.real.shape, -1)
    for frame, count in enumerate(targets.real.sum(1).tolist()):
        pairs, queries = linear_sum_assignment(table[frame, :count])
        query[frame, pairs] = queries
    chosen = torch.from_numpy(query).to(cost.device)
    return Match(chosen.clamp(min=0), (chosen >= 0) & allowed.gather(2, chosen.clamp(min=0)[..., None])[..., 0])
