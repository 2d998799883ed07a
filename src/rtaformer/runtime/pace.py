"""Spares the networks the frames whose result can be carried over from the last one that they read. Not in the paper.

A frame is compared with that one, never with its neighbour, so a slow change adds up until it is seen.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rtaformer.core.boxes import Floats, to_corners
from rtaformer.core.config import PaceConfig
from rtaformer.core.postprocess import Packed
from rtaformer.core.preprocess import Arrays, Given
from rtaformer.runtime.tracking.motion import Motion
from rtaformer.runtime.tracking.scene import Scene

LOST = 1.0
"""From this misfit on, a person has turned, bent or gone too far to be followed."""
BACK_OFF = 3
"""A scene is left unread for this many times as long as it had been still."""
HAND, PERSON = 2, 8
"""A scene is still if no more pixels have changed than these: less than a hand or, with nobody in it, than a quarter
of the smallest person that counts."""


class Taken(NamedTuple):
    """A frame that is to get a graph."""

    frame: int
    time: float | None
    size: tuple[int, int]
    inputs: Arrays
    given: Given | None
    scene: Scene
    is_carried: bool = False
    """It has the inputs of the last frame that was read, and takes that one's queries."""
    motion: Motion | None = None
    """Since that frame, unless nothing has moved."""

    @property
    def is_blank(self) -> bool:
        """It has crops and nobody in them, so it is parsed as any other such frame was."""
        return "hints" in self.inputs and not self.inputs["boxes"].any()

    def is_like(self, scene: Scene) -> bool:
        return scene.changed_since(self.scene) <= (PERSON if self.is_blank else HAND)

    def moved(self, queries: Packed) -> Packed:
        """That frame's queries, with each box where its contents now are."""
        if self.motion is None:
            return queries
        assert self.given and self.given.people is not None
        queries, rows = queries.copy(), self.given.queries
        people = self.given.people.boxes[self.given.ends[:, 0]] / (self.size * 2)
        queries[rows, :2] = (people[:, :2] + people[:, 2:]) / 2
        queries[rows, 4:6] += self.motion.steps(to_corners(queries[rows, 4:8]))
        return queries


class Pace:
    def __init__(self, config: PaceConfig) -> None:
        self._config = config
        self._last: Taken | None = None
        self._carried, self._still_since = 0, 0.0

    def forget(self) -> None:
        """The next frame is to be read."""
        self._last = None

    def read(self, taken: Taken) -> None:
        assert taken.time is not None
        if self._last is None or not self._last.is_like(taken.scene):
            self._still_since = taken.time
        self._last, self._carried = taken, 0

    def carry(self, frame: int, time: float, size: tuple[int, int], scene: Scene) -> Taken | None:
        """None if this frame has to be read."""
        last, config = self._last, self._config
        if last is None or last.size != size:
            return None
        assert last.time is not None and last.given and last.given.people is not None
        age, people = time - last.time, last.given.people
        carried = last._replace(frame=frame, time=time, scene=scene, is_carried=True)
        self._carried += 1
        # The detector may have missed someone who keeps still, so it looks again, ever less often.
        if age < min(BACK_OFF * (last.time - self._still_since), config.still) and last.is_like(scene):
            return carried
        if self._carried > config.tracked or age > config.within or scene.shift_from(last.scene) is None:
            return None
        if not len(people):
            return carried if last.is_like(scene) else None
        motion, boxes = Motion(last.scene, scene), people.boxes / (size * 2)
        if (motion.misfits(boxes) >= LOST).any():
            return None
        moved: Floats = (boxes + np.tile(motion.steps(boxes), 2)) * (size * 2)
        return carried._replace(given=last.given._replace(people=replace(people, boxes=moved)), motion=motion)
