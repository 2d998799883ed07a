"""Which frames a key frame is refined from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from rtaformer.config import TemporalConfig
from rtaformer.model.tensors import Queries

REFERENCES = 2


def candidates(key: int, frames: int, config: TemporalConfig) -> list[int]:
    """The frames that may be references. A frame with no neighbour is its own."""
    near = range(max(0, key - config.past), min(frames, key + config.future + 1))
    return [frame for frame in near if frame != key] or [key]


def outermost(key: int, frames: int, config: TemporalConfig | None) -> list[int]:
    """The key frame and its two references at inference: the earliest and the latest candidate, as in OED."""
    near = candidates(key, frames, config) if config else [key]
    return [key, near[0], near[-1]]


@dataclass
class Window:
    """The key frame and then its references, and the frame before each of them."""

    current: Queries
    """[B, T, Q, ...]"""
    previous: Queries
    """[B, T, Q, ...]"""

    @classmethod
    def gather(cls, frames: Sequence[int], parsed: Callable[[int], Queries]) -> "Window":
        """One clip's window. A video's first frame comes after itself, so it has no displacement."""
        before = [max(frame - 1, 0) for frame in frames]
        queries = {frame: parsed(frame) for frame in sorted({*frames, *before})}
        return cls(*(Queries.join([queries[frame] for frame in side])[None] for side in (frames, before)))

    @classmethod
    def cat(cls, windows: Sequence["Window"]) -> "Window":
        return cls(
            Queries.join([window.current for window in windows], torch.cat),
            Queries.join([window.previous for window in windows], torch.cat),
        )

    def to(self, device: torch.device) -> "Window":
        return Window(self.current.to(device), self.previous.to(device))
