"""Pixels of any depth, with or without transparency, to 8-bit RGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

DEPTHS = 8, 10, 12, 14, 16, 24, 32
"""Cameras keep fewer bits than their files have room for, and rarely say so."""


def to_rgb(picture: Image.Image) -> Image.Image:
    """What is transparent turns white. A picture that needs nothing is returned itself."""
    if picture.mode in ("I", "F") or picture.mode.startswith("I;16"):  # convert() would clip these to white
        picture = from_array(np.asarray(picture))
    if not picture.has_transparency_data:
        return picture if picture.mode == "RGB" else picture.convert("RGB")
    picture = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    white = Image.new("RGB", picture.size, "white")
    white.paste(picture, mask=picture)
    return white


def from_array(pixels: NDArray[Any]) -> Image.Image:
    """Grey [H, W], or [H, W, C] with alpha last, to a picture of 8 bits a channel."""
    if pixels.dtype != np.uint8:
        has_alpha = pixels.ndim == 3 and pixels.shape[2] == 4
        pixels = np.dstack([_to_bytes(pixels[..., :3]), _to_bytes(pixels[..., 3])]) if has_alpha else _to_bytes(pixels)
    return Image.fromarray(pixels)


def _to_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    """White is the top of the least depth that holds the values. For small floats it is 1."""
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, posinf=0).clip(0, 2**31)
        values = (values.clip(0, 1) * 255 if values.max() < 4 else values).round().astype(np.uint32)
    depth = next(depth for depth in DEPTHS if int(values.max()) < 2**depth)
    return (values.clip(0) >> (depth - 8)).astype(np.uint8)
