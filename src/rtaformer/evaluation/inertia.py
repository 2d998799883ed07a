"""Relational semantic inertia, measured on the persistent pairs that were found in both of their frames."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rtaformer.core.boxes import Bools, Floats
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.evaluation.frame_score import FrameScore
from rtaformer.evaluation.transitions import Persistent

FOUND = 0.3
"""A true pair is found if a prediction with its class and boxes scores at least this."""

Step = tuple[FrameScore, FrameScore, Persistent]


def percent(hits: Any, cases: Any) -> float | None:
    """None, not 0, when there is nothing to measure."""
    return 100 * float(hits) / float(cases) if cases else None


def auroc(scores: Floats, positive: Bools) -> float | None:
    """The chance that a positive outscores a negative, a tie counting as half."""
    negatives = np.sort(scores[~positive])
    if not len(negatives) or not positive.any():
        return None
    below, up_to = (np.searchsorted(negatives, scores[positive], side) for side in ("left", "right"))
    return float((below + up_to).mean() / 2 / len(negatives))


def _in_both(step: Step) -> Bools:
    earlier, later, pairs = step
    return (earlier.confidence[pairs.before] >= FOUND) & (later.confidence[pairs.after] >= FOUND)


def _found_twice(step: Step) -> Persistent:
    both = _in_both(step)
    return Persistent._make(column[both] for column in step[2])


def _says_old(step: Step, pairs: Persistent) -> Bools:
    """[M, F] in the later frame, the model's best predicate is one that held in the earlier."""
    earlier, later, _ = step
    return np.take_along_axis(earlier.label.predicates[pairs.before], later.said[pairs.after], 1) > 0


def staleness(step: Step) -> Floats:
    """For each true change, 1 if the model is stale, 0 if not, and NaN unless it found the pair in both frames."""
    return np.where(_in_both(step)[:, None], _says_old(step, step[2]), np.nan)[step[2].changed]


def inertia_counts(step: Step) -> Floats:
    """[4, F] true changes, those where the old label is still said, true non-changes, and those that flip."""
    (earlier, later, _), pairs = step, _found_twice(step)
    said_before, said = earlier.said[pairs.before], later.said[pairs.after]
    old, new = earlier.label.predicates[pairs.before] > 0, later.label.predicates[pairs.after] > 0
    rows = np.arange(len(said))[:, None]
    unchanged = pairs.comparable & ~pairs.changed
    # Where two predicates hold at once, moving from one true one to another is no flicker.
    flips = (said != said_before) & ~(old[rows, said_before] & new[rows, said])
    return np.array([pairs.changed, pairs.changed & _says_old(step, pairs), unchanged, unchanged & flips]).sum(1) * 1.0


def inertia(steps: Iterable[Step], vocabulary: Vocabulary) -> dict[str, Any]:
    counts = sum(map(inertia_counts, steps), np.zeros((4, len(vocabulary.families))))

    def rates(changes: float, stale: float, steady: float, flips: float) -> dict[str, Any]:
        return {
            "stale_rate": percent(stale, changes),
            "flicker_rate": percent(flips, steady),
            "changes": int(changes),
            "non_changes": int(steady),
        }

    families = {family.name: rates(*counts[:, index]) for index, family in enumerate(vocabulary.families)}
    return rates(*counts.sum(1)) | {"families": families}


def change_signals(steps: Iterable[Step], vocabulary: Vocabulary) -> dict[str, Any] | None:
    """The paper's analysis of `rho` and `trust` as change scores. None without a network's signals."""
    columns = []
    for step in steps:
        (earlier, later, _), pairs = step, _found_twice(step)
        if later.signals and len(pairs.after):
            signals = later.signals.select(pairs.after)
            queries = earlier.finder if not earlier.signals or earlier.signals.query is None else earlier.signals.query
            kept = signals.previous == queries[pairs.before]
            head = np.empty((len(kept), 0)) if signals.change is None else signals.change
            columns.append((pairs.comparable, pairs.changed, kept, signals.rho, signals.trust, head))
    if not columns:
        return None
    comparable, changed, kept, rho, trust, head = map(np.concatenate, zip(*columns, strict=True))
    moved: Bools = np.asarray(changed.any(1))

    def analyse(by_family: Floats) -> dict[str, Any]:
        score, by_family = by_family.max(1), np.broadcast_to(by_family, changed.shape)
        tenths = np.array_split(moved[np.argsort(score, kind="stable")], 10)
        return {
            "auroc": auroc(score, moved),
            "families": {
                family.name: auroc(by_family[comparable[:, index], index], changed[comparable[:, index], index])
                for index, family in enumerate(vocabulary.families)
            },
            "mean_changed": float(score[moved].mean()) if moved.any() else None,
            "mean_unchanged": None if moved.all() else float(score[~moved].mean()),
            "deciles": [percent(tenth.sum(), len(tenth)) for tenth in tenths],
        }

    scores = {"rho": rho[:, None], "trust": trust[:, None], "change_head": head}
    return {
        "pairs": len(moved),
        "changed_pairs": int(moved.sum()),
        "index_retention": percent(kept.sum(), len(kept)),
        "scores": {name: analyse(score) for name, score in scores.items() if score.size},
    }
