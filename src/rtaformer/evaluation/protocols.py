"""How each protocol reads boxes and labels."""

from dataclasses import dataclass, replace

import numpy as np

from rtaformer.core.boxes import Floats, area, clip, from_corners, to_corners
from rtaformer.core.graph import SceneGraph
from rtaformer.core.protocols import Protocol

KS = (10, 20, 50)


@dataclass(frozen=True)
class Boxes:
    """A frame's boxes in the protocol's own coordinates, and what it adds to each side's length."""

    subjects: Floats
    objects: Floats
    extra: float

    @classmethod
    def of(cls, graph: SceneGraph, size: tuple[int, int] | None, protocol: Protocol) -> "Boxes":
        # Both peers hold boxes in float32, which decides the overlaps that sit on the threshold.
        corners = graph.pair_boxes.astype(np.float32)
        if protocol is not Protocol.STTRAN and size:
            corners = to_corners(from_corners(corners) / np.array(size * 2, np.float32))
        subjects, objects = corners.astype(float).swapaxes(0, 1)
        return cls(subjects, objects, 1.0 if protocol is Protocol.STTRAN else 0.0)


def truth(label: SceneGraph, protocol: Protocol) -> SceneGraph:
    """The label as the protocol reads it. OED clips its boxes, and counts a repeated predicate once.

    A pair that clipping leaves empty keeps its row, with no predicates, so that rows still name pairs.
    """
    if protocol is Protocol.STTRAN:
        return label
    label = clipped(label, label.size, protocol)
    there = (area(label.pair_boxes) > 0).all(1, keepdims=True)
    return replace(label, predicates=np.minimum(label.predicates, 1) * there, labelled=label.labelled & there)


def clipped(graph: SceneGraph, size: tuple[int, int] | None, protocol: Protocol) -> SceneGraph:
    """True boxes as the protocol reads them: a label's, or those that a prediction was given."""
    return graph.map_boxes(lambda boxes: clip(boxes, size)) if size and protocol is not Protocol.STTRAN else graph
