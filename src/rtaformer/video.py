"""Reads a video, a picture or a folder of pictures as upright RGB frames, in order, one at a time."""

import math
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from PIL import Image, ImageOps

from rtaformer.errors import InputError, PartlyRead
from rtaformer.files import printable

MAX_SIDE = 8192
PICTURE_SUFFIXES = {".avif", ".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg will play a text file as ANSI art.


@dataclass(frozen=True)
class Frame:
    index: int
    """Counts displayed frames from 0."""
    time: float | None
    """Seconds from the first frame. Pictures have no clock."""
    picture: Callable[..., Image.Image]
    """Converts the frame, so that skipped frames never pay for that. Takes an optional longest side."""


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def input_name(path: Path) -> str:
    """What the outputs for this input are called."""
    return printable(path.resolve().name if path.is_dir() else path.stem) or "frames"


def read_frames(path: Path, folder_fps: float | None = None) -> Generator[Frame, None, None]:
    """`folder_fps` gives a folder of pictures a clock."""
    if path.is_dir():
        yield from _folder_frames(path, folder_fps)
    elif not path.exists():
        raise InputError(f"{path}: no such file")
    elif is_picture(path):
        yield Frame(0, None, partial(read_picture, path))
    else:
        with open_video(path) as container:
            yield from _video_frames(path, container)


def check_readable(path: Path) -> None:
    """Raise unless the first frame can be had."""
    with closing(read_frames(path)) as frames:
        next(frames).picture()


def read_picture(path: Path, longest: int = MAX_SIDE) -> Image.Image:
    try:
        with Image.open(path) as stored:
            _check_size(path, *stored.size)
            picture = ImageOps.exif_transpose(stored)
            if picture.mode.startswith("I;16"):  # convert() would clip these to white
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            return picture.convert("RGB").resize(fit(picture.size, longest), Image.Resampling.BILINEAR)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: not a readable picture ({getattr(error, 'strerror', None) or error})") from None


def open_video(path: Path) -> InputContainer:
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty")
    try:
        # An absolute path is never taken for a protocol, and a playlist may name only local files.
        return av.open(str(path.absolute()), metadata_errors="ignore", options={"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a readable video, or an incomplete one ({error.strerror})") from None


def video_stream(path: Path, container: InputContainer) -> av.VideoStream:
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams or container.format.name in _TEXT_FORMATS:
        raise InputError(f"{path}: holds no video")
    if streams[0].codec_context is None:
        raise InputError(f"{path}: its video is in a format that FFmpeg cannot decode")
    _check_size(path, streams[0].width, streams[0].height)
    streams[0].codec_context.options = {"max_pixels": str(MAX_SIDE**2)}
    return streams[0]


def expected_samples(path: Path, interval: float, folder_fps: float | None) -> int | None:
    """For progress bars, and no more: a video's header may be wrong, or silent."""
    if path.is_dir():
        return math.ceil(sum(1 for _ in _folder_frames(path, None)) / max(1, interval * (folder_fps or 0)))
    if not path.is_file() or is_picture(path):
        return None
    with open_video(path) as container:
        return math.ceil(container.duration / av.time_base / interval) if container.duration else None


def fit(size: tuple[int, int], longest: int) -> tuple[int, int]:
    scale = min(1, longest / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _check_size(path: Path, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise InputError(f"{path}: frames of {width} × {height} are past the limit of {MAX_SIDE} pixels a side")


def _folder_frames(folder: Path, fps: float | None) -> Iterator[Frame]:
    def numerically(path: Path) -> list[int | str]:
        return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", path.name.casefold()))]

    paths = sorted(path for path in folder.iterdir() if is_picture(path) and not path.name.startswith("."))
    if not paths:
        raise InputError(f"{folder}: the folder holds no pictures (name videos one by one)")
    for index, path in enumerate(sorted(paths, key=numerically)):
        yield Frame(index, round(index / fps, 6) if fps else None, partial(read_picture, path))


def _video_frames(path: Path, container: InputContainer) -> Iterator[Frame]:
    stream = video_stream(path, container)
    step = 1 / float(stream.guessed_rate or 25)
    faults: list[str] = []
    index, time, start, size = -1, -step, None, None
    for index, frame in enumerate(decode(container, stream, faults)):
        if size is None:  # Later frames are fitted to the first, so that boxes keep one scale.
            size = round(frame.width * (stream.sample_aspect_ratio or 1)), frame.height
            _check_size(path, *size)
        if frame.pts is None:
            time += step
        else:
            if start is None or frame.time - start < time - 1:  # The clock starts, or starts again after a join.
                start = frame.time - (time + step)
            # AVI stamps reordered frames in decoding order; time must still go forward.
            time = frame.time - start if frame.time - start > time else time + step / 1000
        yield Frame(index, round(time, 6), partial(upright, frame, size))
    if index < 0:
        raise InputError(f"{path}: no frame could be decoded" + (f" ({faults[0]})" if faults else ""))
    if faults:
        raise PartlyRead(f"{path}: damaged or cut short ({faults[0]}); read up to {time:.1f} s")


def decode(container: InputContainer, stream: av.VideoStream, faults: list[str]) -> Iterator[av.VideoFrame]:
    """Every frame that can be decoded. The first sign of damage is added to `faults`."""

    def note(fault: str) -> None:
        faults[:] = faults or [fault]

    reached = 0.0
    try:
        for packet in container.demux():
            if packet.pts is not None and packet.time_base:
                reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index != stream.index:
                continue
            try:
                frames = stream.decode(packet)
            except av.FFmpegError as error:
                note(str(error.strerror))
                continue
            if any(frame.is_corrupt for frame in frames):
                note("a frame is corrupt")
            yield from frames
    except av.FFmpegError as error:
        note(str(error.strerror))
    # Some containers end without complaint when cut; only their header shows that there was more.
    claimed = (container.duration or 0) / av.time_base
    if 0 < reached < claimed - max(0.5, 2 / float(stream.guessed_rate or 25)):
        note(f"its header promises {claimed:.1f} s")


def upright(frame: av.VideoFrame, size: tuple[int, int], longest: int = MAX_SIDE) -> Image.Image:
    """The frame as a player shows it: at `size`, then turned and mirrored as its display matrix says."""
    size = fit(size, longest)
    pixels = frame.to_ndarray(width=size[0], height=size[1], format="rgb24")
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return Image.fromarray(pixels)
