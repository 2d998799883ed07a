"""Labels as padded tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rtaformer.core.coverage import Coverage
from rtaformer.core.graph import SceneGraph
from rtaformer.modeling.geometry import from_corners
from rtaformer.modeling.tensors import Tensors


@dataclass
class Targets(Tensors):
    """Up to M true pairs in each frame."""

    subject_boxes: Tensor
    """[B, M, 4]"""
    object_boxes: Tensor
    """[B, M, 4]"""
    subjects: Tensor
    """[B, M]"""
    objects: Tensor
    """[B, M]"""
    predicates: Tensor
    """[B, M, P] 1 or 0."""
    labelled: Tensor
    """[B, M, F], false for padding too."""
    real: Tensor
    """[B, M], false for padding."""
    in_use: Tensor
    """[B, M], false for padding, and for an object that is merely in view."""
    aspect: Tensor
    """[B]"""
    covered_objects: Tensor | None = None
    covered_predicates: Tensor | None = None
    """[B, C] and [B, P] the names that are labelled exhaustively, unless all are."""

    @classmethod
    def of(cls, labels: Sequence[SceneGraph]) -> "Targets":
        vocabulary = labels[0].vocabulary
        shape = len(labels), max(1, *map(len, labels))
        boxes = np.zeros((2, *shape, 4), np.float32)
        classes, real, in_use = np.zeros((2, *shape), np.int64), np.zeros(shape, bool), np.zeros(shape, bool)
        predicates = np.zeros((*shape, len(vocabulary.predicates)), np.float32)
        labelled = np.zeros((*shape, len(vocabulary.families)), bool)
        aspect = np.ones(len(labels), np.float32)
        for row, label in enumerate(labels):
            pairs = np.s_[row, : len(label)]
            corners = label.pair_boxes.swapaxes(0, 1)
            # Only the prior sees a line with no size, and any square that holds its boxes will do for that.
            width, height = label.size or (corners.max(initial=1),) * 2
            boxes[:, row, : len(label)] = corners / (width, height, width, height)
            classes[:, row, : len(label)], real[pairs], aspect[row] = label.classes.T, True, width / height
            predicates[pairs], labelled[pairs], in_use[pairs] = label.predicates > 0, label.labelled, label.in_use()
        subject_boxes, object_boxes = from_corners(torch.from_numpy(boxes))
        columns = *classes, predicates, labelled, real, in_use, aspect
        covered = (label.coverage or Coverage.whole(vocabulary) for label in labels)
        masks = map(np.array, zip(*covered, strict=True)) if any(label.coverage for label in labels) else ()
        return cls(subject_boxes, object_boxes, *map(torch.from_numpy, (*columns, *masks)))
