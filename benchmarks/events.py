"""Events against plain differencing, on simulated clips at several rates: python benchmarks/events.py [SEED]"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from rtaformer import Predictor
from rtaformer.data.lines import parse_line
from rtaformer.data.simulator.clips import SECONDS, Clip
from rtaformer.scoring.evaluation import Evaluation

clips, predictor = (
    [Clip(int(sys.argv[1]) if sys.argv[1:] else 11, number) for number in range(20)],
    Predictor.load("sim"),
)
with TemporaryDirectory() as name:
    for clip in clips:
        clip.film(Path(name, "videos", f"{clip.name}.mp4"))
    for fps in (1, 2, 5):
        lines = [json.dumps(clip.label(tick / fps)) for clip in clips for tick in range(SECONDS * fps + 1)]
        labels = [parse_line(line, predictor.config.vocabulary, labels=True, folder=Path(name)) for line in lines]
        events = Evaluation(labels).add(predictor.predict_labelled(labels)).results()["events"]
        for kind in ("events", "differencing"):
            figures = ", ".join(f"{key} {events[kind][key]:.2f}" for key in ("precision", "recall", "f1", "delay"))
            print(f"{fps} a second, {events['changes']} changes, {kind}: {figures}")
