"""Pairs from a frozen COCO detector's boxes. Its queries each know one thing and no subject."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtaformer.core.coco import COCO_PERSON, class_map
from rtaformer.core.config import ModelConfig
from rtaformer.modeling.classifier import PredicateEmbedding
from rtaformer.modeling.detector import Detector
from rtaformer.modeling.geometry import take
from rtaformer.modeling.pairs.prior import PairPrior, PriorOutput
from rtaformer.modeling.pairs.source import PairQueries, PairSource
from rtaformer.modeling.tensors import Features, GivenPairs, Pairs, best_objects, predicate_probabilities
from rtaformer.modeling.transformer import Memory

PEOPLE = 16
"""An object chooses its subject among this many of the likeliest people."""
DOUBT = 4
"""A person's probability counts to this power in that choice, so a faint detection cannot win by being near."""


class DetectedSource(PairSource):
    classes: Tensor
    ground_class: Tensor
    prior: PairPrior

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        assert config.prior
        vocabulary = config.vocabulary
        ground = vocabulary.object_names.find(config.prior.ground or "")
        self.detector = Detector(config.spatial)
        self.prior = PairPrior(config.prior, vocabulary, ground)
        self.context = SubjectContext(config) if config.spatial.relation_layers else None
        self.register_buffer("classes", torch.from_numpy(class_map(vocabulary)), persistent=False)
        is_ground = torch.tensor([index == ground for index in range(len(vocabulary.objects))])
        self.register_buffer("ground_class", is_ground.float(), persistent=False)

    def findable(self) -> list[bool]:
        return (self.classes.sum(0) + self.ground_class > 0).tolist()

    def encode(self, features: Features) -> Features:
        memory = Memory.at(features.tokens, features.places, padded=False)
        return replace(features, detections=self.detector.decoder(memory)[-1])

    def forward(
        self, memory: Memory, features: Features, given: GivenPairs | None, every_layer: bool
    ) -> list[PairQueries]:
        pair = features.detections
        assert pair is not None
        with torch.autocast(pair.device.type, enabled=False):
            with torch.no_grad():
                pairs, subjects = self.pair_up(pair, features.aspect)
            prior = self.consult_prior(pairs, features.aspect)
            content = self.context(pair, subjects, pairs, prior) if self.context else pair
        return [PairQueries(**pairs.items(), pair=pair, content=content, prior_logits=prior.predicate_logits)]

    def pair_up(self, detections: Tensor, aspect: Tensor) -> tuple[Pairs, Tensor]:
        """The pairs, and [B, Q] the query that is each one's subject.

        An object's query points at its subject. A person's query is otherwise idle, so it holds their ground.
        """
        coco, boxes = self.detector(detections)
        person, objects, object_boxes = coco[..., COCO_PERSON], coco @ self.classes, boxes

        likeliest, people = person.topk(PEOPLE)
        candidates = take(boxes, people)[:, None]
        prior = self.prior(candidates, boxes[:, :, None], objects.argmax(-1)[..., None], aspect[:, None, None])
        # Not logsigmoid: it is exported as the log of a sigmoid, which ONNX Runtime rounds to 0 below about -18.
        pointer = DOUBT * likeliest.log()[:, None] - functional.softplus(-prior.engaged)
        subjects = people.gather(1, pointer.argmax(-1))

        if self.prior.ground:
            is_person = person > objects.amax(-1)
            in_view, ground_boxes = self.prior.ground(boxes, boxes, objects.sum(-1), aspect[:, None])
            subjects = torch.where(is_person, torch.arange(boxes.shape[1], device=boxes.device), subjects)
            objects = torch.where(is_person[..., None], in_view.sigmoid()[..., None] * self.ground_class, objects)
            object_boxes = torch.where(is_person[..., None], ground_boxes, boxes)

        # A pair is as likely as its object and its subject together: with nobody in view there is none.
        objects = objects * person.gather(1, subjects)[..., None]
        logits = torch.cat([objects, 1 - objects.sum(-1, keepdim=True)], -1).clamp(min=1e-12).log()
        return Pairs(take(boxes, subjects), object_boxes, logits), subjects


class SubjectContext(nn.Module):
    """Starts a relation query from what a detector's query lacks: its subject, and what else they are doing."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        assert config.prior
        self.vocabulary, width = config.vocabulary, config.spatial.width
        self.prior = nn.Linear(config.prior.width, width)
        self.others = PredicateEmbedding(self.vocabulary, width)
        self.subject = nn.Sequential(nn.Dropout(0.5), nn.Linear(width, width))

    def forward(self, pair: Tensor, subjects: Tensor, pairs: Pairs, prior: PriorOutput) -> Tensor:
        confidence, _ = best_objects(pairs.object_logits)
        doing = confidence[..., None] * predicate_probabilities(prior.predicate_logits, self.vocabulary)
        absent = torch.log1p(-doing.clamp(max=0.999))
        same_subject = (subjects[:, :, None] == subjects[:, None]).float()
        elsewhere = 1 - (same_subject @ absent - absent).exp()  # holds in any of the subject's other pairs
        return self.prior(prior.hidden) + self.others(elsewhere) + self.subject(take(pair, subjects))
