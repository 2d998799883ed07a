"""`<stem>.html`: the video, its graphs and its timeline in a page that opens from disk."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from rtaformer.core.graph import SceneGraph
from rtaformer.core.timeline import Timeline
from rtaformer.viz.draw import PALETTE
from rtaformer.viz.pages import encoded, write_page

EMBED_BYTES = 24 * 2**20
"""A preview up to this size goes inside the page. A larger one stays beside it, where browsers stream it."""


def write_viewer(
    path: Path,
    title: str,
    graphs: Iterable[SceneGraph],
    timeline: Timeline,
    preview: Path,
    jumps: Sequence[tuple[float, float]],
    threshold: float,
) -> bool:
    """Returns whether the page holds the preview, which is then no longer needed. `jumps` are its writer's."""
    vocabulary, embed = timeline.vocabulary, preview.stat().st_size <= EMBED_BYTES
    data = {
        "subject": vocabulary.subject,
        "objects": vocabulary.objects,
        "families": [{"name": family.name, "reversed": family.reversed} for family in vocabulary.families],
        "predicates": [
            {"name": name, "family": int(family), "active": bool(active)}
            for name, family, active in zip(vocabulary.predicates, vocabulary.family_of, vocabulary.active, strict=True)
        ],
        "palette": PALETTE,
        "interval": timeline.interval,
        "threshold": threshold,
        "jumps": jumps,
        "lives": [life._asdict() for life in timeline.lives()],
        "events": [event._asdict() for event in sorted(timeline.events)],
    }
    source = _data_url(preview) if embed else [quote(preview.name)]
    write_page(path, "viewer.html", title=title, data=data, frames=map(_frame, graphs), source=source)
    return embed


def _data_url(path: Path) -> Iterator[str]:
    yield "data:video/mp4;base64,"
    with path.open("rb") as file:
        yield from map(encoded, iter(lambda: file.read(3 * 2**16), b""))


def _frame(graph: SceneGraph) -> list[Any]:
    """[time, pairs], a pair being [id, object, score, subject entity, both boxes as shares, [[predicate, score]]]."""
    assert graph.size and graph.ids is not None
    boxes = (graph.pair_boxes.reshape(-1, 8) / (graph.size * 4)).round(4).tolist()
    holds, people = graph.holding(), graph.ends[:, 0].tolist()
    pairs = [
        [
            int(graph.ids[row]),
            int(graph.objects[row]),
            round(float(graph.scores[row]), 3),
            people[row],
            boxes[row],
            [[int(index), round(float(graph.predicates[row, index]), 2)] for index in np.flatnonzero(holds[row])],
        ]
        for row in range(len(graph))
    ]
    return [graph.time, pairs]
