"""Pools over time what each person has to do with. Not in the paper.

A thing in the hand is plain in one frame and hidden in the next, and its box jumps. So it is the person who is
followed. An object's score is the chance that one of a few looks at them showed it (a noisy OR), and its predicates
are averaged over the frames that did.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from rtaformer.core.boxes import Floats
from rtaformer.core.config import SmoothingConfig
from rtaformer.core.postprocess import softmax
from rtaformer.core.preprocess import Arrays

T = TypeVar("T")

PLAUSIBLE = 0.01
"""An object may move to a box that scores this share of its best one's."""
SURE = 0.99
"""No one frame counts for more."""


class _Frame(NamedTuple):
    time: float
    people: Sequence[int]
    """[K] their ids."""
    scores: Floats
    """[K, M, C]"""
    predicates: Floats
    """[K, C, P] the logits of each object's best box: if it can be, one that was read under that name."""

    @classmethod
    def of(cls, time: float, people: Sequence[int], boxes: int, outputs: Arrays) -> "_Frame":
        scores, logits = (
            x[: len(people) * boxes].reshape(len(people), boxes, x.shape[1])
            for x in (softmax(outputs["object_logits"])[:, :-1], outputs["predicate_logits"])
        )
        best = (scores * np.where(scores == scores.max(2, keepdims=True), 1, PLAUSIBLE)).argmax(1)
        return cls(time, people, scores, np.take_along_axis(logits, best[..., None], 1))


class Smoothing(Generic[T]):
    """Takes one video's outputs in order, and gives each back `delay` frames later, with whatever came with it."""

    def __init__(self, config: SmoothingConfig, objects: Sequence[str]) -> None:
        self._looks = np.where(np.isin(objects, config.plain), 1, config.looks)
        self._config, self.delay = config, config.future
        self._frames: deque[_Frame] = deque(maxlen=config.past + 1 + config.future)
        self._waiting: deque[tuple[Arrays, T]] = deque()

    def push(self, time: float, people: Sequence[int], boxes: int, outputs: Arrays, extra: T) -> list[tuple[Arrays, T]]:
        """Each of the `people`, in turn, has this many `boxes` among the queries."""
        self._frames.append(_Frame.of(time, people, boxes, outputs))
        self._waiting.append((outputs, extra))
        return [self._next()] if len(self._waiting) > self.delay else []

    def close(self) -> Iterator[tuple[Arrays, T]]:
        while self._waiting:
            yield self._next()

    def _next(self) -> tuple[Arrays, T]:
        place = len(self._frames) - len(self._waiting)
        key, (outputs, extra) = self._frames[place], self._waiting.popleft()
        near = list(self._frames)[max(0, place - self._config.past) :]
        scores, predicates = _pooled(key, near, self._config, self._looks)
        objects, logits = outputs["object_logits"].copy(), outputs["predicate_logits"].copy()
        for person, own in enumerate(key.scores):
            queries = slice(person * len(own), (person + 1) * len(own))
            own = own * np.minimum(1, scores[person] / own.max(0))
            for box, thing in _boxes_for(scores[person], own).items():
                own[box] = scores[person] * (np.arange(own.shape[1]) == thing)
                logits[queries][box] = predicates[person, thing]
            objects[queries] = np.log(np.column_stack([own, 1 - own.sum(1)]).clip(1e-12))
        return outputs | {"object_logits": objects, "predicate_logits": logits}, extra


def _pooled(key: _Frame, near: list[_Frame], config: SmoothingConfig, looks: Floats) -> tuple[Floats, Floats]:
    """Each person's scores [K, C] and predicate logits [K, C, P], from the frames `near` it, which include it."""
    same = np.equal.outer(key.people, [id for other in near for id in other.people])
    apart = np.concatenate([[other.time - key.time] * len(other.people) for other in near])
    seen = np.concatenate([other.scores.max(1) for other in near]).clip(1e-12, SURE)
    weights = same * np.exp(-0.5 * (apart / config.objects) ** 2)
    missed = weights @ np.log1p(-seen) / (weights.sum(1, keepdims=True) / looks).clip(1)
    shares = (same * np.exp(-0.5 * (apart / config.predicates) ** 2))[..., None] * seen
    logits = np.concatenate([other.predicates for other in near])
    predicates = np.einsum("knc,ncp->kcp", shares / shares.sum(1, keepdims=True), logits)
    return (-np.expm1(missed)).clip(max=1 - 1e-6), predicates


def _boxes_for(scores: Floats, own: Floats) -> dict[int, int]:
    """From a box to its object. The likeliest objects choose first, by what the frame alone says: `own` [M, C]."""
    chosen: dict[int, int] = {}
    fits = (own > np.maximum(PLAUSIBLE * own.max(0), 1e-9)) & (
        scores >= own.max(1, keepdims=True).clip(max=SURE) - 1e-6
    )
    for thing in np.argsort(-scores, kind="stable").tolist():
        if fits[:, thing].any():
            chosen[box := int((own[:, thing] * fits[:, thing]).argmax())] = thing
            fits[box] = False
    return chosen
