"""What a path holds: a video, a picture, a folder of frames or a folder of videos."""

import math
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PIL import Image

from rtaformer.core.errors import InputError, PartlyRead, isolated, listed
from rtaformer.io.files import printable
from rtaformer.io.frame import MAX_SIDE, Frame, shrunk
from rtaformer.io.outputs.claims import LITTER, numbered
from rtaformer.io.outputs.ledger import entries
from rtaformer.io.pictures import is_animated, read_animation, read_picture
from rtaformer.io.progress import console
from rtaformer.io.video_reader import read_video, video_seconds

MIN_FPS, MAX_FPS = 1e-8, 1e12


def _suffixes(text: str) -> set[str]:
    return {f".{word}" for word in text.split()}


PICTURE_SUFFIXES = _suffixes(
    "apng avif bmp heic heif hif j2k jfif jif jp2 jpe jpeg jpg mpo pbm pgm pjpeg png pnm ppm qoi tga tif tiff webp"
)
VIDEO_SUFFIXES = _suffixes(
    "264 265 3g2 3gp asf avi dav divx dv f4v flv gif h264 h265 hevc ivf m2t m2ts m2v m4v mjpeg mjpg mkv mod mov mp4 "
    "mpeg mpg mts mxf nut obu ogv qt rm rmvb ts vob webm wmv y4m"
)


@dataclass(frozen=True)
class Input:
    """One sequence of frames."""

    path: Path
    pictures: Sequence[Path] = ()
    """A folder's frames, in order."""

    @property
    def name(self) -> str:
        """What its outputs are called."""
        return printable(self.path.resolve().name if self.pictures else self.path.stem) or "frames"

    def frames(self, fps: float | None = None, needs_clock: bool = True) -> Generator[Frame, None, None]:
        """`fps` gives a clock to frames that have none. A video needs one, unless its frames are only counted."""
        with closing(self._read(needs_clock and not fps)) as frames:
            for frame in frames:
                yield replace(frame, time=round(frame.index / fps, 6)) if fps and frame.time is None else frame

    def check(self, fps: float | None = None) -> None:
        """Raise unless some frame can be had."""
        with closing(self.frames(fps)) as frames:
            next(frame for frame in frames if frame.readable())

    def expected_samples(self, interval: float, fps: float | None) -> int | None:
        """For progress bars, and no more."""
        if self.pictures:
            return math.ceil(len(self.pictures) / max(1, interval * (fps or 0)))
        seconds = video_seconds(self.path) if self.path.is_file() and _animated(self.path) is None else None
        return math.ceil(seconds / interval) if seconds else None

    def _read(self, needs_clock: bool) -> Generator[Frame, None, None]:
        if self.pictures:
            yield from _folder_frames(self.path, self.pictures)
        elif not self.path.is_file():
            raise InputError(f"{self.path}: {'not a regular file' if self.path.exists() else 'no such file'}")
        elif (animated := _animated(self.path)) is None:
            yield from read_video(self.path, needs_clock)
        elif animated:
            yield from read_animation(self.path)
        else:
            yield Frame(0, None, partial(shrunk, read_picture(self.path)))


def check_fps(fps: float | None) -> None:
    if fps is not None and not MIN_FPS <= fps <= MAX_FPS:
        raise InputError(f"frames a second must be above 0, from {MIN_FPS:g} to {MAX_FPS:g}, not {fps}")


def is_picture(path: Path) -> bool:
    """Whether it is one still picture, be it a damaged one."""
    return path.is_file() and _animated(path) is False


def find_inputs(path: Path) -> list[Input]:
    """A file, or all that a folder holds: each video, and its pictures as one. What is left out is named."""
    if not path.is_dir():
        return [Input(path)]
    pictures, videos, others = _list_folder(path)
    if len(pictures) <= len(videos):  # These are thumbnails, not frames.
        pictures, others = [], [*pictures, *others]
    names = listed([printable(other.name) for other in others])
    if not pictures and not videos:
        raise InputError(f"{path}: the folder holds no pictures or videos" + f", only {names}" * bool(others))
    if others:
        console.print(printable(f"{path}: skipped {names}"))
    return [Input(path, pictures)] * bool(pictures) + [Input(video) for video in videos]


def find_all(paths: Sequence[Path], on_fault: Callable[[Exception], None]) -> list[Input]:
    inputs = []
    for path in paths:
        with isolated(path, on_fault):
            inputs += find_inputs(path)
    return inputs


def named(inputs: Sequence[Input]) -> list[tuple[str, Input]]:
    """Each with a name of its own."""
    names: dict[str, str] = {}
    for one in inputs:
        name = next(numbered(one.name, used=names))
        names[name.casefold()] = name
    return list(zip(names.values(), inputs, strict=True))


def read_frames(path: Path, folder_fps: float | None = None) -> Generator[Frame, None, None]:
    """The frames that a label's `source` counts: a file's, or a folder's pictures."""
    pictures = _list_folder(path)[0] if path.is_dir() else []
    if path.is_dir() and not pictures:
        raise InputError(f"{path}: the folder holds no pictures")
    yield from Input(path, pictures).frames(folder_fps, needs_clock=False)


def _animated(path: Path) -> bool | None:
    """None for what is no picture, and so is FFmpeg's to read."""
    suffix = path.suffix.lower()
    animated = None if suffix in (".mjpeg", ".mjpg") else is_animated(path)  # These begin as a JPEG does.
    return False if animated is None and suffix in PICTURE_SUFFIXES else animated


def _list_folder(folder: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """Its pictures, its videos and the rest, each sorted by the numbers in their names."""

    def numerically(path: Path) -> list[int | str]:
        return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", path.name.casefold()))]

    pictures, videos, others = list[Path](), list[Path](), list[Path]()
    for path in sorted(sorted(folder.iterdir()), key=numerically):
        suffix = path.suffix.lower()
        if path.name in LITTER or path.name.startswith(("._", ".rtaformer-")):
            continue
        known = suffix in PICTURE_SUFFIXES or suffix in VIDEO_SUFFIXES or (not suffix and path.is_file())
        # A render or a sheet of ours, from an earlier run into this folder, is no footage.
        if not known or path.name.startswith(".") or path.is_dir() or entries(path):
            others.append(path)
        elif (animated := _animated(path)) is False:
            pictures.append(path)
        else:
            (videos if animated or suffix else others).append(path)
    return pictures, videos, others


def _folder_frames(folder: Path, paths: Sequence[Path]) -> Iterator[Frame]:
    """A damaged picture keeps its number, and is named once the others have been read."""
    faults: dict[Path, str] = {}
    for index, path in enumerate(paths):
        picture = _LazyPicture(path, faults)
        if not path.is_file() or not path.stat().st_size:  # Named even if it is never sampled.
            picture.readable()
        yield Frame(index, None, picture, picture.readable)
    if faults:
        causes = listed([faults[path] for path in paths if path in faults], "; ")
        if len(faults) == len(paths):
            raise InputError(f"{folder}: no picture could be read: {causes}")
        raise PartlyRead(f"{folder}: read without {len(faults)} of its {len(paths)} pictures: {causes}")


class _LazyPicture:
    """Decoded once, when it is first wanted."""

    def __init__(self, path: Path, faults: dict[Path, str]) -> None:
        self.path, self.faults = path, faults
        self.picture: Image.Image | None = None

    def readable(self) -> bool:
        if self.picture is None and self.path not in self.faults:
            try:
                self.picture = read_picture(self.path)
            except InputError as fault:
                self.faults[self.path] = str(fault)
        return self.picture is not None

    def __call__(self, longest: int = MAX_SIDE) -> Image.Image:
        if not self.readable() or self.picture is None:
            raise InputError(self.faults[self.path])
        return shrunk(self.picture, longest)
