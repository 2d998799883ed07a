"""Fixed-lag Viterbi decoding of whether a pair is there, and of each of its predicates.

Each is a chain of two states. A frame gives evidence for it or against it, and every switch has a cost.
"""

import numpy as np

from rtaformer.core.boxes import Bools, Floats
from rtaformer.core.vocabulary import Vocabulary

LAG = 2.0
"""Seconds. A frame is decided once one this much later has been seen."""
SWITCH = 0.6
"""The cost of a switch, in log-odds times seconds. A change head makes it less where it sees a change."""
STRONGEST = 2.0
"""The log-odds of a frame that is sure. It may still be wrong."""
LEAST = 0.3
"""A family's best predicate does not hold below this probability: the model then has no answer."""


def evidence(score: float, threshold: float, predicates: Floats, vocabulary: Vocabulary) -> Floats:
    """[1 + P] log-odds. A predicate holds if it is its family's best, or likelier than not."""
    rivals = np.empty_like(predicates)
    for span in vocabulary.spans:
        second, best = np.sort(np.append(predicates[span], LEAST))[-2:]
        rivals[span] = np.where(predicates[span] < best, best, second)
    ours = np.append(score * (1 - threshold), predicates)
    theirs = np.append((1 - score) * threshold, np.minimum(rivals, 1 - predicates))
    return (np.log(ours + 1e-9) - np.log(theirs + 1e-9)).clip(-STRONGEST, STRONGEST)


def costs(change: Floats | None, vocabulary: Vocabulary) -> Floats:
    """[1 + P] from the probability [F] that each family has just changed, if the model gives one."""
    steady = np.ones(len(vocabulary.predicates)) if change is None else 1 - change[vocabulary.family_of]
    return SWITCH * np.append(1, steady)


def margins(state: Bools, evidences: Floats, switches: Floats) -> Floats:
    """[K] by how much the best path that is on in the first of T frames beats the best that is off.

    `state` [K] is the frame's before, and `switches` [T, K] is the cost of a change into each frame.
    """
    ahead = np.zeros(len(state))
    for later, cost in zip(evidences[:0:-1], switches[:0:-1], strict=True):
        ahead = (ahead + later).clip(-cost, cost)
    return evidences[0] + ahead + np.where(state, switches[0], -switches[0])


def decide(state: Bools, evidences: Floats, switches: Floats, vocabulary: Vocabulary) -> Bools:
    """[1 + P] the first frame's state. A pair's first predicates cost nothing, and go when it does."""
    switches = switches.copy()
    switches[0, 1:] *= state[0]
    margin = margins(state, evidences, switches)
    holds = (margin > 0) & (margin[0] > 0)
    for family, span in zip(vocabulary.families, vocabulary.spans, strict=True):
        if family.exclusive:
            holds[1:][span] &= np.arange(len(family.predicates)) == margin[1:][span].argmax()
    return holds
