"""Writes H.264 MP4 files that any browser plays."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace
from PIL import Image, ImageOps

CLOCK = Fraction(1, 90_000)
LONGEST_FRAME = 6 * 3600
"""Seconds. An MP4 cannot hold a frame for much longer, so a longer gap plays as one second."""


class VideoWriter:
    """Is called with a time in seconds and an RGB picture. Every picture is fitted into the size of the first."""

    def __init__(self, file: OutputContainer, quality: int, preset: str) -> None:
        # One thread, so that the same frames give the same bytes on any number of cores.
        stream = file.add_stream("libx264", options={"crf": str(quality), "preset": preset, "threads": "1"})
        stream.time_base = stream.codec_context.time_base = CLOCK
        stream.codec_context.max_b_frames = 0
        stream.codec_context.colorspace = 6  # BT.601, as converted below; players guess by size otherwise.
        self._file, self._stream = file, stream
        self._time, self._last, self._gap = 0.0, -1, round(0.1 / CLOCK)
        self.jumps = [(0.0, 0.0)]
        """Where the clock was set after a long gap: the time as given, and the time in the file."""

    def __call__(self, time: float, picture: Image.Image) -> None:
        stream = self._stream
        if self._last < 0:  # yuv420p needs even sides.
            stream.width, stream.height = (side + side % 2 for side in picture.size)
        if abs(picture.width * stream.height / (picture.height * stream.width) - 1) > 0.02:
            picture = ImageOps.pad(picture, (stream.width, stream.height))
        frame = av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24").reformat(
            stream.width, stream.height, "yuv420p", dst_colorspace=Colorspace.ITU601, dst_color_range=ColorRange.MPEG
        )
        if time - self._time > LONGEST_FRAME:
            self.jumps.append((time, float(self._last * CLOCK) + 1))
        given, in_file = self.jumps[-1]
        frame.time_base, frame.pts = CLOCK, max(self._last + 1, round((time - given + in_file) / CLOCK))
        self._time, self._last, self._gap = time, frame.pts, self._gap if self._last < 0 else frame.pts - self._last
        self.encode(frame)

    def encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._gap  # Only the last one's counts; without it, players drop that frame.
            self._file.mux(packet)


@contextmanager
def video_writer(path: Path, quality: int = 20, preset: str = "veryfast") -> Iterator[VideoWriter]:
    """A new file. Lower `quality` is finer."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(exist_ok=False)
    with av.open(str(path.absolute()), "w", "mp4", options={"movflags": "faststart"}) as file:
        writer = VideoWriter(file, quality, preset)
        yield writer
        writer.encode(None)
