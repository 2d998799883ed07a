"""Which frames a key frame is refined from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from rtaformer.core.config import TemporalConfig

T = TypeVar("T")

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
class Window(Generic[T]):
    """A parsed key frame and then its references, and the frame before each of them."""

    current: list[T]
    previous: list[T]

    @classmethod
    def gather(cls, frames: Sequence[int], parsed: Callable[[int], T]) -> "Window[T]":
        """A video's first frame comes after itself, so it has no displacement."""
        before = [max(frame - 1, 0) for frame in frames]
        held = {frame: parsed(frame) for frame in sorted({*frames, *before})}
        return cls([held[frame] for frame in frames], [held[frame] for frame in before])


def stacked(windows: Sequence[Window[T]], stack: Callable[[list[T]], T]) -> tuple[T, T]:
    """The two arguments of `refine`, each [B, T, ...]."""
    return stack([stack(one.current) for one in windows]), stack([stack(one.previous) for one in windows])


class SlidingWindow(Generic[T]):
    """Takes a video's parsed frames in order, and gives each one's window once its last reference has come."""

    def __init__(self, config: TemporalConfig | None) -> None:
        self._config = config
        self._past, self.delay = (config.past, config.future) if config else (0, 0)
        self._held: dict[int, T] = {}
        self._taken = self._given = 0

    def push(self, parsed: Iterable[T]) -> list[Window[T]]:
        for frame in parsed:
            self._held[self._taken] = frame
            self._taken += 1
        return self._give(self._taken - self.delay)

    def close(self) -> list[Window[T]]:
        windows, self._held = self._give(self._taken), {}
        return windows

    def over(self, video: Iterable[T]) -> Iterator[Window[T]]:
        for frame in video:
            yield from self.push([frame])
        yield from self.close()

    def _give(self, end: int) -> list[Window[T]]:
        chosen = (outermost(key, self._taken, self._config) for key in range(self._given, end))
        windows = [Window.gather(frames, self._held.__getitem__) for frames in chosen]
        self._given += len(windows)
        oldest = self._given - self._past - 1  # The oldest reference needs the frame before it too.
        self._held = {index: frame for index, frame in self._held.items() if index >= oldest}
        return windows
