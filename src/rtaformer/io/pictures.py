"""Still and animated pictures, through Pillow. A file's content decides what it is."""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pi_heif
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from rtaformer.core.errors import InputError, PartlyRead, located
from rtaformer.io.frame import FULL_SIZE, MAX_SIDE, Frame, check_side, fit, shrunk
from rtaformer.io.pixels import from_array, to_rgb
from rtaformer.io.video_reader import read_deep_picture

MAX_PIXELS = 250_000_000
REDUCED_SIDE = 4096
"""A picture past `MAX_SIDE` is reduced to at most this as it is read."""

FORMATS = "JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "PPM", "JPEG2000", "QOI", "TIFF"
"""Not all that Pillow has: EPS would run the file in Ghostscript."""
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def is_animated(path: Path) -> bool | None:
    """None if it does not open as a picture. The further images in a phone's JPEG or HEIC are depth and the like."""
    with suppress(InputError), _open(path) as stored:
        if stored.format in ("MPO", "HEIF") or not getattr(stored, "is_animated", False):
            return False
        return stored.format != "TIFF" or len(list(islice(_pages(stored), 2))) == 2
    return None


def read_picture(path: Path) -> Image.Image:
    with _open(path) as stored:
        size = stored.size
        if stored.format == "HEIF" and _heif_is_cut(path):
            raise InputError("not a readable picture (the file is truncated)")
        if _has_deep_colour(stored):  # Pillow would keep only the high bytes.
            return _upright(from_array(read_deep_picture(path)), _orientation(stored))
        drafted = max(size) > MAX_SIDE and stored.draft(None, fit(size, REDUCED_SIDE // 2))
        picture = _load(stored, path)
        return _upright(picture, _orientation(picture), size if drafted else None)


def read_animation(path: Path) -> Iterator[Frame]:
    """An animation's frames at their times, or a TIFF's pages, which have none."""
    time, read = 0.0, 0
    try:
        with _open(path) as stored:
            for index, _ in enumerate(_pages(stored)):
                check_side(*stored.size)
                stored.load()
                picture = _upright(stored, _orientation(stored))
                yield Frame(index, None if stored.format == "TIFF" else round(time, 6), partial(shrunk, picture))
                milliseconds = stored.info.get("duration") or 0
                time, read = time + (milliseconds if milliseconds > 10 else 100) / 1000, read + 1  # as browsers do
    except InputError as error:
        raise (PartlyRead(f"{error}; read its first {read} frames") if read else error) from None


def as_picture(frame: Any) -> Image.Image:
    """A copy of a caller's array or Pillow image, as it would be read from a file."""
    if isinstance(frame, Image.Image):
        _check_size(frame.size)
        frame.load()
        return _upright(frame, _orientation(frame))
    pixels = np.asarray(frame)
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    whole = pixels.dtype.kind == "u" and pixels.itemsize <= 2
    if not (whole and pixels.size and pixels.ndim > 1 and pixels.shape[2:] in ((), (3,), (4,))):
        raise InputError(
            "a frame is RGB bytes of shape (height, width, 3), or grey, RGBA or 16-bit pixels, "
            f"not {pixels.dtype} {pixels.shape}"
        )
    _check_size((pixels.shape[1], pixels.shape[0]))
    return _upright(from_array(pixels), None, ours=True)


@cache
def _set_up_pillow() -> None:
    pi_heif.register_heif_opener()
    if Image.MAX_IMAGE_PIXELS is not None:  # Its own limit is below a phone's photo, and cannot be set for one call.
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


@contextmanager
def _open(path: Path) -> Iterator[Image.Image]:
    _set_up_pillow()
    formats = (*FORMATS, "TGA") if path.suffix.lower() == ".tga" else FORMATS  # TGA has no signature.
    with located(path):
        if path.exists() and not path.is_file():  # Opening a pipe would wait for ever.
            raise InputError("not a regular file")
        try:
            with Image.open(path, formats=formats) as stored:
                _check_size(stored.size)
                yield stored
        except InputError:
            raise
        except Image.DecompressionBombError:
            raise InputError(f"past the limit of {MAX_PIXELS // 10**6} megapixels") from None
        except UnidentifiedImageError:
            cause = "its content is of no known format" if path.stat().st_size else "the file is empty"
            raise InputError(f"not a readable picture ({cause})") from None
        except Exception as error:  # Decoders raise every kind of error on damaged data.
            cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
            raise InputError(f"not a readable picture ({cause})") from None


def _check_size(size: tuple[int, int]) -> None:
    if math.prod(size) > MAX_PIXELS:
        raise InputError(f"{size[0]} × {size[1]} pixels are past the limit of {MAX_PIXELS // 10**6} megapixels")


def _pages(stored: Image.Image) -> Iterator[int]:
    """Seeks to each frame that is shown: not an APNG's stand-in still, nor a TIFF's thumbnails."""
    for page in count(int(bool(stored.info.get("default_image")))):
        try:
            stored.seek(page)
        except EOFError:
            return
        if not getattr(stored, "tag_v2", {}).get(Tag.NewSubfileType, 0) & 1:
            yield page


def _has_deep_colour(stored: Any) -> bool:
    layout = str(stored.tile[0].args) if stored.format in ("PNG", "TIFF", "PPM") else ""
    return stored.mode in ("RGB", "RGBA") and (";16" in layout or "65535" in layout)


def _heif_is_cut(path: Path) -> bool:
    """Whether its box of picture data runs past the end. libheif would paint the missing tiles green."""
    start, end = 0, path.stat().st_size
    with path.open("rb") as file:
        while start + 16 <= end:
            file.seek(start)
            size, kind, long_size = struct.unpack(">I4sQ", file.read(16))
            start += max(8, {0: end - start, 1: long_size}.get(size, size))
            if kind == b"mdat" and start > end:
                return True
    return False


def _load(stored: Image.Image, path: Path) -> Image.Image:
    """A JPEG that lacks only its end marker is whole: it looks the same whatever is put in the marker's place."""
    try:
        stored.load()
    except OSError:
        if stored.format != "JPEG":
            raise
        endings = (filler * 256 + b"\xff\xd9" for filler in (b"\x00", b"\x5a"))
        first, second = (Image.open(io.BytesIO(path.read_bytes() + ending)) for ending in endings)
        for picture in (first, second):
            picture.draft(None, stored.size)
        if first.tobytes() != second.tobytes():
            raise
        return first
    return stored


def _orientation(picture: Image.Image) -> int | None:
    """As in viewers, EXIF that makes no sense is ignored."""
    with suppress(Exception):
        return int(picture.getexif()[Tag.Orientation])
    return None


def _upright(
    stored: Image.Image, orientation: int | None, size: tuple[int, int] | None = None, ours: bool = False
) -> Image.Image:
    """With none of the file's metadata, and never `stored` itself unless that is `ours` to hand on.

    `size` is the full one, if `stored` is already reduced.
    """
    size, picture = size or stored.size, to_rgb(stored)
    if max(size) > MAX_SIDE:
        picture = picture.reduce(math.ceil(max(picture.size) / REDUCED_SIDE))
    if orientation in _TURNS:
        picture, size = picture.transpose(_TURNS[orientation]), size[::-1] if orientation >= 5 else size
    picture = picture.copy() if picture is stored and not ours else picture
    picture.info = {FULL_SIZE: f"{size[0]} {size[1]}"} if size != picture.size else {}
    if FULL_SIZE in stored.info:  # A training cache's copy of a picture that was reduced.
        picture.info[FULL_SIZE] = stored.info[FULL_SIZE]
    return picture
