"""Scores a whole label file. Predictions are added one at a time, in any order, and none is kept."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from rtaformer.core.errors import InputError
from rtaformer.core.graph import SceneGraph
from rtaformer.core.protocols import Protocol, Task
from rtaformer.core.units import Units
from rtaformer.evaluation.events import EventLog
from rtaformer.evaluation.frame_score import FrameScore, score_frame
from rtaformer.evaluation.inertia import FOUND, Step, change_signals, inertia, percent
from rtaformer.evaluation.mismatch import Strays
from rtaformer.evaluation.protocols import KS, clipped
from rtaformer.evaluation.recall import recalls
from rtaformer.evaluation.transitions import persistent_pairs

HARDLY_ANY = 0.05


class Evaluation:
    def __init__(
        self, labels: Sequence[SceneGraph], protocol: Protocol = Protocol.OED, task: Task = Task.SGDET
    ) -> None:
        self.protocol, self.task, self.vocabulary = protocol, task, labels[0].vocabulary
        self.labels = {label.key: label for label in sorted(labels, key=lambda label: label.key)}
        self.scored: dict[tuple[str, int], FrameScore] = {}
        self.strays, self.events = Strays(), EventLog()
        self._units = {"labels": Units(), "predictions": Units()}

    def add(self, predictions: Iterable[SceneGraph]) -> "Evaluation":
        for prediction in predictions:
            if (label := self.labels.get(prediction.key)) is not None:
                if self.task.gives_boxes:
                    prediction = clipped(prediction, label.size, self.protocol)
                self.scored[label.key] = score_frame(label, prediction, self.protocol)
                self._units["labels"].add(label, prediction.size)
                self._units["predictions"].add(prediction, label.size)
                if prediction.signals:  # Straight from a stream, so in order and with its events.
                    self.events.add(prediction)
            else:
                self.strays.add(prediction)
        return self

    def frames(self) -> list[FrameScore]:
        """Every labelled frame in order. One with no prediction scores 0."""
        if not self.scored:
            raise InputError(f"no prediction is for a labelled frame: {self.strays.likely_cause(self.labels)}")
        return [self.scored.get(key) or score_frame(label, None, self.protocol) for key, label in self.labels.items()]

    def steps(self, frames: Sequence[FrameScore]) -> list[Step]:
        """Each two adjacent labelled frames. Their pairs are matched as labelled, whatever the protocol."""
        return [
            (earlier, later, persistent_pairs(self.labels[earlier.label.key], self.labels[later.label.key]))
            for earlier, later in pairwise(frames)
            if earlier.label.video == later.label.video
        ]

    def results(self) -> dict[str, Any]:
        """Unrounded percentages, as `evaluate --json` writes them."""
        frames = self.frames()
        scorable = [frame for frame in frames if len(frame.predicates)]
        if not scorable:
            raise InputError("the labels hold no triplet to recall")
        doubts = self._doubts(frames)
        steps = self.steps(frames)
        groups = split(frames, steps)
        results = {
            "protocol": self.protocol.value,
            "task": self.task.value,
            "frames": len(scorable),
            **{name: self._recalls(group) for name, group in groups.items()},
            "counts": {
                "persistent_pairs": sum(len(pairs.after) for _, _, pairs in steps),
                "changed_pairs": sum(int(pairs.changed.any(1).sum()) for _, _, pairs in steps),
                "transition_frames": len(groups["transition"]),
                "steady_frames": len(groups["steady"]),
                "frames_without_prediction": sum(frame.label.key not in self.scored for frame in scorable),
                "frames_without_triplets": len(frames) - len(scorable),
                "predictions_without_label": self.strays.count,
            },
            "predicates": self._by_predicate(scorable),
            "pairs": self._pairs(frames),
            "inertia": inertia(steps, self.vocabulary),
        }
        signals = change_signals(steps, self.vocabulary)
        events = self.events.score(frames, steps)
        optional = {"signals": signals, "events": events, "doubts": doubts}
        return results | {name: part for name, part in optional.items() if part}

    def _doubts(self, frames: Sequence[FrameScore]) -> list[str]:
        """Where hardly a box is found and one side's seem not to be in pixels, a score would mean nothing."""
        found = np.concatenate([frame.finder for frame in frames]) >= 0
        if found.mean() >= HARDLY_ANY or len({units.unit for units in self._units.values()}) == 1:
            return []
        for side, units in self._units.items():
            if units.sure:
                raise InputError(f"in the {side}, {units.cause()}")
        return [f"In the {side}, {units.cause()}." for side, units in self._units.items() if units.unit]

    def _recalls(self, frames: Sequence[FrameScore]) -> dict[str, dict[str, float]]:
        return {mode: recalls(frames, index) if frames else {} for index, mode in enumerate(self.protocol.modes)}

    def _by_predicate(self, frames: Sequence[FrameScore]) -> list[dict[str, Any]]:
        predicates = np.concatenate([frame.predicates for frame in frames])
        ranks = np.concatenate([frame.ranks for frame in frames], 1)
        rows = []
        for index, name in enumerate(self.vocabulary.predicates):
            own = ranks[:, predicates == index]
            by_mode = {
                mode: {f"R@{k}": percent((rank < k).sum(), len(rank)) for k in KS}
                for mode, rank in zip(self.protocol.modes, own, strict=True)
            }
            family = self.vocabulary.families[self.vocabulary.family_of[index]].name
            rows.append({"family": family, "predicate": name, "count": own.shape[1], **by_mode})
        return rows

    def _pairs(self, frames: Sequence[FrameScore]) -> dict[str, Any]:
        """Why a score is low: the pairs were not detected, or their predicates were wrong."""
        labelled = np.concatenate([frame.label.labelled for frame in frames])
        there = labelled.any(1)
        confidence = np.concatenate([frame.confidence for frame in frames])
        objects = np.concatenate([frame.label.objects for frame in frames])
        right = np.concatenate([np.take_along_axis(frame.label.predicates, frame.said, 1) > 0 for frame in frames])
        cases = labelled & (confidence >= FOUND)[:, None]

        def detection(rows: Any) -> dict[str, Any]:
            return {
                "count": int(rows.sum()),
                "detected": percent((confidence[rows] >= 0).sum(), rows.sum()),
                "found": percent((confidence[rows] >= FOUND).sum(), rows.sum()),
            }

        return detection(there) | {
            "objects": {
                self.vocabulary.objects[i]: detection(there & (objects == i)) for i in np.unique(objects[there])
            },
            "accuracy": {
                family.name: {
                    "accuracy": percent((right & cases)[:, i].sum(), cases[:, i].sum()),
                    "cases": int(cases[:, i].sum()),
                }
                for i, family in enumerate(self.vocabulary.families)
            },
        }


def split(frames: Sequence[FrameScore], steps: Sequence[Step]) -> dict[str, list[FrameScore]]:
    """The frames that have a triplet to recall: all of them, the transition ones and the steady ones."""
    groups = {"all": list(frames)} | {
        kind: [later for _, later, pairs in steps if pairs.kind == kind] for kind in ("transition", "steady")
    }
    return {name: [frame for frame in group if len(frame.predicates)] for name, group in groups.items()}
