"""What the network's steps hand to each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rtaformer.core.config import ModelConfig
from rtaformer.core.postprocess import query_layout
from rtaformer.core.preprocess import Arrays
from rtaformer.core.vocabulary import Vocabulary


@dataclass
class Tensors:
    """Tensors that share their leading axes."""

    def items(self) -> dict[str, Tensor]:
        return {one.name: value for one in fields(self) if (value := getattr(self, one.name)) is not None}

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(**{name: change(value) for name, value in self.items().items()})

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda value: value[index])

    def to(self, device: torch.device) -> Self:
        return self.map(lambda value: value.to(device))

    def arrays(self) -> Arrays:
        return {name: value.detach().cpu().numpy() for name, value in self.items().items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(**{name: torch.from_numpy(value) for name, value in arrays.items()})

    @classmethod
    def join(cls, parts: Sequence[Self], how: Callable[[list[Tensor]], Tensor] = torch.stack) -> Self:
        return cls(**{name: how([getattr(part, name) for part in parts]) for name in parts[0].items()})


@dataclass
class Features(Tensors):
    """What the frozen part of the network makes of each frame."""

    tokens: Tensor
    """[B, N, width]"""
    places: Tensor
    """[B, N, 2] each token's y and x in (0, 1], and 0 for padding."""
    aspect: Tensor
    """[B] width over height of the picture before it was resized."""
    detections: Tensor | None = None
    """[B, Q, D] a frozen detector's queries or, for crops, the embedding of each of `boxes`."""
    boxes: Tensor | None = None
    hints: Tensor | None = None
    """As in `GivenPairs`, for crops. Each frame then has K sets of tokens and places."""

    @classmethod
    def pad(cls, frames: Sequence[Self]) -> Self:
        """Batch single frames, which may differ in shape."""
        return cls.join(frames, lambda parts: pad_sequence(parts, True) if parts[0].ndim else torch.stack(parts))


@dataclass
class GivenPairs(Tensors):
    """The boxes that a network is handed: by SGCLS or PredCLS, or for each of K people by `core.crops`."""

    boxes: Tensor
    """[B, Q, 2, 4] each pair's two. For crops, [B, K, 2 + M, 4]: the crop, the person, and M things."""
    objects: Tensor | None = None
    """[B, Q] the object's class, or 0 where it is not given, or `EMPTY` for a query with no pair."""
    hints: Tensor | None = None
    """For crops, [B, K, M, C + 3]: each object's probability, that of any thing, the class is given, it is there."""


@dataclass
class Pairs(Tensors):
    subject_boxes: Tensor
    """[B, Q, 4]"""
    object_boxes: Tensor
    """[B, Q, 4]"""
    object_logits: Tensor
    """[B, Q, C + 1]; the last is "no object"."""
    subject_logits: Tensor | None = field(default=None, kw_only=True)
    """[B, Q, classes], from a model that names its subjects."""

    def pairs(self) -> "Pairs":
        """These alone."""
        return Pairs(self.subject_boxes, self.object_boxes, self.object_logits, subject_logits=self.subject_logits)


@dataclass
class Prediction(Pairs):
    predicate_logits: Tensor
    """[B, Q, P]"""


@dataclass
class Queries(Prediction):
    """A parsed frame: its prediction without time, and the queries behind it."""

    pair: Tensor
    """[B, Q, D]"""
    relation: Tensor
    """[B, Q, D]"""
    prior_logits: Tensor
    """[B, Q, P] the pair prior's part of `predicate_logits`; zero where the model has none."""

    def pack(self, config: ModelConfig) -> Tensor:
        """Side by side in one tensor, as an engine hands them from `parse` to `refine`."""
        return torch.cat([getattr(self, name) for name in query_layout(config)], -1)

    @classmethod
    def unpack(cls, packed: Tensor, config: ModelConfig) -> Self:
        layout = query_layout(config)
        return cls(**dict(zip(layout, packed.split([*layout.values()], -1), strict=True)))


@dataclass
class Refined(Prediction):
    """A key frame's final prediction, and what the network saw of each query's change."""

    previous: Tensor
    """[B, Q] the query of the frame before that it was compared with."""
    rho: Tensor
    """[B, Q]"""
    trust: Tensor
    """[B, Q]"""
    change_logits: Tensor | None = None
    """[B, Q, F] from the change head."""


def best_objects(object_logits: Tensor) -> tuple[Tensor, Tensor]:
    """Each query's confidence and class. As in OED, "no object" takes its share and never wins."""
    confidence, objects = object_logits.float().softmax(-1)[..., :-1].max(-1)
    return confidence, objects


def predicate_probabilities(logits: Tensor, vocabulary: Vocabulary) -> Tensor:
    parts = [
        logits[..., span].float().softmax(-1) if family.exclusive else logits[..., span].float().sigmoid()
        for family, span in zip(vocabulary.families, vocabulary.spans, strict=True)
    ]
    return torch.cat(parts, -1)


def best_by_family(values: Tensor, vocabulary: Vocabulary) -> Tensor:
    """[..., P] to [..., F]."""
    return torch.stack([values[..., span].amax(-1) for span in vocabulary.spans], -1)
