"""The three ways in which published work scores scene graph detection (SGDET) on Action Genome."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from rtaformer.boxes import Floats, area, clip
from rtaformer.graph import SceneGraph

KS = (10, 20, 50)


class Protocol(StrEnum):
    OED = "oed"
    OED_NMS = "oed-nms"
    STTRAN = "sttran"

    @property
    def modes(self) -> tuple[str, ...]:
        return ("with", "semi", "no") if self is Protocol.STTRAN else ("with", "no")


@dataclass(frozen=True)
class Boxes:
    """A frame's boxes in the protocol's own coordinates, and what it adds to each side's length."""

    subjects: Floats
    objects: Floats
    extra: float

    @classmethod
    def of(cls, graph: SceneGraph, size: tuple[int, int] | None, protocol: Protocol) -> "Boxes":
        # Both peers hold boxes in float32, which decides the overlaps that sit on the threshold.
        corners = np.stack([graph.subject_boxes, graph.object_boxes]).astype(np.float32)
        if protocol is not Protocol.STTRAN and size:
            low, high, scale = corners[..., :2], corners[..., 2:], np.array(size, np.float32)
            centre, half = (low + high) / 2 / scale, (high - low) / scale / 2
            corners = np.concatenate([centre - half, centre + half], -1)
        subjects, objects = corners.astype(float)
        return cls(subjects, objects, 1.0 if protocol is Protocol.STTRAN else 0.0)


def truth(label: SceneGraph, protocol: Protocol) -> SceneGraph:
    """The label as the protocol reads it. OED clips its boxes, and counts a repeated predicate once.

    A pair that clipping leaves empty keeps its row, with no predicates, so that rows still name pairs.
    """
    if protocol is Protocol.STTRAN:
        return label
    subjects, objects = (clip(b, label.size) if label.size else b for b in (label.subject_boxes, label.object_boxes))
    there = ((area(subjects) > 0) & (area(objects) > 0))[:, None]
    return replace(
        label,
        subject_boxes=subjects,
        object_boxes=objects,
        predicates=np.minimum(label.predicates, 1) * there,
        labelled=label.labelled & there,
    )
