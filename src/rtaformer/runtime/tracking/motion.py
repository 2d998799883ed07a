"""Where the contents of a box have gone between two pictures, by block matching on small copies of them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rtaformer.core.boxes import Floats
from rtaformer.runtime.tracking.scene import SIDE, Scene

REACH, BLOCK = 6, 4
"""In pixels of the small copies: the farthest step each way, and the side of the squares that are compared."""
STEPS = np.array([(across, down) for down in range(-REACH, REACH + 1) for across in range(-REACH, REACH + 1)])
INERTIA = 0.05
"""In grey levels, what each pixel of a step costs. A box on a blank wall then stays where it is."""


class Motion:
    def __init__(self, earlier: Scene, later: Scene) -> None:
        self._earlier, blocks = earlier.grey, SIDE // BLOCK
        shifted = sliding_window_view(np.pad(later.grey, REACH, "edge"), (SIDE, SIDE))
        differences = np.abs(shifted - earlier.grey).reshape(len(STEPS), blocks, BLOCK, SIDE)
        rows = differences.sum(2, dtype=np.int16)
        self._costs = sum(rows[..., column::BLOCK] for column in range(BLOCK)) / np.float32(BLOCK**2)

    def steps(self, boxes: Floats) -> Floats:
        """[N, 2] how far across and down each of these boxes has moved. All are in shares of the picture."""
        return STEPS[self._match(boxes).argmin(1)] / SIDE

    def misfits(self, boxes: Floats) -> Floats:
        """[N] how unlike each box is its best match, as a share of its own contrast. Near 1, it was not found."""
        weights = np.einsum("ny,nx->nyx", *_covered(boxes, SIDE))
        mean = (weights * self._earlier).sum((1, 2), keepdims=True)
        return self._match(boxes).min(1) / ((weights * np.abs(self._earlier - mean)).sum((1, 2)) + 1e-3)

    def _match(self, boxes: Floats) -> Floats:
        """[N, steps] the mean difference in grey levels."""
        weights = np.einsum("ny,nx->nyx", *_covered(boxes, SIDE // BLOCK)).astype(np.float32)
        return np.einsum("nyx,syx->ns", weights, self._costs) + INERTIA * np.hypot(*STEPS.T)


def _covered(boxes: Floats, count: int) -> tuple[Floats, Floats]:
    """[N, count] twice: the share of each box that lies in each row, and in each column."""
    edges = np.linspace(0, 1, count + 1)
    across, down = np.diff(edges.clip(boxes.T[:2, :, None], boxes.T[2:, :, None])) + 1e-9
    return down / down.sum(1, keepdims=True), across / across.sum(1, keepdims=True)
