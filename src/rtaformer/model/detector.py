"""Makes pairs from a borrowed COCO detector, whose queries each know one thing and no subject."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtaformer.config import ModelConfig
from rtaformer.model.coco import COCO_CLASSES, COCO_PERSON, class_map
from rtaformer.model.geometry import take
from rtaformer.model.heads import Pairs
from rtaformer.model.layers import mlp
from rtaformer.model.prior import Ground, Guess, PairPrior
from rtaformer.model.tensors import best_objects, predicate_probabilities

PEOPLE = 16
"""An object chooses its subject among this many of the likeliest people."""
DOUBT = 4
"""A person's probability counts to this power in that choice, so a faint detection cannot win by being near."""


class DetectorHeads(nn.Module):
    """DETR's frozen heads. An object's query points at its subject; a person's query holds their ground."""

    classes: Tensor
    ground_class: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        assert config.prior
        width, vocabulary = config.spatial.width, config.vocabulary
        self.category = nn.Linear(width, COCO_CLASSES)
        self.box = mlp(width, width, width, 4)
        self.register_buffer("classes", class_map(vocabulary), persistent=False)
        self.ground_index = vocabulary.object_names.find(config.prior.ground or "")
        self.ground = None if self.ground_index is None else Ground(config.prior)
        is_ground = torch.tensor([index == self.ground_index for index in range(len(vocabulary.objects))])
        self.register_buffer("ground_class", is_ground.float(), persistent=False)

    def forward(self, pair: Tensor, aspect: Tensor, prior: PairPrior) -> tuple[Pairs, Tensor]:
        """The pairs, and [B, Q] the query that is each one's subject."""
        coco, boxes = self.category(pair).softmax(-1), self.box(pair).sigmoid()
        person, objects, object_boxes = coco[..., COCO_PERSON], coco @ self.classes, boxes

        likeliest, people = person.topk(PEOPLE)
        candidates = take(boxes, people)[:, None]
        guess = prior(candidates, boxes[:, :, None], objects.argmax(-1)[..., None], aspect[:, None, None])
        # Not logsigmoid: it is exported as the log of a sigmoid, which ONNX Runtime rounds to 0 below about -18.
        pointer = DOUBT * likeliest.log()[:, None] - functional.softplus(-guess.engaged)
        subjects = people.gather(1, pointer.argmax(-1))

        if self.ground is not None:
            is_person = person > objects.amax(-1)
            in_view, ground_boxes = self.ground(boxes, boxes, objects.sum(-1), aspect[:, None])
            subjects = torch.where(is_person, torch.arange(pair.shape[1], device=pair.device), subjects)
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
        self.own = nn.Linear(config.prior.width, width)
        self.others = nn.Linear(len(self.vocabulary.predicates), width)
        self.subject = nn.Sequential(nn.Dropout(0.5), nn.Linear(width, width))

    def forward(self, pair: Tensor, subjects: Tensor, pairs: Pairs, guess: Guess) -> Tensor:
        confidence, _ = best_objects(pairs.object_logits)
        doing = confidence[..., None] * predicate_probabilities(guess.predicate_logits, self.vocabulary)
        absent = torch.log1p(-doing.clamp(max=0.999))
        same_subject = (subjects[:, :, None] == subjects[:, None]).float()
        elsewhere = 1 - (same_subject @ absent - absent).exp()  # holds in any of the subject's other pairs
        return self.own(guess.hidden) + self.others(elsewhere) + self.subject(take(pair, subjects))
