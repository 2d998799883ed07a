"""Notices boxes that are in percent or in shares of the picture, where pixels are expected."""

from collections.abc import Iterable

from rtaformer.core.boxes import Floats
from rtaformer.core.graph import SceneGraph

SHARES, PERCENT = "shares", "percent"
SLACK = 1.05
"""Boxes may overhang the picture a little, in any unit."""
SURE = 12
"""So many different boxes do not all lie in a picture's top left corner by chance."""


class Units:
    """Is shown a file's frames, and keeps none."""

    def __init__(self, graphs: Iterable[SceneGraph] = ()) -> None:
        self._reach, self._longest = 0.0, 0
        self._boxes: set[tuple[float, ...]] = set()
        for graph in graphs:
            self.add(graph)

    def add(self, graph: SceneGraph, size: tuple[int, int] | None = None) -> None:
        """`size` serves if the graph has none."""
        if len(graph):
            self.add_boxes(graph.entities.boxes, graph.size or size)

    def add_boxes(self, boxes: Floats, size: tuple[int, int] | None) -> None:
        if self._reach > 100 * SLACK:
            return
        self._longest, self._reach = max(self._longest, *(size or (0,))), max(self._reach, boxes.max())
        if len(self._boxes) < SURE:
            self._boxes.update(map(tuple, boxes.tolist()))

    @property
    def unit(self) -> str | None:
        """None for pixels."""
        if 0 < self._reach <= SLACK:
            return SHARES
        return PERCENT if SLACK < self._reach <= 100 * SLACK and self._longest >= 200 else None

    @property
    def sure(self) -> bool:
        return self.unit == SHARES or (self.unit == PERCENT and len(self._boxes) >= SURE)

    def cause(self) -> str:
        whole = 1 if self.unit == SHARES else 100
        return (
            f"no box reaches past {whole}, so they seem to be in {self.unit} of the picture, not pixels; "
            f"multiply x by its width and y by its height{', and divide by 100' * (whole == 100)}"
        )
