"""Measures how much TADI does. A verdict on it means little unless it has opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from rtaformer.modeling.network import Network


@contextmanager
def measured_injection(network: Network) -> Iterator[dict[str, float]]:
    """Is filled as the block ends, if TADI ran in it: its `strength`, and the size of its `injection`.

    That is the length of what it adds to a key frame's relation query over the query's own, in the mean by trust.
    """
    tadi, sums, measures = network.temporal and network.temporal.tadi, list[Tensor](), dict[str, float]()
    if not tadi:
        yield measures
        return

    @torch.no_grad()
    def note(_: object, inputs: Any, injected: Tensor) -> None:
        relation, trust = inputs[0][:, 0], inputs[1].trust[:, 0]
        share = (injected[:, 0] - relation).norm(dim=-1) / relation.norm(dim=-1).clamp(min=1e-9)
        sums.append(torch.stack([(share * trust).sum(), trust.sum()]))

    with tadi.register_forward_hook(note):
        yield measures
    if sums:
        total, weight = torch.stack(sums).sum(0).tolist()
        measures |= {"strength": tadi.strength.item(), "injection": total / max(weight, 1e-9)}
