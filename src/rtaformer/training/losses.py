"""OED's set losses.

Each is a sum over the frames at hand, divided by a count over the whole step's labels. So the parts of a
batch add up to the whole, however they are spread over processes and accumulation steps.
"""

import torch
from torch import Tensor
from torch.nn import functional

from rtaformer.core.config import LossConfig
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.modeling.geometry import generalised_iou, take
from rtaformer.modeling.pairs.source import PairSource
from rtaformer.modeling.tensors import Prediction
from rtaformer.training.matcher import Match
from rtaformer.training.targets import Targets

Losses = dict[str, Tensor]
LOSSES = "predicate", "box", "giou", "object", "subject", "ssia", "change", "prior", "pointer", "ground"
"""Their names, in an order that processes can agree on without asking each other."""


def focal(logits: Tensor, holds: Tensor, gamma: float) -> Tensor:
    """With α = 0.5, and from logits, so that a saturated output stays finite."""
    wrongness = torch.where(holds > 0, -logits, logits)
    return 0.5 * (gamma * functional.logsigmoid(wrongness)).exp() * functional.softplus(wrongness)


def predicate_loss(
    logits: Tensor, targets: Targets, counted: Tensor, whole: Targets, vocabulary: Vocabulary, gamma: float
) -> Tensor:
    """Logits [B, M, P] against the `counted` [B, M] pairs. An unlabelled family adds nothing."""
    total = logits.new_zeros((), dtype=torch.float32)
    for index, (family, span) in enumerate(zip(vocabulary.families, vocabulary.spans, strict=True)):
        own, holds = logits[..., span].float(), targets.predicates[..., span]
        each = -holds * own.log_softmax(-1) if family.exclusive else focal(own, holds, gamma)
        if targets.covered_predicates is not None:
            each = each * (targets.covered_predicates[:, None, span] | (holds > 0))
        used = counted & targets.labelled[..., index]
        total = total + (each.sum(-1) * used).sum() / whole.predicates[..., span].sum().clamp(min=1)
    return total


def class_loss(logits: Tensor, targets: Targets, match: Match, whole: Targets, no_object: float) -> Tensor:
    """An unmatched query should say "no object", and counts for this much."""
    frames, queries, classes = logits.shape
    pairs = whole.real.sum()
    # Padding is scattered to a spare column, which is then dropped.
    wanted = targets.objects.new_full((frames, queries + 1), classes - 1)
    wanted = wanted.scatter(1, torch.where(match.matched, match.query, queries), targets.objects)[:, :-1]
    each = functional.cross_entropy(logits.float().transpose(1, 2), wanted, reduction="none")
    if targets.covered_objects is not None:  # Or any object that the labels may have left out.
        excused = functional.pad(~targets.covered_objects, (0, 1), value=True)[:, None]
        either = logits.float().log_softmax(-1).masked_fill(~excused, -torch.inf).logsumexp(-1)
        each = torch.where(wanted == classes - 1, -either, each)
    weights = torch.where(wanted == classes - 1, no_object, 1.0)
    total_weight = pairs + no_object * (len(whole.real) * queries - pairs).clamp(min=0)
    return (each * weights).sum() / total_weight.clamp(min=1e-9)


def subject_loss(logits: Tensor, targets: Targets, match: Match, whole: Targets) -> Tensor:
    """On matched queries only, as the object's classifier says whether there is a pair."""
    own = take(logits, match.query).float().transpose(1, 2)
    each = functional.cross_entropy(own, targets.subjects, reduction="none")
    return (each * match.matched).sum() / whole.real.sum().clamp(min=1)


def box_losses(prediction: Prediction, targets: Targets, match: Match, whole: Targets, config: LossConfig) -> Losses:
    found = torch.stack(
        [take(prediction.subject_boxes, match.query), take(prediction.object_boxes, match.query)]
    ).float()
    true = torch.stack([targets.subject_boxes, targets.object_boxes])
    share = match.matched / whole.real.sum().clamp(min=1)
    return {
        "box": config.box * ((found - true).abs().sum(-1) * share).sum(),
        "giou": config.giou * ((1 - generalised_iou(found, true)) * share).sum(),
    }


def set_losses(
    prediction: Prediction, targets: Targets, match: Match, whole: Targets, source: PairSource, config: LossConfig
) -> Losses:
    """Predicates are learned on matched queries only. What the source does not learn has no loss."""
    logits, vocabulary = take(prediction.predicate_logits, match.query), source.config.vocabulary
    predicate = predicate_loss(logits, targets, match.matched, whole, vocabulary, config.focal_gamma)
    losses = {"predicate": config.predicate * predicate}
    if source.learns_classes:
        no_object = config.no_object * source.rejects
        scored = Match(match.query, match.matched & targets.in_use) if source.scores_use else match
        losses["object"] = config.object * class_loss(prediction.object_logits, targets, scored, whole, no_object)
    if prediction.subject_logits is not None:
        losses["subject"] = config.object * subject_loss(prediction.subject_logits, targets, match, whole)
    return losses | (box_losses(prediction, targets, match, whole, config) if source.learns_boxes else {})
