"""`evaluate --report`: one page that needs nothing else."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from rtaformer.core.graph import SceneGraph
from rtaformer.datasets.sources import read_pictures
from rtaformer.evaluation.frame_score import FrameScore
from rtaformer.evaluation.recall import recalls
from rtaformer.io.frame import fit, full_size
from rtaformer.viz.draw import draw, sheet, sized
from rtaformer.viz.pages import encoded, write_page
from rtaformer.viz.plots import Bar, bar_chart
from rtaformer.viz.tables import evaluation_notes, evaluation_tables

WORST, DRAWN = 8, 6


def recall_at_20(frame: FrameScore) -> float:
    return recalls([frame])["R@20"]


def worst_frames(frames: Sequence[FrameScore]) -> list[FrameScore]:
    """The lowest recalls, spread over the videos, since one bad video would otherwise fill the page."""
    taken: Counter[str] = Counter()
    ranked = []
    for frame in sorted((frame for frame in frames if len(frame.predicates)), key=recall_at_20):
        ranked.append((taken[frame.label.video], frame))
        taken[frame.label.video] += 1
    return [frame for _, frame in sorted(ranked, key=lambda both: both[0])[:WORST]]


def best_pairs(prediction: SceneGraph) -> SceneGraph:
    """All that the page needs to keep of a prediction."""
    return prediction.select(prediction.distinct(0.05)[:DRAWN])


def write_report(
    path: Path,
    title: str,
    results: dict[str, Any],
    worst: Sequence[FrameScore],
    predictions: Mapping[tuple[str, int], SceneGraph],
) -> None:
    by_predicate = [
        Bar(f"{row['predicate']} ({row['count']})", row["with"]["R@20"])
        for row in results["predicates"]
        if row["count"]
    ]
    groups = [
        Bar(group, results[group]["with"]["R@20"])
        for group in ("all", "transition", "steady")
        if results[group]["with"]
    ]
    plots = [
        bar_chart("With Constraint R@20 by kind of frame", groups),
        bar_chart("With Constraint R@20 by predicate", by_predicate),
    ]
    for name, row in results.get("signals", {}).get("scores", {}).items():
        bars = [Bar(f"decile {n}", share) for n, share in enumerate(row["deciles"], 1) if share is not None]
        plots.append(bar_chart(f"Pairs that changed, percent, by decile of {name}", bars))
    drawn = [
        (
            f"{f.label.video}, frame {f.label.frame}: R@20 {recall_at_20(f):.0f}%",
            _side_by_side(f.label, predictions.get(f.label.key)),
        )
        for f in worst
    ]
    tables, notes = evaluation_tables(results), evaluation_notes(results)
    write_page(path, "evaluation.html", title=title, notes=notes, tables=tables, plots=plots, worst=drawn)


def _side_by_side(label: SceneGraph, prediction: SceneGraph | None) -> str:
    """On the frame's picture if it can be read, and on grey if not: scoring needs no pictures."""
    found = read_pictures([label] if label.source else [], on_fault=lambda _: None)
    picture = next((picture for _, picture in found), None)
    size = full_size(picture) if picture else label.size or (int(label.pair_boxes.max()) + 1,) * 2
    picture = sized(picture or Image.new("RGB", fit(size, 640), "#59607a"))
    right = picture if prediction is None else draw(picture, replace(prediction, size=size))
    file = io.BytesIO()
    sheet([draw(picture, replace(label, size=size)), right]).save(file, "JPEG", quality=85)
    return encoded(file.getvalue())
