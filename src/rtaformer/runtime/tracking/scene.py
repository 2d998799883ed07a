"""What tracking reads of a picture: whether it continues the last one, how the camera moved, and people's colours."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rtaformer.core.boxes import Floats
from rtaformer.core.detections import inside_bars

SIDE = 64
WINDOW = np.sqrt(np.outer(np.hanning(SIDE), np.hanning(SIDE)))
WHITENING = 0.7
"""At 1 this would be phase correlation, which blur and noise upset."""
SAME_SCENE = 1.15
"""Of the colours' likeness plus twice the correlation. Unrelated photos stay below it."""
NOISE = 12
"""Grey levels that are no change. In a dim or flat picture they are fewer: a third of its contrast."""


class Scene:
    def __init__(self, picture: Image.Image) -> None:
        small = picture.resize((2 * SIDE, 2 * SIDE), Image.Resampling.BOX)
        self._pixels, bounds = np.asarray(small), inside_bars(small)
        self.grey = np.asarray(small.reduce(2).convert("L"), np.int16)
        self._extent = np.subtract(bounds[2:], bounds[:2]) / (2 * SIDE)
        inside = np.asarray(small.resize((SIDE, SIDE), Image.Resampling.BOX, bounds))
        self._colours, grey = _colours(inside, 8), inside.mean(-1)
        spectrum = np.fft.rfft2((grey - grey.mean()) * WINDOW) + 1e-3  # Two flat pictures then match.
        spectrum /= np.abs(spectrum) ** WHITENING
        self._spectrum = spectrum / np.linalg.norm(np.fft.irfft2(spectrum))

    def shift_from(self, earlier: "Scene") -> Floats | None:
        """How far the background moved, in shares of the picture, or None after a cut."""
        correlation = np.fft.irfft2(self._spectrum * earlier._spectrum.conj())
        if self._colours @ earlier._colours + 2 * correlation.max() < SAME_SCENE:
            return None
        peak = np.array(divmod(correlation.argmax(), SIDE))[::-1]
        return ((peak + SIDE // 2) % SIDE - SIDE // 2) / SIDE * self._extent

    def changed_since(self, earlier: "Scene") -> float:
        """How many pixels of the small copy, which has 128 a side."""
        noise = min(NOISE, earlier.grey.std() / 3)
        return int(np.count_nonzero(np.abs(self._pixels.astype(np.int16) - earlier._pixels) > noise)) / 3

    def look(self, box: Floats) -> Floats:
        """The colours in the middle of a box that is given in shares. The dot product of two is their likeness."""
        margin = (box[2:] - box[:2]) * (0.25, 0.1)
        corners = (np.append(box[:2] + margin, box[2:] - margin) * 2 * SIDE).astype(int).clip(0, 2 * SIDE - 1)
        return _colours(self._pixels[corners[1] : corners[3] + 1, corners[0] : corners[2] + 1], 6)


def _colours(pixels: NDArray[np.uint8], levels: int) -> Floats:
    """The root of a histogram, for Bhattacharyya's coefficient."""
    bins = (pixels.astype(int) * levels // 256) @ (levels**2, levels, 1)
    return np.sqrt(np.bincount(bins.ravel(), minlength=levels**3) / bins.size)
