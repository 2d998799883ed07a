"""Whether the starter learns a new predicate from 20 examples: python benchmarks/fine_tuning.py PAIRS.jsonl PICTURES OUT

PAIRS.jsonl has a line for each V-COCO photo: `source`, and `pairs` of `subject_box`, `object_box`, `object` and `verbs`.
It trains on photos with 20 pairs that `ride`, and as many other photos. It scores the other photos of things that are
ridden in some photo, and 60 more. Each has the predicates ride, holding and sitting_on.
"""

import json
import random
import sys
from pathlib import Path

from measure import run

from rtaformer import Predictor
from rtaformer.core.graph import THRESHOLD
from rtaformer.core.protocols import Protocol
from rtaformer.core.translation import Translation
from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.evaluation.frame_score import matches
from rtaformer.io.jsonl import read_labels, write_lines

VERBS = {"ride instr": "ride", "hold obj": "holding", "sit instr": "sitting_on"}
EXAMPLES, OTHERS = 20, 60


def prepare(pairs, pictures, out, seed):
    photos = []
    for line in map(json.loads, Path(pairs).read_text(encoding="utf-8").splitlines()):
        own = [pair for pair in line["pairs"] if pair["object"] != "person"]
        for pair in own:
            pair["predicates"] = {"contacting": [VERBS[verb] for verb in pair.pop("verbs") if verb in VERBS]}
        source = str(Path(pictures, line["source"]).resolve())
        photos += [{"video": line["source"], "frame": 0, "source": source, "pairs": own}] * bool(own)
    random.Random(seed).shuffle(photos)

    def rides(photo):
        return [pair["object"] for pair in photo["pairs"] if "ride" in pair["predicates"]["contacting"]]

    train, ridden = [], {name for photo in photos for name in rides(photo)}
    for photo in filter(rides, photos):
        train += [photo] * (sum(len(rides(one)) for one in (*train, photo)) <= EXAMPLES)
    near = [photo for photo in photos if any(pair["object"] in ridden for pair in photo["pairs"])]
    far = [photo for photo in photos if photo not in near]
    splits = {
        "train": train + far[OTHERS : OTHERS + len(train)],
        "test": [p for p in near if p not in train] + far[:OTHERS],
    }
    out.mkdir(parents=True)
    for split, lines in splits.items():
        write_lines(out / f"{split}.jsonl", (json.dumps(line) + "\n" for line in lines))
    objects = sorted({pair["object"] for lines in splits.values() for line in lines for pair in line["pairs"]})
    families = [{"name": "contacting", "predicates": list(VERBS.values())}]
    (out / "vocabulary.json").write_text(json.dumps({"objects": objects, "families": families}))


def score(predictor, labels, name="ride"):
    """Of the triplets that `predict` would give, how many are right; and No Constraint R@10."""
    translate = Translation(predictor.config.vocabulary, labels[0].vocabulary)
    graphs, column = list(map(translate, predictor.predict_labelled(labels))), translate.target.predicates.index(name)
    said = right = 0
    for label, graph in zip(labels, graphs, strict=True):
        graph = graph.select(graph.distinct(THRESHOLD))
        graph = graph.select(graph.holding()[:, column])
        said += len(graph)
        right += matches(label, graph, Protocol.OED)[label.predicates[:, column] > 0].any(1).sum()
    row = Evaluation(labels).add(graphs).results()["predicates"][column]
    return f"{name}: {right} of {row['count']} found, {said - right} wrong, R@10 {row['no']['R@10']:.1f}"


def main(pairs, pictures, out):
    prepare(pairs, pictures, data := Path(out, "data"), seed=0)
    for name, steps in (("name-alone", ("--steps", 0)), ("learned", ())):
        seconds, _ = run("train", "starter", "--from", "starter", "--data", data, "--out", Path(out, name), *steps)
        print(name, score(Predictor.load(Path(out, name)), read_labels(data / "test.jsonl")), f"{seconds:.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
