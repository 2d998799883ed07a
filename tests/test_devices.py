"""What can be checked of other devices without having one."""

import pytest
import torch
from helpers import graph, random_queries, true_pair

from rtaformer.core.config import LossConfig
from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.experiments.stages import timed
from rtaformer.modeling.devices import choose_device
from rtaformer.modeling.temporal.extensions.align import same_pair
from rtaformer.training.matcher import costs
from rtaformer.training.ssia import ssia
from rtaformer.training.targets import Targets


def test_apple_silicon_gets_the_tested_cpu_path(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device() == torch.device("cpu")


def test_timing_waits_for_the_named_device(monkeypatch):
    waited = []
    monkeypatch.setattr(torch.accelerator, "synchronize", lambda device=None: waited.append(device))
    for name in ("cuda:1", "cpu"):
        timed(lambda: None, name)
    assert waited == [torch.device("cuda:1")] * 2


@pytest.mark.parametrize("part", ["ssia", "matcher", "align"])
def test_mixed_precision_leaves_these_in_float32(part):
    first, second, targets = random_queries(1, 200), random_queries(1, 200), Targets.of([graph(true_pair())])
    second.object_logits = second.object_logits[:, :1] + 1e-3 * second.object_logits  # near ties
    second.subject_boxes = second.object_boxes = second.object_boxes[:, :1].expand(-1, 200, -1)
    compute = {
        "ssia": lambda: ssia(first.pair, second.pair, torch.tensor([[0, 1]]), torch.ones(1, 2), 0.1),
        "matcher": lambda: costs(first, targets, ACTION_GENOME, LossConfig()),
        "align": lambda: same_pair(first, second),
    }[part]
    with torch.autocast("cpu", torch.bfloat16):
        halved = compute()
    assert torch.equal(halved, compute())
