"""VidVRD's protocol: relation detection by the overlap of trajectories, and relation tagging by names alone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rtaformer.core.boxes import Bools, Floats, area
from rtaformer.core.errors import InputError, listed
from rtaformer.core.relations import Relation
from rtaformer.evaluation.compare import DRAWS, drawn_videos, gain_of

MATCH_VIOU = 0.5
RECALL_AT, PRECISION_AT = (50, 100), (1, 5, 10)
METRICS = "mAP", *(f"R@{k}" for k in RECALL_AT), *(f"P@{k}" for k in PRECISION_AT)


def overlap(a: Relation, b: Relation) -> float:
    """The lesser of the two subjects' and the two objects' volume IoU."""
    begin, end = max(a.begin, b.begin), min(a.end, b.end)
    if begin >= end:
        return 0.0
    vious = []
    for first, second in ((a.subject_boxes, b.subject_boxes), (a.object_boxes, b.object_boxes)):
        ours, theirs = first[begin - a.begin : end - a.begin], second[begin - b.begin : end - b.begin]
        sides = np.minimum(ours[:, 2:], theirs[:, 2:]) - np.maximum(ours[:, :2], theirs[:, :2]) + 1
        shared = sides.clip(min=0).prod(1).sum()
        vious.append(shared / max(area(first, 1).sum() + area(second, 1).sum() - shared, 1e-30))
    return float(min(vious))


def hits(truth: Sequence[Relation], ranked: Sequence[Relation]) -> Bools:
    """Each prediction in turn takes the true relation that it overlaps most, of those that are left."""
    left, hit = defaultdict(list), np.zeros(len(ranked), bool)
    for relation in truth:
        left[relation.triplet].append(relation)
    for rank, relation in enumerate(ranked):
        overlaps = [overlap(relation, true) for true in left[relation.triplet]]
        if max(overlaps, default=0) >= MATCH_VIOU:
            del left[relation.triplet][np.argmax(overlaps)]
            hit[rank] = True
    return hit


def score_video(truth: Sequence[Relation], predictions: Iterable[Relation]) -> Floats:
    """[2, metrics] what it adds to each metric's numerator, and to its denominator."""
    ranked = sorted(predictions, key=lambda relation: -relation.score)
    hit = hits(truth, ranked)
    envelope = np.maximum.accumulate((hit.cumsum() / np.arange(1, len(hit) + 1))[::-1])[::-1]
    true = {relation.triplet for relation in truth}
    tags = [triplet in true for triplet in dict.fromkeys(relation.triplet for relation in ranked)]
    recalls = [(hit[:k].sum(), len(truth)) for k in RECALL_AT]
    precisions = [(np.mean(tags[:k] or 0), 1) for k in PRECISION_AT]
    return np.array([(envelope[hit].sum() / len(truth), 1), *recalls, *precisions], float).T


class RelationScores:
    """A video with no true relation is skipped, and one with no prediction scores 0."""

    def __init__(
        self, truth: Iterable[tuple[str, Sequence[Relation]]], predictions: Mapping[str, Sequence[Relation]]
    ) -> None:
        labelled, scores = set(), {}
        for video, relations in truth:
            labelled.add(video)
            if relations:
                scores[video] = score_video(relations, predictions.get(video, ()))
        if not scores:
            raise InputError("the labels hold no relation to find")
        if predictions and labelled.isdisjoint(predictions):
            theirs, ours = (listed(sorted(side), most=3) for side in (predictions, labelled))
            raise InputError(f"no prediction is for a labelled video: they are for {theirs}, and the labels for {ours}")
        self.scores = np.array(list(scores.values()))
        self.counts = {
            "videos": len(scores),
            "videos_without_prediction": len(scores.keys() - predictions.keys()),
            "videos_without_label": len(predictions.keys() - labelled),
        }

    def weighted(self, weights: Floats) -> Floats:
        """[draws, metrics] in percent, for each draw's count [draws, videos] of each video."""
        return 100 * (weights @ self.scores[:, 0]) / (weights @ self.scores[:, 1])

    def results(self) -> dict[str, Any]:
        figures = dict(zip(METRICS, self.weighted(np.ones(len(self.scores))).tolist(), strict=True))
        return {"protocol": "vidvrd", "relations": figures, "counts": self.counts}


def compare_relations(first: RelationScores, second: RelationScores) -> dict[str, Any]:
    videos = len(first.scores)
    a, b = (side.weighted(drawn_videos(videos)).T for side in (first, second))
    rows = [{"metric": name, **gain_of(x, y, videos)} for name, x, y in zip(METRICS, a, b, strict=True)]
    return {"protocol": "vidvrd", "videos": videos, "draws": DRAWS, "rows": rows}
