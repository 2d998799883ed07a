"""Writes H.264 MP4 files that any browser plays."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from PIL import Image

from rtaformer.files import atomic

CLOCK = Fraction(1, 90_000)
Write = Callable[[float, Image.Image], None]


@contextmanager
def video_writer(path: Path, quality: int = 20, preset: str = "veryfast") -> Iterator[Write]:
    """Yield a function that takes a time in seconds and an RGB picture. Lower `quality` is finer.

    Every picture is fitted to the size of the first.
    """
    with atomic(path) as draft, av.open(str(draft.absolute()), "w", "mp4", options={"movflags": "faststart"}) as file:
        # One thread, so that the same frames give the same bytes on any number of cores.
        stream = file.add_stream("libx264", options={"crf": str(quality), "preset": preset, "threads": "1"})
        stream.time_base = stream.codec_context.time_base = CLOCK
        stream.codec_context.max_b_frames = 0
        stream.codec_context.colorspace = 6  # BT.601, as converted below; players guess by size otherwise.
        last, gap = -1, round(0.1 / CLOCK)

        def mux(packets: Iterable["av.Packet[av.VideoStream]"]) -> None:
            for packet in packets:
                packet.duration = gap  # Only the last one's counts; without it, players drop that frame.
                file.mux(packet)

        def write(time: float, picture: Image.Image) -> None:
            nonlocal last, gap
            if last < 0:  # yuv420p needs even sides.
                stream.width, stream.height = (side + side % 2 for side in picture.size)
            frame = av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24").reformat(
                stream.width,
                stream.height,
                "yuv420p",
                dst_colorspace=Colorspace.ITU601,
                dst_color_range=ColorRange.MPEG,
            )
            frame.time_base, frame.pts = CLOCK, max(last + 1, round(time / CLOCK))
            last, gap = frame.pts, gap if last < 0 else frame.pts - last
            mux(stream.encode(frame))

        yield write
        mux(stream.encode())
