"""How many labelled people a prediction file finds: python benchmarks/people.py LABELS.jsonl PREDICTIONS.jsonl"""

import sys
from pathlib import Path

import numpy as np

from rtaformer.core.boxes import iou
from rtaformer.io.jsonl import read_graphs, read_labels

labels = {label.key: label for label in read_labels(Path(sys.argv[1]))}
ranks = []
for graph in read_graphs(Path(sys.argv[2]), next(iter(labels.values())).vocabulary, labels=False):
    people = np.unique(labels[graph.key].subject_boxes, axis=0)
    found = iou(people, graph.subject_boxes[np.argsort(-graph.scores)]) >= 0.5
    ranks += [row.argmax() if row.any() else np.inf for row in found]
for top in (10, 100):
    print(f"{100 * np.mean(np.array(ranks) < top):.1f}% of {len(ranks)} people are in the best {top} pairs")
