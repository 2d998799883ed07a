"""Chooses frames by their timestamps."""

import math
from collections.abc import Callable

from rtaformer.core.errors import InputError
from rtaformer.io.frame import Frame

EARLY = 0.4
"""A frame may come this share of its gap to the last one before its tick, so a jittery clock loses none."""


class Sampler:
    """Takes one frame for each tick of a steady clock that starts at the first frame."""

    def __init__(self, interval: float) -> None:
        self.interval = interval
        self._start: float | None = None
        self._last = 0.0
        self._due = 0

    def wants(self, frame: Frame) -> bool:
        """Every readable frame that has no clock, and otherwise the first readable one of each tick."""
        return frame.readable() if frame.time is None else self.takes(frame.time, frame.readable)

    def takes(self, time: float, usable: Callable[[], bool] = lambda: True) -> bool:
        """`usable` is asked only of a frame that is due. If it says no, the next frame is taken instead."""
        if not math.isfinite(time):
            raise InputError(f"a frame's time must be a number of seconds, not {time}")
        if self._start is None:
            self._start = self._last = time
        if time < self._last:
            raise InputError(f"time went back from {self._last:g} to {time:g} s; open a new stream for a new video")
        early, self._last = EARLY * min(time - self._last, self.interval), time
        tick = math.floor((time - self._start + early) / self.interval + 1e-9)
        if tick < self._due or not usable():
            return False
        self._due = tick + 1
        return True
