import math
from dataclasses import replace

import pytest
import torch
from helpers import CUP, graph, random_queries, true_pair

from rtaformer.core.config import LossConfig, ModelConfig
from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.modeling.pairs.learned import LearnedSource
from rtaformer.training.losses import focal, set_losses
from rtaformer.training.matcher import match
from rtaformer.training.ssia import positives, ssia
from rtaformer.training.targets import Targets


def test_ssia_positives_need_the_same_class_and_an_overlap_above_the_threshold():
    def at(left):
        return [left, 0, left + 100, 100]

    previous = graph(true_pair("bed", at(0)), true_pair("book", at(200)))
    # Shifted by 53 the IoU is 47 / 153, and by 55 it is 45 / 155.
    current = graph(
        true_pair("bed", at(53)), true_pair("bed", at(55)), true_pair("chair", at(0)), true_pair("book", at(200))
    )
    found = positives(Targets.of([previous, graph()]), Targets.of([current, current]), 0.3)
    assert found.tolist() == [[True, False, False, True], [False] * 4]


def test_ssia_is_symmetric_infonce_on_cosines():
    previous, current = torch.tensor([[[2.0, 0], [0, 3]]]), torch.tensor([[[3.0, 4], [5, 0]]])
    # Cosines, current by previous: [[0.6, 0.8], [1, 0]]. The anchor is query 0.
    forward, backward = math.log(1 + math.exp(8 - 6)), math.log(1 + math.exp(10 - 6))
    loss = ssia(previous, current, torch.tensor([[0, 1]]), torch.tensor([[True, False]]), 0.1)
    assert loss.item() == pytest.approx((forward + backward) / 2)


def test_focal_loss():
    logits = torch.tensor([math.log(3), math.log(3), 200.0, -200.0], requires_grad=True)
    each = focal(logits, torch.tensor([1.0, 0, 0, 0]), 2)
    each.sum().backward()
    assert each.tolist() == pytest.approx([0.5 * 0.25**2 * -math.log(0.75), 0.5 * 0.75**2 * -math.log(0.25), 100, 0])
    assert logits.grad.isfinite().all()


def losses_for(labels, prediction):
    targets = Targets.of(labels)
    with torch.device("meta"):
        source = LearnedSource(ModelConfig())
    found = match(prediction, targets, source, LossConfig())
    return set_losses(prediction, targets, found, targets, source, LossConfig()), found


def test_set_losses_by_hand():
    label = graph(true_pair())
    true = Targets.of([label])
    prediction = replace(
        random_queries(1, 3), object_logits=torch.zeros(1, 3, 36), predicate_logits=torch.zeros(1, 3, 26)
    )
    prediction.subject_boxes[0, 2] = true.subject_boxes[0, 0]
    prediction.object_boxes[0, 2] = true.object_boxes[0, 0] * torch.tensor([1, 1, 0.5, 1])
    losses, found = losses_for([label], prediction)
    assert found.query.tolist() == [[2]]
    expected = {
        "object": math.log(36),
        "box": 2.5 * (CUP[2] - CUP[0]) / 480 / 2,
        "giou": 0.5,
        "predicate": 2 * (math.log(3) + (6 + 17) * 0.5 * 0.25 * math.log(2)),
    }
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected, rel=1e-4)


def test_an_unlabelled_family_and_unmatched_queries_get_no_predicate_gradient():
    prediction = random_queries(1, 4)
    prediction.predicate_logits.requires_grad_()
    losses, found = losses_for([graph(true_pair(spatial=None))], prediction)
    losses["predicate"].backward()
    expected = torch.zeros(4, 26, dtype=torch.bool)
    expected[found.query[0, 0]] = torch.from_numpy(ACTION_GENOME.family_of != 1)
    assert torch.equal(prediction.predicate_logits.grad[0] != 0, expected)


def test_empty_frames_and_more_pairs_than_queries():
    losses, found = losses_for([graph(), graph(*[true_pair()] * 3)], random_queries(2, 2))
    assert found.matched.sum(1).tolist() == [0, 2]
    assert all(loss.isfinite() for loss in losses.values())
