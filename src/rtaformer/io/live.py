"""Live sources: a camera, a network stream or standard input. A thread reads, so that none can hang its user."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, Full, Queue
from threading import Event, Thread

import av
from av.container import InputContainer

from rtaformer.core.errors import InputError, PartlyRead
from rtaformer.io.frame import Frame
from rtaformer.io.sampler import Sampler
from rtaformer.io.video_reader import container_frames, open_video

SILENCE = 10.0
"""Seconds without a frame, after which a source has failed to open, or has stalled."""
BACKLOG = 4
"""Sampled frames that may wait. Past that, the oldest is dropped."""
TIMED_OUT = "Immediate exit requested"
NETWORK = "crypto,http,httpproxy,https,rtmp,rtmps,rtp,rtsp,rtsps,srtp,tcp,tls,udp"
CAMERAS = {"linux": ("v4l2", "/dev/video{}"), "darwin": ("avfoundation", "{}:none"), "win32": ("dshow", "{}")}


def public_name(source: str) -> str:
    """A URL without its user, password and query, and without a path that may hold them."""
    if not (scheme := re.match(r"\w+://", source)):
        return "standard input" if source == "-" else f"camera {source}" if source.isdigit() else source
    host = r"(?:[\w.-]+|\[[\w:.%]+\])(?::\d+)?"
    parts = re.fullmatch(rf"(?:[^/?#]*@)?({host})(?:(/[\w./-]*)(?:[?#][^@]*)?|[/?#][^@]*)?", source[scheme.end() :])
    return scheme[0] + (parts[1] + (parts[2] or "") if parts else "...")


class Live:
    """Opens at once. `frames` then gives sampled frames, on a clock that starts at 0 and runs on through breaks."""

    def __init__(self, source: str, retry: float, tell: Callable[[str], None]) -> None:
        """It tries for `retry` seconds to mend a break, and `tell`s of each."""
        self.name, self.dropped, self.stop = public_name(source), 0, Event()
        self._source, self._retry, self._tell = source, retry, tell
        self._queue: Queue[Frame | Exception | None] = Queue(BACKLOG)
        self._opened, self._started = Event(), Event()
        self._sampler, self._heard_at, self._origin = Sampler(1), time.monotonic(), 0.0
        self._cause = ""
        Thread(target=self._read, daemon=True).start()
        if not self._opened.wait(SILENCE):
            self.stop.set()
            raise InputError(f"{self.name}: cannot be opened: {_stalled()}")
        if not self._queue.empty() and isinstance(fault := self._queue.get(), Exception):
            raise fault

    def frames(self, interval: float) -> Iterator[Frame | None]:
        """None marks a break. They end with the source, or when `stop` is set."""
        self._sampler, broken = Sampler(interval), False
        self._origin = self._heard_at = time.monotonic()
        self._started.set()
        try:
            while not self.stop.is_set():
                try:
                    frame = self._queue.get(timeout=0.1)
                except Empty:
                    silent = time.monotonic() - self._heard_at
                    if not broken and (self._cause or silent > SILENCE + 1):  # FFmpeg cannot time a pipe out.
                        broken = True
                        self._tell(f"{self.name}: {self._cause or _stalled()}; trying again")
                        yield None
                    if broken and silent > self._retry:
                        raise PartlyRead(f"{self.name}: gave up, with no frame for {silent:.0f} seconds") from None
                    continue
                if isinstance(frame, Exception):
                    raise frame
                if frame is None:
                    return
                if broken:
                    self._tell(f"{self.name}: is back")
                broken = False
                yield frame
        finally:
            self.stop.set()

    def _read(self) -> None:
        try:
            for frame in self._reconnecting():
                self._opened.set()
                self._started.wait()
                self._heard_at, self._cause = time.monotonic(), ""
                if self.stop.is_set():
                    return
                if self._sampler.wants(frame):
                    self._hand_on(frame)
            self._queue.put(None)
        except Exception as fault:
            self._queue.put(fault)
        finally:
            self._opened.set()

    def _hand_on(self, frame: Frame) -> None:
        """A pipe or a file may run ahead of the clock. It is then made to wait, and loses nothing."""
        due = self._origin + (frame.time or 0) + BACKLOG * self._sampler.interval
        try:
            self._queue.put(frame, timeout=max(0, due - time.monotonic()))
        except Full:
            with suppress(Empty):
                self._queue.get_nowait()
                self.dropped += 1
            self._queue.put(frame)

    def _reconnecting(self) -> Iterator[Frame]:
        count, last, first_at = 0, 0.0, 0.0
        while not self.stop.is_set():
            start, ends = None, False
            try:
                container, ends = self._open()
                with container:
                    for frame in container_frames(container, self.name):
                        first_at = first_at if count else time.monotonic()
                        now = max(last, time.monotonic() - first_at) if count else 0.0
                        start = now if start is None else start
                        last = round(now if frame.time is None else start + frame.time, 6)
                        yield replace(frame, index=count, time=last)
                        count += 1
                cause = "the stream ended"
            except (av.FFmpegError, InputError) as error:
                cause = _cause(error, self.name)
                if ends or not count:
                    raise InputError(f"{self.name}: {'' if count else 'cannot be opened: '}{cause}") from None
            if ends:
                return
            self._cause = self._cause or cause
            self.stop.wait(0.5)

    def _open(self) -> tuple[InputContainer, bool]:
        """And whether it is one that ends. For a live one, an end is a break."""
        source, kind, protocols = self._source, None, NETWORK
        if source == "-":
            source, protocols = "pipe:0", "pipe"
        elif re.fullmatch(r"\d+|/dev/v.+|video=.+", source) and sys.platform in CAMERAS:
            kind, device = CAMERAS[sys.platform]
            source = device.format(source) if source.isdigit() else source
        elif "://" not in source:
            if not Path(source).is_file():
                raise InputError("no such file, and no camera's number or URL")
            return open_video(Path(source)), True
        options = {"protocol_whitelist": protocols, "rtsp_transport": "tcp", "analyzeduration": "2000000"}
        patience = None if protocols == "pipe" else SILENCE
        container = av.open(source, "r", kind, container_options=options, metadata_errors="ignore", timeout=patience)
        return container, protocols == "pipe" or (source.startswith("http") and bool(container.duration))


def _cause(error: av.FFmpegError | InputError, name: str) -> str:
    """FFmpeg's whole message has the URL in it."""
    cause = str(error).removeprefix(f"{name}: ") if isinstance(error, InputError) else str(error.strerror)
    return _stalled() if TIMED_OUT in cause else cause


def _stalled() -> str:
    return f"stalled: no frame for {SILENCE:g} seconds"
