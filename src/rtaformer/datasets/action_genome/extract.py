"""Extracts labelled frames under the numbers that the official tool gives them.

That tool is `ffmpeg -i VIDEO %06d.png`, which writes at a constant rate: it repeats frames to fill a gap in
the timestamps, and drops frames that come too fast. So a frame's number is not its place in the video.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from rtaformer.core.errors import InputError, isolated
from rtaformer.io.outputs.scratch import atomic
from rtaformer.io.video_reader import decode, frame_rate, open_video, upright, video_stream


def frame_name(number: int) -> str:
    return f"{number:06d}.png"


def extraction_rate(video: Path) -> float | None:
    """How many numbers a second of this video takes up, if it can be opened."""
    with suppress(InputError, OSError), open_video(video) as container:
        return frame_rate(video_stream(video, container))
    return None


def extract(video: Path, numbers: Collection[int], folder: Path) -> str | None:
    """Write these frames of a video into a folder. Returns what went wrong, if any is still missing."""
    wanted, faults, errors, count = set(numbers), list[str](), list[Exception](), 0
    with isolated(video, errors.append), open_video(video) as container:
        for count, frame in enumerate(constant_rate(container, video_stream(video, container), faults), 1):
            if count in wanted:
                with atomic(folder / frame_name(count)) as draft:
                    upright(frame, (frame.width, frame.height), VideoReformatter()).save(draft, "PNG", compress_level=3)
                wanted.remove(count)
                if not wanted:
                    return None
    if errors:
        return str(errors[0])
    return f"{video}: ends at frame {count}, before frame {min(wanted)}" + "".join(f" ({fault})" for fault in faults)


def constant_rate(container: InputContainer, stream: av.VideoStream, faults: list[str]) -> Iterator[av.VideoFrame]:
    """The frames that ffmpeg would write, by the rule of its `-fps_mode cfr`. Times here count output frames."""
    rate = frame_rate(stream)
    start = (container.start_time or 0) / av.time_base
    written, last, lately = 0, None, [0, 0, 0]
    for frame in decode(container, stream, faults):
        late = 0.0 if frame.pts is None else (frame.time - start) * rate - written
        late += 2**-17 if late >= 0 else -(2**-17)  # keeps exact halves from rounding either way
        # ffmpeg, up to version 5 at least, knows an MP4 frame's own length only if frames are not reordered.
        length = 0 if stream.codec_context.has_b_frames else (frame.duration or 0) * (frame.time_base or 0)
        ahead = late + max(1, round(length * rate))
        copies = 0 if ahead < -1.1 else round(ahead) if ahead > 1.1 else 1
        of_last = round(late - 0.6) if late > 1.1 else 0
        for copy in range(copies):
            yield last if copy < of_last and last else frame
        written, last, lately = written + copies, frame, [of_last, *lately[:2]]
    if last:
        yield from [last] * sorted(lately)[1]
