"""Augmentation. A view is drawn for a whole clip, so its frames are flipped, cropped and coloured alike."""

import io
import zlib
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from rtaformer.core.boxes import Floats, area, clip
from rtaformer.core.config import AugmentConfig
from rtaformer.core.graph import SceneGraph

VISIBLE, LARGE = 0.35, 0.06
"""A cropped box stays if this share of it is left, or if what is left fills this share of the view."""


def degraded(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    """As a phone would film it indoors, at the same size."""
    scale = min(1, random.uniform(150, 360) / max(picture.size))
    small = picture.resize((max(1, round(picture.width * scale)), max(1, round(picture.height * scale))))
    values = np.asarray(small.filter(ImageFilter.GaussianBlur(random.uniform(0, 0.7)))) / 255
    values = values ** random.uniform(0.9, 1.5) * random.uniform(0.55, 1) * random.uniform((0.95, 0.9, 0.7), 1.05)
    values += random.normal(0, random.uniform(0, 0.02), values.shape)
    file = io.BytesIO()
    Image.fromarray((255 * values.clip(0, 1)).astype(np.uint8)).save(file, "JPEG", quality=int(random.integers(30, 80)))
    return Image.open(file).resize(picture.size, Image.Resampling.BILINEAR)


@dataclass(frozen=True)
class View:
    flip: bool = False
    crop: tuple[float, ...] = (0.0, 0.0, 1.0, 1.0)
    """Corners, as shares of the picture."""
    colour: tuple[float, ...] = (1.0, 1.0, 1.0)
    """Factors of brightness, contrast and saturation."""
    damage: int = 0
    """The seed of `degraded`, or 0 for none."""
    given: bool = False
    """The model is handed the label's boxes."""
    idle: bool = True
    """Whether its label keeps the pairs with no active predicate."""

    @classmethod
    def numbered(cls, video: str, number: int, config: AugmentConfig) -> "View":
        """A video's view `number`: the same in every run, so that runs can share a cache. 0 changes nothing."""
        if config.given:
            given, plain = number % 3 == 2, config.model_copy(update={"given": False})
            return replace(cls.numbered(video, number - given, plain), given=given, idle=given)
        if number == 0:
            return cls()
        random = np.random.default_rng([zlib.crc32(video.encode()), number])
        size = np.minimum(1, random.uniform(config.crop, 1 + (1 - config.crop) / 2, 2))
        low = random.uniform(0, 1 - size)
        colour = 1 + config.colour * random.uniform(-1, 1, 3)
        crop, damage = (*low.tolist(), *(low + size).tolist()), int(random.integers(1, 2**31)) * config.degrade
        return cls(config.flip and number % 2 == 1, crop, tuple(colour.tolist()), damage)

    def _window(self, size: tuple[int, int]) -> tuple[int, int, int, int]:
        left, top, right, bottom = (round(share * side) for share, side in zip(self.crop, size * 2, strict=True))
        return left, top, max(right, left + 1), max(bottom, top + 1)

    def picture(self, picture: Image.Image) -> Image.Image:
        picture = picture.crop(self._window(picture.size))
        enhancers = ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color
        for enhancer, factor in zip(enhancers, self.colour, strict=True):
            if factor != 1:
                picture = enhancer(picture).enhance(factor)
        if self.damage:
            picture = degraded(picture, np.random.default_rng(self.damage))
        return picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if self.flip else picture

    def label(self, label: SceneGraph) -> SceneGraph:
        """The label of the changed picture. A line with no size has no picture to change."""
        label = label if self.idle else label.select(label.in_use())
        if label.size is None:
            return label
        left, top, right, bottom = self._window(label.size)
        size = right - left, bottom - top

        def move(boxes: Floats) -> Floats:
            moved = clip(boxes - (left, top, left, top), size)
            return moved[..., [2, 1, 0, 3]] * (-1, 1, -1, 1) + (size[0], 0, size[0], 0) if self.flip else moved

        moved = replace(label.map_boxes(move), size=size)
        least = np.minimum(VISIBLE * area(clip(label.pair_boxes, label.size)), LARGE * size[0] * size[1])
        return moved.select(np.flatnonzero((area(moved.pair_boxes) > least).all(1)))
