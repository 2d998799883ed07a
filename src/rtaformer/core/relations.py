"""A relation that lasts through a stretch of video, as VidVRD and VidOR label and score it."""

from typing import NamedTuple

from rtaformer.core.boxes import Floats


class Relation(NamedTuple):
    triplet: tuple[str, str, str]
    begin: int
    """Its first frame."""
    subject_boxes: Floats
    object_boxes: Floats
    """[T, 4] for each of its frames. Both corners are inside a box, so its sides are a pixel longer than they seem."""
    score: float = 1.0

    @property
    def end(self) -> int:
        """One past its last frame."""
        return self.begin + len(self.subject_boxes)
