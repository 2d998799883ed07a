"""The temporal module, which follows every source of pairs: TADI, DTA's streams, and a second copy of the heads."""

import torch
from torch import Tensor, nn

from rtaformer.core.config import ModelConfig
from rtaformer.modeling.classifier import predicate_classifier
from rtaformer.modeling.layers import in_float32, zero
from rtaformer.modeling.pairs.source import PairSource
from rtaformer.modeling.temporal.dta import Aggregator, relation_rank
from rtaformer.modeling.temporal.extensions.align import align, same_index, same_pair
from rtaformer.modeling.temporal.extensions.blending import TrackBlending
from rtaformer.modeling.temporal.extensions.change_head import ChangeHead
from rtaformer.modeling.temporal.tadi import DeltaInjection, Displacement
from rtaformer.modeling.tensors import Prediction, Queries, Refined, best_objects


class TemporalModule(nn.Module):
    def __init__(self, model: ModelConfig, source: PairSource) -> None:
        super().__init__()
        assert model.temporal
        config, spatial, self.vocabulary = model.temporal, model.spatial, model.vocabulary
        self.config, self.aligns = config, config.align or not source.ordered
        refines_pairs = config.streams != "relation" and source.heads is not None
        self.tadi = None if config.injection == "none" else DeltaInjection(spatial.width, config.injection)
        joint = config.streams == "joint"
        self.joint_stream = Aggregator(2 * spatial.width, spatial, config) if joint else None
        self.relation_stream = None if joint else Aggregator(spatial.width, spatial, config)
        self.instance_stream = Aggregator(spatial.width, spatial, config) if refines_pairs and not joint else None
        self.heads = source.make_heads() if refines_pairs else None
        self.predicate_classifier = predicate_classifier(model)
        for head in filter(None, (self.heads, self.predicate_classifier)):
            zero(head)  # until `Network.start_temporal`
        self.change_head = ChangeHead(spatial.width, self.vocabulary) if config.change_head else None
        self.blending = TrackBlending(spatial.width, self.vocabulary) if config.track else None

    def forward(self, frames: Queries, previous: Queries) -> Refined:
        key = frames[:, 0]
        index = same_pair(frames, previous) if self.aligns else same_index(frames)
        if self.aligns:
            previous = align(previous, index)
        change = Displacement.between(previous, frames)

        relations, change_logits, changed = frames.relation, None, None
        if self.change_head:
            logits = self.change_head(previous, frames, change)
            change_logits, changed = logits[:, 0], logits.amax(-1).sigmoid()
        if self.tadi:
            relations = self.tadi(relations, change.shuffled() if self.config.shuffle else change, changed)
        pair, relation = self._aggregate(frames, relations, change.rho)

        pairs = self.heads(pair, key.pairs()) if self.heads else key.pairs()
        logits = in_float32(self.predicate_classifier, relation) + key.prior_logits
        prediction = Prediction(**pairs.items(), predicate_logits=logits)
        if self.blending:
            prediction = self.blending(prediction, frames)
        signals = {"previous": index[:, 0], "rho": change.rho[:, 0], "trust": change.trust[:, 0]}
        return Refined(**prediction.items(), **signals, change_logits=change_logits)

    def _aggregate(self, frames: Queries, relations: Tensor, rho: Tensor) -> tuple[Tensor, Tensor]:
        """The key frame's pair and relation queries, once they have read the references'."""
        references = frames[:, 1:]
        rank = relation_rank(references, rho[:, 1:], self.config.saliency, self.vocabulary)
        if self.joint_stream:
            return self.joint_stream(torch.cat([frames.pair, relations], -1), rank).chunk(2, -1)
        assert self.relation_stream is not None
        relation = self.relation_stream(relations, rank)
        if self.instance_stream:
            return self.instance_stream(frames.pair, best_objects(references.object_logits)[0]), relation
        return frames.pair[:, 0], relation


def without_time(frames: Queries, previous: Queries) -> Refined:
    """For a model with no temporal module: the key frame as it was parsed, and its displacement."""
    key = frames[:, 0]
    change = Displacement.between(previous[:, 0], key)
    signals = {"previous": same_index(key), "rho": change.rho, "trust": change.trust}
    return Refined(**key.pairs().items(), predicate_logits=key.predicate_logits, **signals)
