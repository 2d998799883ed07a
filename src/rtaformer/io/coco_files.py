"""Reads a COCO file, or a list of COCO results."""

from pathlib import Path

from pydantic import Field

from rtaformer.core.errors import InputError
from rtaformer.core.schema import Foreign, parse_json
from rtaformer.io.files import decode
from rtaformer.io.lines import Box, Id, Score

MAX_BYTES = 512 * 2**20


class _Attributes(Foreign):
    """As CVAT adds them."""

    track_id: Id | None = None
    rotation: float = 0


class _Annotation(Foreign):
    image_id: int | str
    category_id: int
    bbox: Box
    score: Score = 1.0
    track_id: Id | None = None
    iscrowd: bool = False
    attributes: _Attributes = _Attributes()

    @property
    def corners(self) -> tuple[float, float, float, float]:
        left, top, width, height = self.bbox
        return left, top, left + width, top + height


class _Category(Foreign):
    id: int
    name: str


class _Image(Foreign):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class Coco(Foreign):
    annotations: list[_Annotation]
    categories: list[_Category] = Field(default_factory=list)
    images: list[_Image] = Field(default_factory=list)


def read_coco(path: Path) -> Coco:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"larger than {MAX_BYTES >> 20} MB; split it by video")
    data = parse_json(decode(path.read_bytes()))
    return Coco.from_data({"annotations": data} if isinstance(data, list) else data)
