"""Trains the pair prior, the subject pointer and the ground from true boxes, with no pictures."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rtaformer.core.config import TrainConfig
from rtaformer.core.graph import SceneGraph
from rtaformer.modeling.geometry import from_corners, generalised_iou, iou, take, to_corners
from rtaformer.modeling.pairs.prior import PairPrior
from rtaformer.training.corpus import Order
from rtaformer.training.losses import Losses, predicate_loss
from rtaformer.training.targets import Targets
from rtaformer.training.views import View

JITTER = 0.04
"""Each edge of a true box moves by about this share of the box, as a detector's would."""
UNLISTED = 0.1
"""The weight, as pictures with no ground, of a data set that never labels it. Some do show it, but they are
what keeps the floor out of close-ups and from under tables."""


class PriorLoss:
    def __init__(self, prior: PairPrior, sets: Sequence[Sequence[SceneGraph]], config: TrainConfig) -> None:
        self.prior, self.ground, self.config = prior, prior.ground, config
        self.lines = [line for lines in sets for line in lines]
        knows = [any(self.ground and self.ground.object in line.objects for line in lines) for lines in sets]
        self.trust = [
            (1.0 if known else UNLISTED) * (line.size is not None)
            for lines, known in zip(sets, knows, strict=True)
            for line in lines
        ]
        self.order = Order([len(lines) for lines in sets], (config.seed, 2))

    def __call__(self, step: int) -> Losses:
        random, vocabulary = np.random.default_rng([self.config.seed, 3, step]), self.lines[0].vocabulary
        chosen = self.order.batch(step, self.config.prior_batch)
        lines = [self.lines[index] for index in chosen]
        views = [View.numbered(line.video, int(random.integers(1, 2**31)), self.config.augment) for line in lines]
        targets = Targets.of(list(map(View.label, views, lines))).to(self.prior.geometry.weight.device)
        subjects, objects = _jitter(targets.subject_boxes, random), _jitter(targets.object_boxes, random)

        losses = {}
        if self.ground is not None:
            people = (
                targets.real * torch.tensor([self.trust[index] for index in chosen], device=subjects.device)[:, None]
            )
            is_ground = targets.real & (targets.objects == self.ground.object)
            in_view, boxes = self.ground(
                subjects, objects, (targets.real & ~is_ground).float(), targets.aspect[:, None]
            )
            losses["ground"] = _ground_loss(in_view.float(), boxes.float(), targets, people, is_ground)
            # The prior will meet only the ground that this head draws.
            objects = torch.where(is_ground[..., None], boxes.detach(), objects)

        prior = self.prior(subjects, objects, targets.objects, targets.aspect[:, None])
        gamma = self.config.loss.focal_gamma
        predicate = predicate_loss(prior.predicate_logits, targets, targets.real, targets, vocabulary, gamma)
        engaged = targets.predicates[..., vocabulary.active.tolist()].amax(-1)
        return losses | {
            "prior": self.config.loss.predicate * predicate,
            "pointer": _mean(_binary(prior.engaged.float(), engaged), targets.labelled.any(-1)),
        }


def _ground_loss(in_view: Tensor, boxes: Tensor, targets: Targets, people: Tensor, is_ground: Tensor) -> Tensor:
    """Every labelled subject has ground in view if one of their own pairs is with it."""
    same = (iou(targets.subject_boxes[:, :, None], targets.subject_boxes[:, None]) > 0.9) & targets.real[:, None]
    theirs, once = same & is_ground[:, None], people / same.sum(-1).clamp(min=1)  # however many pairs they are in
    has, true = theirs.any(-1), take(targets.object_boxes, theirs.float().argmax(-1))
    error = (to_corners(boxes) - to_corners(true)).abs().sum(-1) + 1 - generalised_iou(boxes, true)
    return _mean(_binary(in_view, has.float()), once) + _mean(error, once * has)


def _jitter(boxes: Tensor, random: np.random.Generator) -> Tensor:
    noise = torch.from_numpy(random.standard_normal(tuple(boxes.shape), np.float32)).to(boxes.device)
    return from_corners((to_corners(boxes) + JITTER * noise * boxes[..., 2:].tile(2)).clamp(0, 1))


def _binary(logits: Tensor, truth: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1e-3)
