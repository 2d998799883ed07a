"""`<stem>.html`: the video, its graphs and its timeline in a page that opens from disk."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rtaformer.core.events import ABSENT, PRESENCE
from rtaformer.core.graph import SceneGraph
from rtaformer.timeline import Timeline
from rtaformer.viz.draw import PALETTE
from rtaformer.viz.pages import encoded, write_page

EMBED_BYTES = 24 * 2**20
"""A preview up to this size goes inside the page. A larger one stays beside it, where browsers stream it."""


def write_viewer(
    path: Path,
    graphs: Iterable[SceneGraph],
    timeline: Timeline,
    interval: float,
    preview: Path,
    jumps: Sequence[tuple[float, float]],
) -> bool:
    """The graphs give boxes alone. Returns whether the page holds the preview, whose writer's `jumps` these are."""
    embed, subjects = preview.stat().st_size <= EMBED_BYTES, {one.subject_id: one.subject for one in timeline.intervals}
    pairs = {
        one.id: [one.subject_id, subjects.get(one.subject_id, timeline.vocabulary.subject), one.object_id, one.object]
        for one in timeline.events
    }
    data = {
        "palette": PALETTE,
        "interval": interval,
        "jumps": jumps,
        "pairs": [[id, *ends] for id, ends in pairs.items()],
        "events": timeline.events,
        "spans": sorted(_spans(timeline), key=lambda span: span[2]),
    }
    source = _data_url(preview) if embed else [quote(preview.name)]
    write_page(path, "viewer.html", title=timeline.name, data=data, frames=map(_frame, graphs), source=source)
    return embed


def _spans(timeline: Timeline) -> Iterator[list[Any]]:
    """From each event that begins a predicate to the one that ends it. An active one is an interval."""
    families, begun = {family.name: family for family in timeline.vocabulary.families}, dict[object, int]()
    active = {(one.start, one.subject_id, one.object_id, one.family, one.predicate): one for one in timeline.intervals}
    for index, end in enumerate(timeline.events):
        if end.family != PRESENCE and end.before != ABSENT:
            start = timeline.events[first := begun.pop((end.id, end.family, end.before))]
            interval = active.get((start.time, end.subject_id, end.object_id, end.family, end.before))
            kind = bool(interval), families[end.family].reversed
            yield [end.id, end.before, start.time, end.time, (interval or start).confidence, *kind, first, index]
        begun[end.id, end.family, end.after] = index


def _data_url(path: Path) -> Iterator[str]:
    yield "data:video/mp4;base64,"
    with path.open("rb") as file:
        yield from map(encoded, iter(lambda: file.read(3 * 2**16), b""))


def _frame(graph: SceneGraph) -> list[Any]:
    """[time, aspect, pairs], a pair being [id, its subject's, both boxes as shares]."""
    assert graph.size and graph.ids is not None
    boxes = (graph.pair_boxes.reshape(-1, 8) / (graph.size * 4)).round(4).tolist()
    pairs = zip(graph.ids.tolist(), graph.entity_ids[:, 0].tolist(), boxes, strict=True)
    return [graph.time, round(graph.size[0] / graph.size[1], 4), list(pairs)]
