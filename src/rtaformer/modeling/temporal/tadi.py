"""Transition-Aware Delta Injection (TADI): hand the relation stream the change itself."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rtaformer.modeling.layers import mlp, zero
from rtaformer.modeling.tensors import Queries, Tensors, best_objects

EPSILON = 1e-8
"""Under the root, so that identical frames give no NaN in either pass."""


@dataclass
class Displacement(Tensors):
    """How each relation query moved from the one at its index in the frame before."""

    d: Tensor
    """[..., Q, D]"""
    rho: Tensor
    """[..., Q] its magnitude."""
    trust: Tensor
    """[..., Q] the geometric mean of the object's confidence in the two frames."""

    @classmethod
    def between(cls, previous: Queries, current: Queries) -> "Displacement":
        d = current.relation.float() - previous.relation.float()
        before, now = best_objects(previous.object_logits)[0], best_objects(current.object_logits)[0]
        return cls(d, (d.square().mean(-1) + EPSILON).sqrt(), (before * now).sqrt().detach())

    def shuffled(self) -> "Displacement":
        """A control, for [B, T, Q, ...]: each query keeps its trust, and has another's move in another frame."""
        return Displacement(self.d.roll((1, 1), (1, 2)), self.rho.roll((1, 1), (1, 2)), self.trust)


class DeltaInjection(nn.Module):
    """r' = r + strength · gate · trust · u. The ablations inject the direction u, or d itself, with no gate."""

    def __init__(self, width: int, kind: str) -> None:
        super().__init__()
        self.kind = kind
        self.strength = nn.Parameter(torch.ones(()))
        # No bias: a query that did not move stays as it is.
        self.projection = nn.Linear(width, width, bias=False)
        # It is the projection that starts at zero. One number would take thousands of steps to open.
        zero(self.projection)
        if kind == "gated":
            self.gate_logit = mlp(1, 64, 1)

    def gate(self, rho: Tensor) -> Tensor:
        return self.gate_logit(rho.log1p()[..., None])[..., 0].sigmoid()

    def forward(self, relation: Tensor, change: Displacement, changed: Tensor | None = None) -> Tensor:
        """`changed` [..., Q], from a change head, is a second gate."""
        delta = self.projection(change.d if self.kind == "raw" else change.d / change.rho[..., None])
        if self.kind == "gated":
            delta = (self.gate(change.rho) * change.trust)[..., None] * delta
        return relation + self.strength * (delta if changed is None else changed[..., None] * delta)
