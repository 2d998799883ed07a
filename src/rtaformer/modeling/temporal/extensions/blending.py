"""Blends a prediction with its own pair's sightings in the reference frames. Not in the paper.

DTA has to search the pooled references for a pair, and to carry its box through attention. This looks the pair
up, and learns only how far to trust each sighting: much where a thing stands still or the key frame is
unclear, and not at all where it has changed.
"""

from itertools import combinations

import torch
from torch import Tensor, nn

from rtaformer.core.vocabulary import Vocabulary
from rtaformer.modeling.geometry import iou
from rtaformer.modeling.layers import in_float32, mlp, zero
from rtaformer.modeling.temporal.extensions.align import align, same_pair
from rtaformer.modeling.temporal.extensions.families import ReadsFamilies
from rtaformer.modeling.tensors import Prediction, Queries, best_by_family, best_objects, predicate_probabilities

SUMMARY, HIDDEN = 16, 48


class TrackBlending(ReadsFamilies):
    def __init__(self, width: int, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        families = len(vocabulary.families)
        alone, agreement = SUMMARY + 1 + families, 3 + families
        self.summary = nn.Linear(2 * width, SUMMARY)
        self.weights = mlp(3 * alone + 3 * agreement, HIDDEN, 3 + families)
        zero(self.weights[-1])

    def forward(self, prediction: Prediction, frames: Queries) -> Prediction:
        key, references = frames[:, :1], frames[:, 1:]
        sightings = align(references, same_pair(key, references))
        weights = self._weigh(key, sightings)
        for_subject, for_object, for_class = weights[..., :3].split(1, -1)
        by_family = zip(weights[..., 3:].split(1, -1), self.vocabulary.families, strict=True)
        for_predicates = torch.cat([one.expand(-1, -1, -1, len(family.predicates)) for one, family in by_family], -1)

        def blend(value: Tensor, seen: Tensor, weight: Tensor) -> Tensor:
            return value + (weight * (seen - value[:, None])).sum(1)

        return Prediction(
            blend(prediction.subject_boxes, sightings.subject_boxes, for_subject).clamp(0, 1),
            blend(prediction.object_boxes, sightings.object_boxes, for_object).clamp(0, 1),
            prediction.object_logits + (for_class * (sightings.object_logits - key.object_logits)).sum(1) * 0.5,
            blend(prediction.predicate_logits, sightings.predicate_logits, for_predicates),
            subject_logits=prediction.subject_logits,
        )

    def _weigh(self, key: Queries, sightings: Queries) -> Tensor:
        """[B, 2, Q, 3 + F] how far to trust each sighting: for the two boxes, the class and each family.

        It is judged beside the key frame and the other sighting, on each of the three alone and on how they agree.
        """
        key, other = key.map(lambda value: torch.cat([value, value], 1)), sightings.map(lambda value: value.flip(1))
        alone = [self._alone(seen) for seen in (key, sightings, other)]
        agreements = [self._agreement(a, b) for a, b in combinations((key, sightings, other), 2)]
        return in_float32(self.weights, torch.cat(alone + agreements, -1)).tanh() / 2

    def _alone(self, seen: Queries) -> Tensor:
        """How sure one sighting is, and what it is of."""
        sure = best_by_family(predicate_probabilities(seen.predicate_logits, self.vocabulary), self.vocabulary)
        summary = self.summary(torch.cat([seen.pair, seen.relation], -1)).float()
        return torch.cat([4 * best_objects(seen.object_logits)[0][..., None] - 2, 4 * sure - 2, summary], -1)

    def _agreement(self, a: Queries, b: Queries) -> Tensor:
        overlaps = iou(a.subject_boxes, b.subject_boxes), iou(a.object_boxes, b.object_boxes)
        same_class = (a.object_logits.softmax(-1) * b.object_logits.softmax(-1))[..., :-1].sum(-1)
        said = [predicate_probabilities(side.predicate_logits, self.vocabulary) for side in (a, b)]
        same_predicates = best_by_family(said[0] * said[1], self.vocabulary)
        return 4 * torch.cat([torch.stack([*overlaps, same_class], -1), same_predicates], -1) - 2
