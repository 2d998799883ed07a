"""From the arrays that `parse` and `refine` give to a scene graph."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtaformer.core.boxes import Floats, Ints, clip, to_corners
from rtaformer.core.config import ModelConfig
from rtaformer.core.graph import SceneGraph, Signals
from rtaformer.core.preprocess import Arrays, Given

Packed = NDArray[np.float32]
"""[..., Q, W] a parsed frame's queries, with their parts side by side as `query_layout` has them."""


def query_layout(config: ModelConfig) -> dict[str, int]:
    """Each part's width. Exports depend on this order."""
    predicates, width = len(config.vocabulary.predicates), config.spatial.width
    return {
        "subject_boxes": 4,
        "object_boxes": 4,
        "object_logits": len(config.vocabulary.objects) + 1,
        "predicate_logits": predicates,
        "pair": width,
        "relation": width,
        "prior_logits": predicates,
        **({"subject_logits": len(config.vocabulary.classes)} if config.names_subjects else {}),
    }


def unpack(queries: Packed, config: ModelConfig) -> Arrays:
    layout = query_layout(config)
    return dict(zip(layout, np.split(queries, np.cumsum([*layout.values()])[:-1], -1), strict=True))


def to_graph(
    outputs: Arrays, config: ModelConfig, size: tuple[int, int], given: Given | None = None, **frame: Any
) -> SceneGraph:
    """One frame's outputs [Q, ...] in pixels of a picture of this size. `frame` says which frame it is."""
    vocabulary, queries = config.vocabulary, given.queries if given else np.arange(config.spatial.queries)
    outputs, count = {name: value[queries] for name, value in outputs.items()}, len(queries)
    # As in OED, "no object" takes its share and never wins.
    objects = softmax(outputs["object_logits"])[:, :-1]
    scores, classes = objects.max(1), np.stack([np.full(count, vocabulary.subject_class), objects.argmax(1)], 1)
    if config.names_subjects:
        subjects = softmax(outputs["subject_logits"])
        scores, classes[:, 0] = scores * subjects.max(1), subjects.argmax(1)
    found = np.stack([outputs["subject_boxes"], outputs["object_boxes"]], 1)
    boxes, entity_ids = clip(to_corners(found).astype(float) * (size * 2), size), None
    if given:
        entity_ids, bounds = given.entities.ids[given.ends], given.bounds
        if bounds is None:
            boxes = given.entities.boxes[given.ends]
        else:
            boxes = boxes.clip(bounds[[0, 1, 0, 1]], bounds[[2, 3, 2, 3]])
        if given.task.gives_classes:
            scores, classes = np.ones(count), given.entities.classes[given.ends]
    predicates = [
        (softmax if family.exclusive else _sigmoid)(outputs["predicate_logits"][:, span])
        for family, span in zip(vocabulary.families, vocabulary.spans, strict=True)
    ]
    return SceneGraph.from_pairs(
        vocabulary,
        classes,
        boxes,
        entity_ids,
        size=size,
        scores=scores,
        predicates=np.hstack(predicates),
        labelled=np.ones((count, len(vocabulary.families)), bool),
        signals=_signals(outputs, queries) if "rho" in outputs else None,
        **frame,
    )


def _signals(outputs: Arrays, queries: Ints) -> Signals:
    change = _sigmoid(outputs["change_logits"]) if "change_logits" in outputs else None
    return Signals(outputs["previous"], outputs["rho"], outputs["trust"], change, queries)


def softmax(logits: NDArray[np.float32]) -> Floats:
    powers = np.exp(logits.astype(float) - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def _sigmoid(logits: NDArray[np.float32]) -> Floats:
    return np.exp(-np.logaddexp(0, -logits.astype(float)))
