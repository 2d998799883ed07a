"""Whether the starter learns a new predicate from 20 examples, beside what it makes of the name alone.

python benchmarks/fine_tuning.py PAIRS.jsonl PICTURES OUT VERB

PAIRS.jsonl has a line for each V-COCO photo: `source`, and `pairs` of `subject_box`, `object_box`, `object` and
`verbs`, such as "ride instr". It trains on photos with 20 pairs of the verb, and as many other photos. It scores all
other photos of the things that the verb is used with, and 60 more. The labels have `holding` and `sitting_on` too.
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

VERBS = {"hold obj": "holding", "sit instr": "sitting_on"}
EXAMPLES, OTHERS = 20, 60


def prepare(pairs, pictures, out, name, seed=0):
    photos, verbs = [], VERBS | {f"{name} instr": name}
    for line in map(json.loads, Path(pairs).read_text(encoding="utf-8").splitlines()):
        own = [pair for pair in line["pairs"] if pair["object"] != "person"]
        for pair in own:
            pair["predicates"] = {"contacting": [verbs[verb] for verb in pair.pop("verbs") if verb in verbs]}
        source = str(Path(pictures, line["source"]).resolve())
        photos += [{"video": line["source"], "frame": 0, "source": source, "pairs": own}] * bool(own)
    random.Random(seed).shuffle(photos)

    def examples(photo):
        return [pair["object"] for pair in photo["pairs"] if name in pair["predicates"]["contacting"]]

    train, things = [], {thing for photo in photos for thing in examples(photo)}
    for photo in filter(examples, photos):
        train += [photo] * (sum(len(examples(one)) for one in (*train, photo)) <= EXAMPLES)
    near = [photo for photo in photos if any(pair["object"] in things for pair in photo["pairs"])]
    far = [photo for photo in photos if photo not in near]
    splits = {
        "train": train + far[OTHERS : OTHERS + len(train)],
        "test": [p for p in near if p not in train] + far[:OTHERS],
    }
    out.mkdir(parents=True)
    for split, lines in splits.items():
        write_lines(out / f"{split}.jsonl", (json.dumps(line) + "\n" for line in lines))
    objects = sorted({pair["object"] for lines in splits.values() for line in lines for pair in line["pairs"]})
    families = [{"name": "contacting", "predicates": list(verbs.values())}]
    (out / "vocabulary.json").write_text(json.dumps({"objects": objects, "families": families}))


def score(predictor, labels, name):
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


def main(pairs, pictures, out, verb):
    prepare(pairs, pictures, data := Path(out, "data"), verb)
    for name, steps in (("name-alone", ("--steps", 0)), ("learned", ())):
        seconds, _ = run("train", "starter", "--from", "starter", "--data", data, "--out", Path(out, name), *steps)
        print(name, score(Predictor.load(Path(out, name)), read_labels(data / "test.jsonl"), verb), f"{seconds:.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
