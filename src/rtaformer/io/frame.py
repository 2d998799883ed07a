"""What every reader yields."""

from collections.abc import Callable
from dataclasses import dataclass

from av import VideoFrame
from PIL import Image

from rtaformer.core.errors import InputError

MAX_SIDE = 8192
"""No picture is handed on larger than this."""
FULL_SIZE = "rtaformer:size"
"""The key in a reduced picture's `info` for its size as stored, as text."""


@dataclass(frozen=True)
class Frame:
    index: int
    """Counts displayed frames from 0."""
    time: float | None
    """Seconds from the first frame. Pictures have no clock."""
    picture: Callable[..., Image.Image]
    """Converts the frame, so that skipped frames never pay for that. Takes an optional longest side."""
    readable: Callable[[], bool] = lambda: True
    """A folder's frame is decoded only when it is wanted, and may then turn out to be damaged."""
    encodable: Callable[[int], VideoFrame | Image.Image] | None = None
    """A video's: the same picture at a longest side, for a `VideoWriter`, without a trip through RGB if it can be."""


def full_size(picture: Image.Image) -> tuple[int, int]:
    """The size that boxes refer to."""
    width, height = map(int, picture.info[FULL_SIZE].split()) if FULL_SIZE in picture.info else picture.size
    return width, height


def check_side(width: int, height: int) -> None:
    """The limit of videos and animations."""
    if max(width, height) > MAX_SIDE:
        raise InputError(f"frames of {width} × {height} are past the limit of {MAX_SIDE} pixels a side")


def fit(size: tuple[int, int], longest: int) -> tuple[int, int]:
    scale = min(1, longest / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def shrunk(picture: Image.Image, longest: int = MAX_SIDE) -> Image.Image:
    return picture.resize(fit(picture.size, longest), Image.Resampling.BILINEAR)
