"""What a model does with floors that are not in view, and with names that it never learned.

python benchmarks/starter.py floors OUT    what `predict` wrote for the Charades videos of recipes/starter
python benchmarks/starter.py names PAIRS.jsonl PICTURES [MODEL]

PAIRS.jsonl has a line for each V-COCO photo: `source`, and `pairs` of `subject_box`, `object_box` and `object`.
"""

import csv
import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from rtaformer import Predictor
from rtaformer.core.boxes import iou
from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.io.jsonl import read_graphs

NAMES = "baseball bat,frisbee,horse,motorcycle,skateboard,skis,snowboard,sports ball,surfboard,tennis racket".split(",")  # noqa: SIM905


def floors(out):
    """In the sampled frame that is nearest to each labelled one."""
    said = defaultdict(list)
    with (Path(__file__).parents[1] / "recipes/starter/floors.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            video = Path(row["source"])
            graphs = read_graphs(Path(out, f"{video.stem}.jsonl"), ACTION_GENOME, labels=False)
            apart = {abs(graph.frame - int(row["frame"])): graph for graph in graphs}
            said[video.parent.name, row["floor"] == "1"].append("floor" in apart[min(apart)].object_names)
    for (split, shown), answers in sorted(said.items()):
        print(f"{split}: a floor in {sum(answers)} of {len(answers)} frames that show {'one' if shown else 'none'}")


def names(pairs, pictures, model="starter"):
    """Found means a confident pair of that name, with both boxes at an IoU of 0.5."""
    predictor, found, right = Predictor.load(model, objects=NAMES), defaultdict(list), []
    for line in map(json.loads, Path(pairs).read_text(encoding="utf-8").splitlines()):
        if true := [pair for pair in line["pairs"] if pair["object"] in NAMES]:
            (graph,) = predictor.predict(Path(pictures, line["source"]))
            said = np.array(graph.object_names, str)
            right += [name in {pair["object"] for pair in true} for name in said if name in NAMES]
            for pair in true:
                ends = (pair["subject_box"], graph.subject_boxes), (pair["object_box"], graph.object_boxes)
                near = np.minimum(*(iou(np.array([box]), boxes)[0] for box, boxes in ends)) >= 0.5
                found[pair["object"]].append(bool((near & (said == pair["object"])).any()))
    for name, hits in (*sorted(found.items()), ("all", np.concatenate([*found.values()]))):
        print(f"{name}: {sum(hits)} of {len(hits)}")
    print(f"{sum(right)} of {len(right)} pairs with a new name are in a photo that is labelled with it")


{"floors": floors, "names": names}[sys.argv[1]](*sys.argv[2:])
