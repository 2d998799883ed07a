"""Tells which ends of the followed pairs are one person or thing, and keeps its id through the video."""

from collections.abc import Container
from itertools import count

import numpy as np

from rtaformer.core.boxes import Floats, Ints, iou
from rtaformer.core.graph import NO_ID, SAME_THING, SceneGraph


class Identities:
    """An entity has the id that one of its pairs last gave it, or else that of an entity last seen in its place."""

    def __init__(self) -> None:
        self._ends: dict[int, list[int]] = {}
        """From a pair's id to its subject's and its object's."""
        self._places: dict[int, tuple[int, Floats]] = {}
        """From an entity's id to its class and box."""
        self._ids = count()

    def assign(self, graph: SceneGraph, following: Container[int]) -> SceneGraph:
        """`graph` has its pairs' ids. The entities of pairs that nobody is `following` are forgotten."""
        assert graph.ids is not None
        order = np.argsort(-graph.scores, kind="stable")
        followed = order[graph.ids[order] != NO_ID].tolist()
        classes, boxes = graph.classes, graph.pair_boxes
        leaders, entity = _group(classes, boxes, followed)

        ids: dict[int, int] = {}
        remembered = (
            (id, entity[row, end]) for row in followed for end, id in enumerate(self._ends.get(graph.ids[row], ()))
        )
        in_place = (
            (id, index)
            for id, (kind, box) in self._places.items()
            for index, leader in enumerate(leaders)
            if index not in ids and kind == classes[leader] and iou(box[None], boxes[leader][None]) > SAME_THING
        )
        for claims in (remembered, in_place):
            for id, index in claims:
                if id not in ids.values():
                    ids.setdefault(int(index), id)
        for index, leader in enumerate(leaders):
            if index not in ids:
                ids[index] = next(self._ids)
            self._places[ids[index]] = classes[leader], boxes[leader]

        entity_ids = np.array([*(ids[index] for index in range(len(leaders))), NO_ID])[entity]
        self._ends |= {int(graph.ids[row]): entity_ids[row].tolist() for row in followed}
        self._ends = {pair: ends for pair, ends in self._ends.items() if pair in following}
        self._places = {id: self._places[id] for ends in self._ends.values() for id in ends}
        return graph.with_entity_ids(entity_ids)


def _group(classes: Ints, boxes: Floats, followed: list[int]) -> tuple[list[tuple[int, int]], Ints]:
    """The row and end that stands for each entity, and [N, 2] each end's entity: -1 for an unfollowed one's own."""
    leaders, entity = list[tuple[int, int]](), np.full(classes.shape, -1)
    for end in ((row, side) for row in followed for side in (0, 1)):
        if entity[end] < 0:
            near = iou(boxes[end][None], boxes.reshape(-1, 4)).reshape(classes.shape) > SAME_THING
            entity[near & (classes == classes[end]) & (entity < 0)] = entity[end] = len(leaders)
            leaders.append(end)
    return leaders, entity
