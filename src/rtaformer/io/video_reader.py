"""Videos, through FFmpeg: their frames in order, one at a time."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.sidedata.sidedata import SideDataContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from rtaformer.core.errors import InputError, PartlyRead, located
from rtaformer.io.frame import MAX_SIDE, Frame, check_side, fit
from rtaformer.io.pixels import from_array, to_rgb
from rtaformer.io.video_writer import to_planes

_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg will play a text file as ANSI art.


def open_video(path: Path) -> InputContainer:
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty")
    try:
        # Opening decodes a few frames, so a first look without decoders sees to the limit.
        with _open(path, codec_whitelist="none") as container:
            video_stream(path, container)
        return _open(path)
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a readable video, or an incomplete one ({error.strerror})") from None


def _open(path: Path, **options: str) -> InputContainer:
    """An absolute path is never taken for a protocol or a pattern, and a playlist may name only local files."""
    options |= {"protocol_whitelist": "file", "pattern_type": "none"}
    # Given as `options`, they would go to each stream too, and PyAV crashes on one that turns up late.
    return av.open(str(path.absolute()), metadata_errors="ignore", container_options=options)


def video_stream(path: Path | str, container: InputContainer) -> av.VideoStream:
    """The one that a player shows: the default or, among equals, the largest."""
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams or container.format.name in _TEXT_FORMATS:
        raise InputError(f"{path}: holds no video")
    if not (streams := [stream for stream in streams if stream.codec_context]):
        raise InputError(f"{path}: its video is in a format that FFmpeg cannot decode")
    stream = max(streams, key=lambda one: (bool(one.disposition & Disposition.default), one.width * one.height))
    with located(path):
        check_side(stream.width, stream.height)
    stream.codec_context.options = {"max_pixels": str(MAX_SIDE**2)}
    return stream


def frame_rate(stream: av.VideoStream) -> float:
    return float(stream.guessed_rate or 25)


def video_seconds(path: Path) -> float | None:
    """As its header says, which may be wrong."""
    with open_video(path) as container:
        return container.duration / av.time_base if container.duration else None


def read_video(path: Path, needs_clock: bool = False) -> Iterator[Frame]:
    with open_video(path) as container:
        yield from container_frames(container, path, needs_clock)


def container_frames(container: InputContainer, path: Path | str, needs_clock: bool = False) -> Iterator[Frame]:
    """The frames of a bare stream that stores no rate have no time or, with `needs_clock`, are refused."""
    stream, faults = video_stream(path, container), list[str]()
    decoded, clock = decode(container, stream, faults), _Clock(stream) if _has_clock(container, stream) else None
    first = list(islice(decoded, 2))
    if not first:
        raise InputError(f"{path}: no frame could be decoded" + (f" ({faults[0]})" if faults else ""))
    if needs_clock and not clock and len(first) > 1:
        raise InputError(
            f"{path}: a bare {stream.codec_context.name} stream that stores no frame rate or timing; "
            "give its frames a second with --folder-fps (folder_fps in the library)"
        )
    # Later frames are fitted to the first, so that boxes keep one scale.
    size = round(first[0].width * (stream.sample_aspect_ratio or 1)), first[0].height
    with located(path):
        check_side(*size)
    to_picture, to_encoder = VideoReformatter(), VideoReformatter()  # Setting one up takes longer than a frame.
    for index, frame in enumerate(chain(first, decoded)):
        picture, encodable = partial(upright, frame, size, to_picture), partial(_encodable, frame, size, to_encoder)
        yield Frame(index, clock.tell(frame) if clock else None, picture, encodable=encodable)
    if faults:
        reached = f"{clock.time:.1f} s" if clock else f"frame {index}"
        raise PartlyRead(f"{path}: damaged or cut short ({faults[0]}); read up to {reached}")


def read_deep_picture(path: Path) -> NDArray[Any]:
    """[H, W, 4] a picture file's 16-bit channels."""
    with _open(path) as container:
        return next(container.decode(video=0)).to_ndarray(format="rgba64le")


def _has_clock(container: InputContainer, stream: av.VideoStream) -> bool:
    """Without one, FFmpeg makes up times at 25 frames a second."""
    name, flags = container.format.name, Flags(container.format.flags)
    bare = Flags.no_timestamps in flags or name.endswith("_pipe") or name in ("image2", "mpjpeg")
    return not bare or bool(stream.codec_context.framerate)


class _Clock:
    """Seconds from the first frame, which always go forward."""

    def __init__(self, stream: av.VideoStream) -> None:
        self.step = 1 / frame_rate(stream)
        self.time = -self.step
        self.start: float | None = None

    def tell(self, frame: av.VideoFrame) -> float:
        if frame.pts is None:
            self.time += self.step
            return round(self.time, 6)
        if self.start is None or frame.time - self.start < self.time - 1:  # It starts, or starts again after a join.
            self.start = frame.time - (self.time + self.step)
        # AVI stamps reordered frames in decoding order.
        self.time = frame.time - self.start if frame.time - self.start > self.time else self.time + self.step / 1000
        return round(self.time, 6)


def decode(container: InputContainer, stream: av.VideoStream, faults: list[str]) -> Iterator[av.VideoFrame]:
    """Every frame that can be decoded. The first sign of damage is added to `faults`."""

    def note(fault: str) -> None:
        faults[:] = faults or [fault]

    # A clock that wraps is made to start below zero. From a late start, some headers count the wait and some do not.
    reached, start = 0.0, min(0, container.start_time or 0) / av.time_base
    try:
        for packet in container.demux():
            if packet.pts is not None and packet.time_base:
                reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base) - start)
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
    if 0 < reached < claimed - max(0.5, 2 / frame_rate(stream)):
        note(f"its header promises {claimed:.1f} s")


def _display_matrix(frame: av.VideoFrame) -> Any:
    """`frame.side_data` would tie the frame into a cycle, and keep its pixels until the collector comes."""
    return SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]


def _encodable(
    frame: av.VideoFrame, size: tuple[int, int], reformatter: VideoReformatter, longest: int
) -> av.VideoFrame | Image.Image:
    if frame.format.name in ("yuv420p", "yuvj420p") and _display_matrix(frame) is None:
        return to_planes(frame, fit(size, longest), reformatter)
    return upright(frame, size, reformatter, longest)


def upright(
    frame: av.VideoFrame, size: tuple[int, int], reformatter: VideoReformatter, longest: int = MAX_SIDE
) -> Image.Image:
    """The frame as a player shows it: at `size`, then turned and mirrored as its display matrix says."""
    (width, height), parts = fit(size, longest), frame.format.components
    deep = parts[0].bits == 16 and not frame.format.name.startswith(("yuv", "p0", "p2", "p4"))
    layout = "rgba64le" if deep else "rgba" if len(parts) in (2, 4) else "rgb24"
    pixels = reformatter.reformat(frame, width, height, layout, threads=1).to_ndarray()
    if layout == "rgba" and not pixels[..., 3].any():  # Screen recorders leave the channel unused.
        pixels = pixels[..., :3]
    if (matrix := _display_matrix(frame)) is not None:
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return to_rgb(from_array(pixels))
