"""Events against plain differencing, with 95% intervals of the gain in F1 from resampling the clips.

python benchmarks/events.py                       sim, on simulated clips at several rates
python benchmarks/events.py LABELS.jsonl [MODEL]  the starter or another model, on labelled video
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rtaformer import Predictor
from rtaformer.core.graph import by_video
from rtaformer.datasets.simulator.clips import SECONDS, Clip
from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.evaluation.events import BASELINES
from rtaformer.io.jsonl import read_labels
from rtaformer.io.lines import parse_line

SEED, CLIPS = 14, 100


def report(title, labels, graphs):
    graphs = by_video(graphs)
    clips = [Evaluation(own).add(graphs[name]).results().get("events") for name, own in by_video(labels).items()]
    clips = [clip for clip in clips if clip]
    changes = np.array([clip["changes"] for clip in clips])
    draws = np.random.default_rng(0).multinomial(len(clips), [1 / len(clips)] * len(clips), 2000)
    print(f"{title}: {changes.sum()} changes")
    f1 = {}
    for kind in ("events", *BASELINES):
        said, right, delay = (np.array([clip[kind][key] or 0 for clip in clips]) for key in ("count", "right", "delay"))
        with np.errstate(invalid="ignore"):  # A draw may hold no change and no event.
            f1[kind] = 200 * (draws @ right) / (draws @ (said + changes))
        low, high = np.nanpercentile(f1["events"] - f1[kind], [2.5, 97.5])
        print(
            f"  {kind}: precision {100 * right.sum() / said.sum():.1f}, recall {100 * right.sum() / changes.sum():.1f},"
            f" F1 {200 * right.sum() / (said + changes).sum():.1f}, delay {delay @ right / right.sum():.2f} s"
            + f"; events gain {low:+.1f} to {high:+.1f}"
            * (kind in BASELINES),
            flush=True,
        )


def simulated(folder):
    predictor, clips = Predictor.load("sim"), [Clip(SEED, number) for number in range(CLIPS)]
    for clip in clips:
        clip.film(folder / "videos" / f"{clip.name}.mp4")
    for rate in (1, 2):
        lines = (json.dumps(clip.label(tick / rate)) for clip in clips for tick in range(SECONDS * rate + 1))
        labels = [parse_line(line, predictor.config.vocabulary, labels=True, folder=folder) for line in lines]
        report(f"Sampled at {rate} a second", labels, list(predictor.predict_labelled(labels)))


if sys.argv[1:]:
    labels = read_labels(Path(sys.argv[1]))
    report(sys.argv[1], labels, Predictor.load(*sys.argv[2:]).predict_labelled(labels))
else:
    with TemporaryDirectory() as name:
        simulated(Path(name))
