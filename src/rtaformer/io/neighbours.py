"""Keeps the unsampled frames on either side of each sampled one, unconverted, in case it has to be rechecked."""

import math
from collections import deque
from typing import NamedTuple

from rtaformer.io.frame import Frame

NEAR, FAR = 0.03, 0.09
"""The least seconds to a neighbour: the next frame at 30 a second and, as that may be a repeat, at 10."""


class Neighbour(NamedTuple):
    frame: Frame
    far: bool


Side = list[Neighbour]
"""The frames before a sampled one, or those after it: at most a near one, and then a far one."""


class Neighbours:
    """Is shown every frame of one video, in order. Frames with no clock have no neighbours."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, Frame]] = deque(maxlen=math.ceil(FAR / NEAR) + 1)
        self._after: Side = []
        self._taken_at: float | None = None

    @property
    def wanted(self) -> bool:
        """Whether the last sampled frame still lacks one."""
        return self._taken_at is not None and not _complete(self._after)

    def skip(self, frame: Frame) -> None:
        if frame.time is None:
            return
        if self._taken_at is not None:
            _offer(self._after, frame, frame.time - self._taken_at)
        if not self._recent or frame.time - self._recent[-1][0] >= NEAR:
            self._recent.append((frame.time, frame))

    def take(self, frame: Frame) -> tuple[Side, Side]:
        """A sampled frame's two sides. The later one is filled as its frames come."""
        before: Side = []
        self._after, self._taken_at = [], frame.time
        while self._recent and frame.time is not None:
            time, earlier = self._recent.pop()
            _offer(before, earlier, frame.time - time)
        return before, self._after


def _complete(side: Side) -> bool:
    return any(far for _, far in side)


def _offer(side: Side, frame: Frame, gap: float) -> None:
    if gap >= (FAR if side else NEAR) and not _complete(side):
        side.append(Neighbour(frame, gap >= FAR))
