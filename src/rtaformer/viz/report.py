"""`evaluate --report`: one page that needs nothing else."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rtaformer.core.boxes import paired_iou
from rtaformer.core.graph import SceneGraph
from rtaformer.datasets.sources import read_pictures
from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.evaluation.frame_score import MATCH_IOU, FrameScore
from rtaformer.evaluation.recall import recalls
from rtaformer.io.frame import fit, full_size
from rtaformer.viz.draw import draw, sheet, sized
from rtaformer.viz.pages import encoded, write_page
from rtaformer.viz.plots import Bar, bar_chart
from rtaformer.viz.tables import evaluation_notes, evaluation_tables

WORST, DRAWN = 8, 6
_INKS = "#ff8a80", "#f9c74f", "#80ed99"
"""Missed, partly found and found."""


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
    evaluation: Evaluation,
    results: dict[str, Any],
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
        bar_chart("With Constraint R@20 by kind of frame", groups, 100),
        bar_chart("With Constraint R@20 by predicate", by_predicate, 100),
    ]
    for name, row in results.get("signals", {}).get("scores", {}).items():
        bars = [Bar(f"decile {n}", share) for n, share in enumerate(row["deciles"], 1) if share is not None]
        plots.append(bar_chart(f"Pairs that changed, percent, by decile of {name}", bars, 100))
    labels = list(evaluation.labels.values())
    perfect = Evaluation(labels, evaluation.protocol, evaluation.task).add(labels).frames()
    write_page(
        path,
        "evaluation.html",
        title=title,
        notes=evaluation_notes(results),
        ceiling=recalls([frame for frame in perfect if len(frame.predicates)]),
        tables=evaluation_tables(results),
        plots=plots,
        worst=[_figure(frame, predictions.get(frame.label.key)) for frame in worst_frames(evaluation.frames())],
    )


def _figure(frame: FrameScore, prediction: SceneGraph | None) -> dict[str, Any]:
    """On the frame's picture if it can be read, and on grey if not: scoring needs no pictures."""
    label, faults = frame.label, list[Exception]()
    picture = next((one for _, one in read_pictures([label] if label.source else [], faults.append)), None)
    grey = "" if picture else str(faults[0]) if faults else "its line has no source"
    size = full_size(picture) if picture else label.size or (int(label.pair_boxes.max()) + 1,) * 2
    picture = sized(picture or Image.new("RGB", fit(size, 640), "#59607a"))

    rows, predicates = np.nonzero(label.predicates)
    pairs, hits = rows.repeat(label.predicates[rows, predicates].astype(int)), frame.ranks[0] < 20
    inks = [_INKS[int(hits[pairs == row].any()) + int(hits[pairs == row].all())] for row in range(len(label))]
    sides = [draw(picture, replace(label, size=size), "Label", inks), picture]
    if prediction is not None:
        near = paired_iou(prediction.pair_boxes[:, None], label.pair_boxes) >= MATCH_IOU
        true = (near & (prediction.classes[:, None] == label.classes)).all(-1).any(1)
        sides[1] = draw(picture, replace(prediction, size=size), "Predicted", [_INKS[2 * int(one)] for one in true])
    file = io.BytesIO()
    sheet(sides).save(file, "JPEG", quality=85)

    triplets = []
    for row, predicate, hit in zip(pairs, frame.predicates, hits, strict=True):
        start, end = label.vocabulary.reading_order(predicate, label.subject_names[row], label.object_names[row])
        cause = "no pair has its classes and boxes" if frame.finder[row] < 0 else "not among the best 20"
        triplets.append((f"{start} {label.vocabulary.predicates[predicate]} {end}", "" if hit else cause))
    caption = f"{label.video}, frame {label.frame}: R@20 {recall_at_20(frame):.0f}%"
    return {"caption": caption, "picture": encoded(file.getvalue()), "grey": grey, "triplets": triplets}
