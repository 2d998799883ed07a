"""AdamW, as published, and Muon, with which a small model learns as much in a third of the steps."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from rtaformer.core.config import PhaseConfig

MOMENTUM = 0.95
SMALLEST_MATRIX = 64
"""Narrower layers are heads and embeddings, which Muon leaves to AdamW."""


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made near-orthogonal, and then scaled to the size of AdamW's.

    `torch.optim.Muon` always works in bfloat16, which most CPUs only emulate, and a matrix at a time.
    This one follows autocast, and batches the matrices of one shape.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,), by_shape = self.param_groups, defaultdict(list)
        for parameter in group["params"]:
            momentum = self.state[parameter].setdefault("momentum", torch.zeros_like(parameter))
            update = parameter.grad.lerp(momentum.lerp_(parameter.grad, 1 - MOMENTUM), MOMENTUM)
            wide = (parameter.T, update.T) if parameter.shape[0] > parameter.shape[1] else (parameter, update)
            by_shape[wide[0].shape].append(wide)
        for shape, matrices in by_shape.items():
            x = torch.stack([update for _, update in matrices])
            x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
            for _ in range(5):  # Newton-Schulz, with Muon's published coefficients
                gram = x @ x.mT
                x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            for (parameter, _), update in zip(matrices, x, strict=True):
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.add_(update, alpha=-group["lr"] * 0.2 * shape[1] ** 0.5)


def optimisers(parameters: Iterable[nn.Parameter], config: PhaseConfig) -> list[torch.optim.Optimizer]:
    matrices, others = list[nn.Parameter](), list[nn.Parameter]()
    for parameter in parameters:
        is_matrix = config.optimiser == "muon" and parameter.ndim == 2 and min(parameter.shape) >= SMALLEST_MATRIX
        (matrices if is_matrix else others).append(parameter)
    adamw = torch.optim.AdamW(others, weight_decay=config.weight_decay, fused=True)
    return [adamw, Muon(matrices, config.weight_decay)] if matrices else [adamw]
