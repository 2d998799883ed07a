"""Turns the labels beside this file into data sets: python prepare.py PICTURES OUT. README.md has the pictures."""

import csv
import json
import sys
import zlib
from collections import defaultdict
from itertools import groupby
from pathlib import Path

from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.io.jsonl import write_lines

HERE = Path(__file__).parent
VAL_EVERY = 25


def box(row, prefix=""):
    return [int(row[prefix + corner]) for corner in ("x1", "y1", "x2", "y2")]


def pair(row):
    predicates = {family.name: row[family.name].split() for family in ACTION_GENOME.families if row[family.name]}
    boxes = {"subject_box": box(row, "person_"), "object_box": box(row)}
    return boxes | {"object": row["object"], "predicates": predicates}


def lines(labels, pictures):
    """One for each labelled person, as the labels say nothing of the others in a picture."""
    with labels.open(newline="", encoding="utf-8") as file:
        people = groupby(csv.DictReader(file), lambda row: (row["source"], int(row["frame"]), box(row, "person_")))
        for (source, frame, person), group in people:
            rows = list(group)
            pairs = [pair(row) for row in rows if row["object"] in ACTION_GENOME.objects]
            if pairs or int(rows[0]["alone"]):  # A line with no pair says that nobody in the picture has one.
                video = source if source.endswith(".avi") else f"{source} {person}"
                size = [int(rows[0][side]) for side in ("width", "height")]
                line = {"video": video, "frame": frame, "source": str(pictures / source), "size": size, "pairs": pairs}
                yield source, line


def main(pictures, out):
    files = defaultdict(list)
    for source, line in lines(HERE / "labels.csv", pictures.resolve()):
        if source.startswith("gmdcsa24/"):  # As a small data set of their own, they are visited more often.
            files["room", "train"].append(line)
        else:
            files["starter", "train" if zlib.crc32(source.encode()) % VAL_EVERY else "val"].append(line)
    for source, line in lines(HERE / "gauge.csv", pictures.resolve()):
        del line["size"]  # Pixels that are not quite square make some of these videos a pixel wider when upright.
        files["gauge", Path(source).parent.name].append(line)
    for name in ("starter", "room", "gauge"):
        (out / name).mkdir(parents=True)
    for (name, split), of_split in files.items():
        write_lines(out / name / f"{split}.jsonl", (json.dumps(line) + "\n" for line in of_split))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
