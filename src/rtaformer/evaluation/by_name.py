"""How well each object and predicate is said, on single frames: what a fine-tune made better, and what worse."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from rtaformer.core.coverage import Coverage
from rtaformer.core.graph import SceneGraph
from rtaformer.core.protocols import Protocol
from rtaformer.evaluation.frame_score import matches
from rtaformer.evaluation.inertia import FOUND

Tally = dict[str, dict[str, int]]
"""For each name, how often it was said and `right`, said and `wrong`, and `missed`."""


def tally(frames: Iterable[tuple[SceneGraph, SceneGraph]]) -> Tally:
    """Of labels and their predictions. A predicate is judged on the true pairs that some query holds."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for label, prediction in frames:
        vocabulary, match = label.vocabulary, matches(label, prediction, Protocol.OED)
        objects, predicates = label.coverage or Coverage.whole(vocabulary)
        for name, own in zip(label.object_names, match, strict=True):
            counts[name]["right" if (prediction.scores[own] >= FOUND).any() else "missed"] += 1
        for row in prediction.distinct(FOUND):
            if objects[prediction.objects[row]] and not match[:, row].any():
                counts[prediction.object_names[row]]["wrong"] += 1
        holding = prediction.holding()
        for row in np.flatnonzero(match.any(1)):
            said, true = holding[np.where(match[row], prediction.scores, -1).argmax()], label.predicates[row] > 0
            judged = (predicates | true) & label.labelled[row, vocabulary.family_of]
            for column in np.flatnonzero(judged & (said | true)):
                counts[vocabulary.predicates[column]][
                    "wrong" if not true[column] else "right" if said[column] else "missed"
                ] += 1
    return {name: {key: own[key] for key in ("right", "wrong", "missed")} for name, own in counts.items()}
