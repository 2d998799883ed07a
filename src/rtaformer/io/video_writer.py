"""Writes H.264 MP4 files that any browser plays."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from PIL import Image, ImageOps

CLOCK = Fraction(1, 90_000)
LONGEST_FRAME = 6 * 3600
"""Seconds. An MP4 cannot hold a frame for much longer, so a longer gap plays as one second."""
WAITING = 16
"""The most frames that wait for the encoder, which has a thread of its own."""


def to_planes(frame: av.VideoFrame, size: tuple[int, int], reformatter: VideoReformatter) -> av.VideoFrame:
    """As the encoder takes it, which needs even sides."""
    width, height = (side + side % 2 for side in size)
    return reformatter.reformat(
        frame, width, height, "yuv420p", dst_colorspace=Colorspace.ITU601, dst_color_range=ColorRange.MPEG, threads=1
    )


class VideoWriter:
    """Is called with a time in seconds and an RGB picture, or its planes. Each is fitted into the size of the first."""

    def __init__(self, file: OutputContainer, encoder: ThreadPoolExecutor, quality: int, preset: str) -> None:
        # One thread, so that the same frames give the same bytes on any number of cores.
        stream = file.add_stream("libx264", options={"crf": str(quality), "preset": preset, "threads": "1"})
        stream.time_base = stream.codec_context.time_base = CLOCK
        stream.codec_context.max_b_frames = 0
        stream.codec_context.colorspace = 6  # BT.601, as converted above; players guess by size otherwise.
        self._file, self._stream, self._reformatter = file, stream, VideoReformatter()
        self._encoder, self._waiting = encoder, deque[Future[None]]()
        self._time, self._last, self._gap = 0.0, -1, round(0.1 / CLOCK)
        self.jumps = [(0.0, 0.0)]
        """Where the clock was set after a long gap: the time as given, and the time in the file."""

    def __call__(self, time: float, picture: Image.Image | av.VideoFrame) -> None:
        if self._last < 0:
            self._size = picture.width + picture.width % 2, picture.height + picture.height % 2
            self._stream.width, self._stream.height = self._size
        if isinstance(picture, Image.Image):
            if abs(picture.width * self._size[1] / (picture.height * self._size[0]) - 1) > 0.02:
                picture = ImageOps.pad(picture, self._size)
            picture = av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")
        frame = to_planes(picture, self._size, self._reformatter)
        frame.pict_type = av.video.frame.PictureType.NONE  # Or the encoder would copy the source's choice.
        if time - self._time > LONGEST_FRAME:
            self.jumps.append((time, float(self._last * CLOCK) + 1))
        given, in_file = self.jumps[-1]
        frame.time_base, frame.pts = CLOCK, max(self._last + 1, round((time - given + in_file) / CLOCK))
        self._time, self._last, self._gap = time, frame.pts, self._gap if self._last < 0 else frame.pts - self._last
        self._waiting.append(self._encoder.submit(self._encode, frame, self._gap))
        if len(self._waiting) > WAITING:
            self._waiting.popleft().result()

    def finish(self) -> None:
        for encoded in self._waiting:
            encoded.result()
        self._encode(None, self._gap)

    def _encode(self, frame: av.VideoFrame | None, gap: int) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = gap  # Only the last one's counts; without it, players drop that frame.
            self._file.mux(packet)


@contextmanager
def video_writer(path: Path, quality: int = 20, preset: str = "veryfast") -> Iterator[VideoWriter]:
    """A new file. Lower `quality` is finer."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(exist_ok=False)
    with (
        av.open(str(path.absolute()), "w", "mp4", options={"movflags": "faststart"}) as file,
        ThreadPoolExecutor(1) as encoder,
    ):
        writer = VideoWriter(file, encoder, quality, preset)
        yield writer
        writer.finish()
