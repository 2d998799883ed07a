import pytest
import torch
from torch import nn

from rtaformer.core.config import PhaseConfig
from rtaformer.training.optimisers import Muon, optimisers


@pytest.mark.parametrize("shapes", [[(64, 96), (64, 96)], [(96, 64), (64, 96), (80, 80)]])
def test_muon_steps_as_pytorchs_does(shapes):
    """Theirs works in bfloat16, so the two agree to a few percent."""
    start = [torch.randn(shape) * 0.2 for shape in shapes]
    ours, theirs = ([nn.Parameter(value.clone()) for value in start] for _ in range(2))
    both = Muon(ours, 0.5), torch.optim.Muon(theirs, 0.1, 0.5, adjust_lr_fn="match_rms_adamw")
    both[0].param_groups[0]["lr"] = 0.1
    for _ in range(4):
        for first, second in zip(ours, theirs, strict=True):
            first.grad = torch.randn_like(first) * torch.rand(len(first), 1)
            second.grad = first.grad.clone()
        for optimiser in both:
            optimiser.step()
    for first, second, before in zip(ours, theirs, start, strict=True):
        assert (first - second).norm() < 0.03 * (second - before).norm()


def test_muon_takes_the_wide_matrices_and_adamw_the_rest():
    parameters = [nn.Parameter(torch.zeros(shape)) for shape in ((64, 64), (64,), (4, 64))]
    chosen = optimisers(parameters, PhaseConfig(optimiser="muon"))
    shapes = {type(one).__name__: [tuple(p.shape) for p in one.param_groups[0]["params"]] for one in chosen}
    assert shapes == {"Muon": [(64, 64)], "AdamW": [(64,), (4, 64)]}
