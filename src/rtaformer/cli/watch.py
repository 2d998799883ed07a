"""`watch`."""

import json
import signal
from typing import Annotated

import typer

from rtaformer.cli.common import Device, Eager, Fps, Model, Objects, load_for
from rtaformer.core.protocols import Task


def watch(
    source: Annotated[str, typer.Argument(help="A camera's number, an RTSP or HTTP URL, or - for standard input.")],
    model: Model = "starter",
    fps: Fps = None,
    threshold: Annotated[float, typer.Option(min=0, max=1, help="The least score of a pair.")] = 0.5,
    objects: Objects = None,
    retry: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long to try to mend a break. inf is for ever.")
    ] = 60,
    device: Device = None,
    eager: Eager = False,
) -> None:
    """Print a live source's events as JSON lines, until it ends or you press Ctrl-C."""
    from rtaformer.core.events import EVENT_COLUMNS
    from rtaformer.io.live import Live
    from rtaformer.runtime.watch import live_events

    live = Live(source, retry, lambda news: typer.echo(news, err=True))
    predictor = load_for(Task.SGDET, model, device, eager, objects)
    stream = predictor.stream(live.name, fps=fps, threshold=threshold)
    # A signal only asks it to stop, so that no frame is left half tracked.
    handlers = {one: signal.signal(one, lambda *_: live.stop.set()) for one in (signal.SIGINT, signal.SIGTERM)}
    typer.echo(f"Watching {live.name}. Ctrl-C stops.", err=True)
    try:
        for event in live_events(live, stream, predictor.interval(fps)):
            typer.echo(json.dumps(dict(zip(EVENT_COLUMNS, event, strict=True))))
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if live.dropped:
            typer.echo(f"Dropped {live.dropped} sampled frames to keep up.", err=True)
