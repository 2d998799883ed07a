"""Blends a prediction with its own pair's sightings in the reference frames. Not in the paper.

DTA has to search the pooled references for a pair, and to carry its box through attention. This looks the pair
up, and learns only how far to trust each sighting: much where a thing stands still or the key frame is
unclear, and not at all where it has changed.
"""

import torch
from torch import Tensor, nn

from rtaformer.model.align import align, same_pair
from rtaformer.model.geometry import iou
from rtaformer.model.layers import in_float32, mlp, zero
from rtaformer.model.tensors import Prediction, Queries, best_objects, predicate_probabilities
from rtaformer.vocabulary import Vocabulary

SUMMARY, HIDDEN = 16, 48


class Track(nn.Module):
    def __init__(self, width: int, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary, families = vocabulary, len(vocabulary.families)
        self.summary = nn.Linear(2 * width, SUMMARY)
        self.weights = mlp(3 * (SUMMARY + 1 + families) + 3 * (3 + families), HIDDEN, 3 + families)
        zero(self.weights[-1])

    def forward(self, prediction: Prediction, frames: Queries) -> Prediction:
        key, references = frames[:, :1], frames[:, 1:]
        own = align(references, same_pair(key, references))
        other = own.map(lambda value: value.flip(1))
        key = key.map(lambda value: torch.cat([value, value], 1))
        clues = [*map(self._alone, (key, own, other)), *map(self._agreement, (key, key, own), (own, other, other))]
        weights = in_float32(self.weights, torch.cat(clues, -1)).tanh() / 2  # [B, 2, Q, 3 + F]

        def blend(value: Tensor, theirs: Tensor, weight: Tensor) -> Tensor:
            return value + (weight * (theirs - value[:, None])).sum(1)

        families = zip(weights[..., 3:].split(1, -1), self.vocabulary.families, strict=True)
        by_family = torch.cat([weight.expand(-1, -1, -1, len(family.predicates)) for weight, family in families], -1)
        return Prediction(
            blend(prediction.subject_boxes, own.subject_boxes, weights[..., 0:1]).clamp(0, 1),
            blend(prediction.object_boxes, own.object_boxes, weights[..., 1:2]).clamp(0, 1),
            prediction.object_logits + (weights[..., 2:3] * (own.object_logits - key.object_logits)).sum(1) * 0.5,
            blend(prediction.predicate_logits, own.predicate_logits, by_family),
        )

    def _alone(self, seen: Queries) -> Tensor:
        """How sure one sighting is, and what it is of."""
        sure = self._by_family(predicate_probabilities(seen.predicate_logits, self.vocabulary))
        summary = self.summary(torch.cat([seen.pair, seen.relation], -1)).float()
        return torch.cat([4 * best_objects(seen.object_logits)[0][..., None] - 2, 4 * sure - 2, summary], -1)

    def _agreement(self, a: Queries, b: Queries) -> Tensor:
        overlaps = iou(a.subject_boxes, b.subject_boxes), iou(a.object_boxes, b.object_boxes)
        same_class = (a.object_logits.softmax(-1) * b.object_logits.softmax(-1))[..., :-1].sum(-1)
        said = [predicate_probabilities(side.predicate_logits, self.vocabulary) for side in (a, b)]
        return 4 * torch.cat([torch.stack([*overlaps, same_class], -1), self._by_family(said[0] * said[1])], -1) - 2

    def _by_family(self, values: Tensor) -> Tensor:
        return torch.stack([values[..., span].amax(-1) for span in self.vocabulary.spans], -1)
