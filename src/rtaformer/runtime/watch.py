"""The events of a live source, as they are settled."""

from collections.abc import Iterator

from rtaformer.core.errors import InputError
from rtaformer.core.events import Event
from rtaformer.io.live import Live
from rtaformer.runtime.stream import Stream


def live_events(live: Live, stream: Stream, interval: float) -> Iterator[Event]:
    """A break ends every open interval, and so does the end, however it comes."""

    def flushed() -> list[Event]:
        return [*(event for graph in stream.flush() for event in graph.events), *stream.last_events]

    try:
        for frame in live.frames(interval):
            if frame is None:
                yield from flushed()
                continue
            for graph in stream.add([stream.take(frame.picture(), frame.index, frame.time)]):
                yield from graph.events
    except InputError:
        yield from flushed()
        raise
    yield from flushed()
