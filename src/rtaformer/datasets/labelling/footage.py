"""Finds the frame that a tool's picture or video stands for."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote, unquote

from rtaformer.core.errors import InputError, listed
from rtaformer.core.graph import SceneGraph
from rtaformer.datasets.labelling.markup import Markup
from rtaformer.io.frame import full_size
from rtaformer.io.inputs import PICTURE_SUFFIXES, VIDEO_SUFFIXES, read_frames

_OURS = re.compile(r"(.+)\.(\d{6,})\.(train|val|test)(\.\w+)?")


def picture_name(label: SceneGraph, split: str) -> str:
    """It says which frame it is, as a name is all that every tool keeps."""
    video = quote(label.video, safe="").replace("~", "%7E").replace("%", "~")
    return f"{re.sub('^[.]', '~2E', video)}.{label.frame:06d}.{split}.jpg"


class Place(NamedTuple):
    video: str
    frame: int
    time: float | None
    source: Path | None
    size: tuple[int, int] | None
    split: str | None = None
    original: SceneGraph | None = None


class Footage:
    def __init__(self, folders: Sequence[Path], original: dict[str, list[SceneGraph]]) -> None:
        """`original` is the data set that was exported, by split. With one, any other footage is a fault."""
        self._folders, self._measure = folders, cache(_measure)
        self._files, self._exported = cache(self._list), dict[str, tuple[str, SceneGraph]]()
        self._by_source: dict[str, tuple[str, SceneGraph]] = {}
        for split, labels in original.items():
            for label in labels:
                self._exported[picture_name(label, split)] = split, label
                self._by_source[label.source.name if label.source else label.video] = split, label
        self._in_order = sorted(self._exported)

    def place(self, frame: Markup) -> Place:
        path = PurePosixPath(frame.name.replace("\\", "/"))
        if frame.frame is not None and not (frame.size or frame.percent) and self._exported:
            # Tracks through our pictures, of which CVAT then gives neither names nor a size.
            if frame.frame >= len(self._in_order):
                raise InputError(f"this export is for other footage: only {len(self._in_order)} frames were exported")
            path, frame = PurePosixPath(self._in_order[frame.frame]), Markup(frame.name)
        place = self._ours(path, ours) if (ours := _OURS.fullmatch(path.name)) else self._theirs(path, frame)
        if frame.size and place.size and frame.size != place.size:
            sizes = (" × ".join(map(str, size)) for size in (frame.size, place.size))
            raise InputError("this export is for other footage: its picture is {}, and this frame is {}".format(*sizes))
        if frame.percent and frame.regions and not (frame.size or place.size):
            raise InputError("its boxes are in percent, and its size is not stated; give its folder as --footage")
        return place._replace(size=place.size or frame.size)

    def _ours(self, path: PurePosixPath, name: re.Match[str]) -> Place:
        video, frame, split = unquote(name[1].replace("~", "%")), int(name[2]), name[3]
        if self._exported:
            _, label = self._exported.get(f"{name[1]}.{name[2]}.{split}.jpg") or self._stray()
            return Place(video, frame, label.time, self._source(path, label), label.size, split, label)
        source = self._find(path)
        return Place(video, frame, None, source, self._measure(source)[0] if source else None, split)

    def _source(self, path: PurePosixPath, label: SceneGraph) -> Path | None:
        return label.source if label.source and label.source.exists() else self._find(path)

    def _theirs(self, path: PurePosixPath, frame: Markup) -> Place:
        if self._exported:
            split, label = self._by_source.get(path.name) or self._stray()
            place = Place(*label.key, label.time, self._source(path, label), None, split)
        else:
            place = Place(str(path.with_suffix("")).removeprefix("images/"), 0, None, self._find(path), None)
        size, times = self._measure(place.source) if place.source else (None, [])
        if frame.frame is None:
            return place._replace(size=size)
        number = frame.frame
        if frame.rate and len(times) > 1 and times[-1] and abs(frame.rate * times[-1] / (len(times) - 1) - 1) > 0.01:
            number = bisect_right(times, (number + 0.5) / frame.rate) - 1
        if times and not 0 <= number < len(times):
            raise InputError(f"this export is for other footage: {place.source} has {len(times)} frames")
        time = times[number] if times else frame.rate and round(number / frame.rate, 6)
        video = place.video if self._exported else (place.source or path).stem
        return place._replace(video=video, frame=number, time=time, size=size)

    def _stray(self) -> tuple[str, SceneGraph]:
        videos = listed(sorted({label.video for _, label in self._exported.values()}), most=5)
        raise InputError(f"this export is for other footage: the data set has no such frame, only some of {videos}")

    def _find(self, path: PurePosixPath) -> Path | None:
        """Of the files with this name, the one whose folders are most like its own; or the one that the user gave."""
        for folder in self._folders:
            if folder.is_file():
                return folder
            if found := self._files(folder).get(path.name):
                tails = ["/".join(path.parts[start:]) for start in range(len(path.parts))]
                fitting = next(
                    filter(None, ([one for one in found if one.as_posix().endswith(f"/{tail}")] for tail in tails)),
                    found,
                )
                if len(fitting) > 1:
                    raise InputError(
                        f"it could be {listed([*map(str, fitting)], ' or ', 3)}; give the right folder as --footage"
                    )
                return fitting[0]
        return None

    def _list(self, folder: Path) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for path in sorted(path for depth in range(1, 5) for path in folder.glob("/".join(["[!.]*"] * depth))):
            if path.suffix.lower() in PICTURE_SUFFIXES | VIDEO_SUFFIXES:
                files[path.name].append(path)
        return files


def _measure(source: Path) -> tuple[tuple[int, int], list[float]]:
    """Its size, and the time of each of its frames if it has a clock."""
    size, times = None, []
    for frame in read_frames(source):
        size = size or full_size(frame.picture())
        times += [] if frame.time is None else [frame.time]
    assert size
    return size, times
