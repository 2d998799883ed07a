"""Scores one frame: where each true triplet is first hit, and what was said of each true pair."""

from dataclasses import dataclass

import numpy as np

from rtaformer.core.boxes import Bools, Floats, Ints, iou
from rtaformer.core.errors import InputError
from rtaformer.core.graph import NO_ID, SceneGraph, Signals
from rtaformer.core.protocols import Protocol
from rtaformer.evaluation.protocols import KS, Boxes, truth
from rtaformer.evaluation.ranking import Ranking

MATCH_IOU = 0.5
MISSED = max(KS)


@dataclass(frozen=True, slots=True)
class FrameScore:
    """G true triplets over N true pairs."""

    label: SceneGraph
    """As the protocol reads it."""
    predicates: Ints
    """[G]"""
    ranks: Ints
    """[modes, G] the place, from 0, of the first prediction that hits each, or `MISSED`."""
    finder: Ints
    """[N] the most confident predicted pair with the right classes and boxes, or -1."""
    confidence: Floats
    """[N] that pair's score, or -1."""
    said: Ints
    """[N, F] that pair's best predicates."""
    ids: Ints | None
    """[N] that pair's id."""
    signals: Signals | None
    """[N] that pair's, if the prediction came straight from a network."""


def score_frame(label: SceneGraph, prediction: SceneGraph | None, protocol: Protocol) -> FrameScore:
    families, label = label.labelled.sum(0) > 0, truth(label, protocol)
    pairs, predicates = np.nonzero(label.predicates)
    listed = label.predicates[pairs, predicates].astype(np.intp)
    pairs, predicates = pairs.repeat(listed), predicates.repeat(listed)
    ranks = np.full((len(protocol.modes), len(pairs)), MISSED)
    if prediction is None or not len(prediction):
        nobody = np.full(len(label), -1)
        return FrameScore(label, predicates, ranks, nobody, nobody * 1.0, np.full(label.labelled.shape, -1), None, None)

    match, found = _matched(label, prediction, protocol)
    ranked = _judged(label, prediction, match) & families[label.vocabulary.family_of]
    ranking = Ranking(prediction, found, protocol, ranked)
    for row, mode in zip(ranks, protocol.modes, strict=True):
        top_pairs, top_predicates = ranking.top(mode)
        hits = match[pairs[:, None], top_pairs] & (predicates[:, None] == top_predicates)
        row[:] = np.where(hits, np.arange(len(top_pairs)), MISSED).min(1, initial=MISSED)

    scores = np.where(match, prediction.scores, -1)
    finder, confidence = scores.argmax(1), scores.max(1)
    signals = prediction.signals.select(finder) if prediction.signals else None
    said = ranking.best[finder]
    ids = None if prediction.ids is None else np.where(confidence < 0, NO_ID, prediction.ids[finder])
    return FrameScore(label, predicates, ranks, np.where(confidence < 0, -1, finder), confidence, said, ids, signals)


def matches(label: SceneGraph, prediction: SceneGraph, protocol: Protocol) -> Bools:
    """[true pairs, predicted pairs] both classes are the same, and both boxes near enough."""
    return _matched(label, prediction, protocol)[0]


def _matched(label: SceneGraph, prediction: SceneGraph, protocol: Protocol) -> tuple[Bools, Boxes]:
    """With the prediction's boxes as the protocol reads them, which ranking needs too."""
    size = _shared_size(label, prediction, protocol)
    true, found = Boxes.of(label, size, protocol), Boxes.of(prediction, size, protocol)
    match = (label.classes[:, None] == prediction.classes).all(-1)
    match &= iou(true.subjects, found.subjects, true.extra) >= MATCH_IOU
    return match & (iou(true.objects, found.objects, true.extra) >= MATCH_IOU), found


def _judged(label: SceneGraph, prediction: SceneGraph, match: Bools) -> Bools:
    """[N, P] the predicted triplets that the labels speak of. Any other could only take places in the ranking."""
    if not label.coverage:
        return np.ones(prediction.predicates.shape, bool)
    objects, predicates = label.coverage
    pairs = np.append(objects, True)[prediction.objects] | match.any(0)
    return pairs[:, None] & (predicates | (match.T @ (label.predicates > 0)))


def _shared_size(label: SceneGraph, prediction: SceneGraph, protocol: Protocol) -> tuple[int, int] | None:
    if label.size and prediction.size and label.size != prediction.size:
        raise InputError(
            f"{prediction.origin}: size is {list(prediction.size)}, but {list(label.size)} in {label.origin}; "
            "boxes must be in pixels of the labelled picture"
        )
    size = label.size or prediction.size
    if size is None and protocol is Protocol.OED_NMS:
        raise InputError(f"{label.origin}: has no size, which oed-nms needs because its overlap depends on it")
    return size
