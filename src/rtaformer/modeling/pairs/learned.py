"""Pairs from learned queries, as published: the Instance-Pair Decoder makes each query one candidate pair."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtaformer.core.coco import COCO_PERSON, class_map
from rtaformer.core.config import ModelConfig
from rtaformer.modeling.classifier import object_classifier, subject_classifier
from rtaformer.modeling.detector import Detector
from rtaformer.modeling.layers import in_float32, mlp
from rtaformer.modeling.pairs.prior import PairPrior
from rtaformer.modeling.pairs.source import PairQueries, PairSource
from rtaformer.modeling.tensors import Features, GivenPairs, Pairs
from rtaformer.modeling.transformer import Memory, QueryDecoder


class PairHeads(nn.Module):
    """Two boxes, the object's class and, where there are several, the subject's."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.spatial.width
        self.subject_box = mlp(width, width, width, 4)
        self.object_box = mlp(width, width, width, 4)
        self.classifier = object_classifier(config)
        self.subject_classifier = subject_classifier(config)

    def forward(self, pair: Tensor, _so_far: Pairs | None = None) -> Pairs:
        subject_boxes, object_boxes = (in_float32(head, pair).sigmoid() for head in (self.subject_box, self.object_box))
        subjects = in_float32(self.subject_classifier, pair) if self.subject_classifier else None
        return Pairs(subject_boxes, object_boxes, in_float32(self.classifier, pair), subject_logits=subjects)


class LearnedSource(PairSource):
    learns_boxes = learns_classes = learns_subjects = rejects = True
    heads: PairHeads

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.decoder = QueryDecoder(config.spatial)
        self.heads = self.make_heads()
        self.prior = PairPrior(config.prior, config.vocabulary) if config.prior else None

    def make_heads(self) -> PairHeads:
        return PairHeads(self.config)

    def forward(
        self, memory: Memory, features: Features, given: GivenPairs | None, every_layer: bool
    ) -> list[PairQueries]:
        carried = self.config.spatial.learned_queries
        return [
            self.queries(self.heads(pair), pair, pair if carried else torch.zeros_like(pair), features.aspect)
            for pair in self.decoder(memory)[0 if every_layer else -1 :]
        ]

    def warm_start(self, detector: Detector, counts: Tensor) -> None:
        self.decoder.load_state_dict(detector.decoder.state_dict())
        for head in (self.heads.subject_box, self.heads.object_box):
            head.load_state_dict(detector.box.state_dict())

        # A class starts as the mean of its COCO namesakes. Those with none share out "person" by how common they
        # are, so the queries that already know where people are take on what COCO lacks.
        mix = torch.from_numpy(class_map(self.config.vocabulary)).T.to(counts.device)
        known = mix.any(1)
        mix[~known, COCO_PERSON] = 1
        mix = functional.pad(mix / mix.sum(1, keepdim=True), (0, 0, 0, 1))
        mix[-1, -1] = 1
        lacking = (counts + 0.1) * ~known
        share = functional.pad(torch.where(known, 1, lacking / lacking.sum()), (0, 1), value=1)
        self.heads.classifier.assign(mix @ detector.classifier.weight, mix @ detector.classifier.bias + share.log())
