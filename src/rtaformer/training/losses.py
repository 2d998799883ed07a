"""OED's set losses.

Each is a sum over the frames at hand, divided by a count over the whole step's labels. So the parts of a
batch add up to the whole, however they are spread over processes and accumulation steps.
"""

import torch
from torch import Tensor
from torch.nn import functional

from rtaformer.config import LossConfig
from rtaformer.model.geometry import generalised_iou, take
from rtaformer.model.tensors import Prediction
from rtaformer.training.matcher import Match
from rtaformer.training.targets import Targets
from rtaformer.vocabulary import Vocabulary

Losses = dict[str, Tensor]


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
        used = counted & targets.labelled[..., index]
        total = total + (each.sum(-1) * used).sum() / whole.predicates[..., span].sum().clamp(min=1)
    return total


def detection_losses(
    prediction: Prediction, targets: Targets, match: Match, whole: Targets, config: LossConfig
) -> Losses:
    frames, queries, classes = prediction.object_logits.shape
    pairs = whole.real.sum()
    # Padding is scattered to a spare column, which is then dropped.
    wanted = targets.objects.new_full((frames, queries + 1), classes - 1)
    wanted = wanted.scatter(1, torch.where(match.matched, match.query, queries), targets.objects)[:, :-1]
    each = functional.cross_entropy(prediction.object_logits.float().transpose(1, 2), wanted, reduction="none")
    weights = torch.where(wanted == classes - 1, config.no_object, 1.0)
    total_weight = pairs + config.no_object * (len(whole.real) * queries - pairs).clamp(min=0)

    found = torch.stack(
        [take(prediction.subject_boxes, match.query), take(prediction.object_boxes, match.query)]
    ).float()
    true = torch.stack([targets.subject_boxes, targets.object_boxes])
    share = match.matched / pairs.clamp(min=1)
    return {
        "object": config.object * (each * weights).sum() / total_weight,
        "box": config.box * ((found - true).abs().sum(-1) * share).sum(),
        "giou": config.giou * ((1 - generalised_iou(found, true)) * share).sum(),
    }


def set_losses(
    prediction: Prediction,
    targets: Targets,
    match: Match,
    whole: Targets,
    vocabulary: Vocabulary,
    config: LossConfig,
    frozen: bool = False,
) -> Losses:
    """Predicates are learned on matched queries only. `frozen` boxes and classes have no loss."""
    logits = take(prediction.predicate_logits, match.query)
    predicate = predicate_loss(logits, targets, match.matched, whole, vocabulary, config.focal_gamma)
    detection = {} if frozen else detection_losses(prediction, targets, match, whole, config)
    return {"predicate": config.predicate * predicate, **detection}
