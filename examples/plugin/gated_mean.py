"""A temporal module of your own: each query's predicates move towards its references', as far as a gate says."""

from dataclasses import replace

import torch
from torch import nn

from rtaformer.core.config import ModelConfig
from rtaformer.modeling.tensors import Prediction, Queries


class GatedMean(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        hidden = config.temporal.options.get("hidden", 64)
        self.gate = nn.Sequential(nn.Linear(2 * config.spatial.width, hidden), nn.ReLU(), nn.Linear(hidden, 1))
        for parameter in self.gate[-1].parameters():
            nn.init.zeros_(parameter)  # It starts with phase one's predictions.

    def forward(self, frames: Queries, previous: Queries) -> Prediction:
        """Both are [B, 3, Q, ...]: the key frame and its two references, and the frame before each."""
        key, references = frames[:, 0], frames[:, 1:]
        gate = self.gate(torch.cat([key.relation, references.relation.mean(1)], -1)).tanh()
        shift = references.predicate_logits.mean(1) - key.predicate_logits
        return replace(key, predicate_logits=key.predicate_logits + gate * shift)
