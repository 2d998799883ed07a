"""TADI, pinned to values worked by hand."""

import math
from dataclasses import replace

import pytest
import torch
from helpers import random_queries, window
from hypothesis import given
from hypothesis import strategies as st

from rtaformer.modeling.temporal.extensions.align import same_pair
from rtaformer.modeling.temporal.tadi import DeltaInjection, Displacement
from rtaformer.training.injection import measured_injection


def frame(relation, confidence):
    logits = torch.tensor([[confidence, 1 - confidence]]).log()
    return replace(random_queries(1), relation=torch.tensor([relation], requires_grad=True), object_logits=logits)


def injection(kind="gated"):
    """Strength 2, and a gate of sigmoid(log(1 + rho)), which is (1 + rho) / (2 + rho)."""
    module = DeltaInjection(4, kind)
    with torch.no_grad():
        module.strength.fill_(2)
        module.projection.weight.copy_(torch.eye(4))
        if kind == "gated":
            for layer in (module.gate_logit[0], module.gate_logit[-1]):
                layer.weight.zero_()[0, 0] = 1
                layer.bias.zero_()
    return module


BEFORE, NOW = [1.0, 1.0, 1.0, 1.0], [5.0, 1.0, 1.0, 1.0]


def test_displacement():
    change = Displacement.between(frame(BEFORE, 0.9), frame(NOW, 0.4))
    assert change.d.tolist() == [[4, 0, 0, 0]]
    assert change.rho.item() == pytest.approx(2)  # sqrt(16 / 4)
    assert change.trust.item() == pytest.approx(0.6)  # sqrt(0.9 * 0.4)


@pytest.mark.parametrize(("kind", "added"), [("gated", 2 * 0.75 * 0.6 * 2), ("direction", 2 * 2), ("raw", 2 * 4)])
def test_injection(kind, added):
    now = frame(NOW, 0.4)
    result = injection(kind)(now.relation, Displacement.between(frame(BEFORE, 0.9), now))
    assert result[0].tolist() == pytest.approx([5 + added, 1, 1, 1])


def test_identical_frames_change_nothing_and_have_finite_gradients():
    before, now, module = frame(NOW, 0.9), frame(NOW, 0.9), injection()
    result = module(now.relation, Displacement.between(before, now))
    result.sum().backward()
    assert result[0].tolist() == NOW
    assert all(tensor.grad.isfinite().all() for tensor in (now.relation, before.relation, *module.parameters()))


def test_the_shuffled_control_moves_displacements_and_leaves_trust():
    change = Displacement.between(random_queries(2, 3, 5), random_queries(2, 3, 5))
    other = change.shuffled()
    assert torch.equal(other.trust, change.trust) and (other.rho != change.rho).all()
    torch.testing.assert_close(other.d.square().mean(-1).sqrt(), other.rho)


def test_the_size_of_the_injection_is_a_share_of_the_query(tiny_network):
    network, current = tiny_network("model.temporal.injection=raw"), random_queries(2, 3, 8)
    network.temporal.tadi.projection.weight.data = torch.eye(32) / 2
    with measured_injection(network) as measures:
        network.refine(current, replace(current, relation=current.relation / 2))
    assert measures == pytest.approx({"strength": 1, "injection": 0.25})


def test_a_first_frame_has_no_displacement():
    frames = [random_queries(3) for _ in range(2)]
    current, previous = window([0, 1, 1], frames)
    change = Displacement.between(previous, current)
    assert not change.d[0, 0].any()
    assert torch.equal(change.d[0, 1], frames[1].relation - frames[0].relation)


@pytest.mark.parametrize("confidences", [(0.0, 0.9), (0.9, 0.0)])
def test_no_confidence_on_either_frame_means_no_injection(confidences):
    now = frame(NOW, confidences[1])
    assert injection()(now.relation, Displacement.between(frame(BEFORE, confidences[0]), now))[0].tolist() == NOW


@given(st.floats(0, 1e12))
def test_the_injection_grows_to_its_strength_and_no_further_however_large_the_change(size):
    change = Displacement.between(frame([-size, 0.0, size, 0.0], 0.999), frame([0.0] * 4, 0.999))
    rho, injected = size / math.sqrt(2), injection()(torch.zeros(1, 4), change)
    length = injected.square().mean().sqrt().item()
    assert length <= 2
    if size >= 0.01:  # Below that, the epsilon under the root shortens the direction.
        assert length == pytest.approx(2 * 0.999 * (1 + rho) / (2 + rho), rel=1e-3)


@given(st.permutations(range(6)))
def test_alignment_undoes_any_shuffle_of_the_queries(order):
    torch.manual_seed(1)
    frames = replace(random_queries(6), object_logits=10 * torch.eye(36)[[0, 0, 0, 1, 1, 2]])
    assert [order[index] for index in same_pair(frames, frames[list(order)]).tolist()] == list(range(6))
