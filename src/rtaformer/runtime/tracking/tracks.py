"""What following people and following things have in common. Boxes here are in shares of the picture."""

from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from rtaformer.core.boxes import Bools, Floats

PATIENCE, MEMORY = 2.5, 30.0
"""Seconds. What is missed for longer than the first has left, and is known again until the second."""
MISSES = 3
"""Where frames are far apart, it has not left before this many have missed it."""


class Missable(Protocol):
    seen_at: float
    missed: int


def has_left(one: Missable, time: float, after: float = PATIENCE) -> bool:
    return one.missed > MISSES and time - one.seen_at > after


@dataclass(eq=False)
class Track:
    id: int
    kind: int
    box: Floats
    given: bool
    """The id is the user's, so no other box continues it."""
    seen_at: float = 0.0
    missed: int = 0


T = TypeVar("T", bound=Track)


def carried_over(tracks: list[T], time: float, shift: Floats | None) -> list[T]:
    """The tracks that the next frame may continue, moved with the background. A cut ends them all."""
    if shift is None:
        return []
    for track in tracks:
        track.box, track.missed = track.box + np.tile(shift, 2), track.missed + 1
    return [track for track in tracks if not has_left(track, time, MEMORY)]


def columns(tracks: list[T], *fields: str) -> list[NDArray[Any]]:
    """Each field as [tracks, 1, ...], to set against a frame's boxes."""
    return [np.array([getattr(track, field) for track in tracks])[:, None] for field in fields]


def assign(tracks: list[T], cost: Floats, allowed: Bools) -> dict[int, T]:
    """From a column to its track: one to one, at the least cost [tracks, columns]."""
    if not allowed.any():
        return {}
    from scipy.optimize import linear_sum_assignment  # It is slow to import, and a first graph need not wait.

    chosen = zip(*linear_sum_assignment(np.where(allowed, cost, 1e6)), strict=True)
    return {int(column): tracks[row] for row, column in chosen if allowed[row, column]}


def centres(boxes: Floats) -> Floats:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def diagonals(boxes: Floats) -> Floats:
    return np.linalg.norm(boxes[..., 2:] - boxes[..., :2], axis=-1).clip(1e-3)
