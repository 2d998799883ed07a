"""Another package's temporal module, in the place of ours."""

from dataclasses import replace

from torch import nn

from rtaformer.core.config import TEMPORAL, ModelConfig
from rtaformer.io.plugins import load_plugin
from rtaformer.modeling.temporal.module import without_time
from rtaformer.modeling.tensors import Queries, Refined


class TemporalPlugin(nn.Module):
    """The module gives the key frame's `Prediction`. The signals of change are those of the published design."""

    heads = predicate_classifier = tadi = None

    def __init__(self, model: ModelConfig) -> None:
        super().__init__()
        assert model.temporal and model.temporal.plugin
        self.config, self.module = model.temporal, load_plugin(TEMPORAL, model.temporal.plugin, nn.Module)(model)

    def forward(self, frames: Queries, previous: Queries) -> Refined:
        prediction = self.module(frames, previous)
        parts = prediction.pairs().items() | {"predicate_logits": prediction.predicate_logits}
        return replace(without_time(frames, previous), **parts)
