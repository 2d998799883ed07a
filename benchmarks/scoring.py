"""Scoring and importing at Action Genome's size, on made-up files. Needs 6 GB of temporary space."""

import json
import pickle
import time
from multiprocessing import Process
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from measure import run

from rtaformer.core.protocols import Protocol
from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.io.lines import parse_line

FRAMES, KEYS, VIDEO_LENGTH = 57_000, 289_000, 32
random = np.random.default_rng(0)


def frame() -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Three true pairs, and 100 predicted ones scattered around them."""
    corners = random.uniform(0, 130, (4, 2))
    person, *things = np.hstack([corners, corners + random.uniform(40, 130, (4, 2))]).round(1)
    names, families = random.choice(ACTION_GENOME.objects, 3).tolist(), ACTION_GENOME.families
    truth = [
        {"subject_box": person.tolist(), "object_box": box.tolist(), "object": name}
        | {"predicates": {family.name: [str(random.choice(family.predicates))] for family in families}}
        for box, name in zip(things, names, strict=True)
    ]
    guesses = [
        {"subject_box": (person + random.uniform(-9, 9, 4)).round(2).tolist(), "object": names[n % 3]}
        | {
            "object_box": (things[n % 3] + random.uniform(-15, 15, 4)).round(2).tolist(),
            "score": round(random.random(), 6),
        }
        | {"predicates": {f.name: {name: round(random.random(), 6) for name in f.predicates} for f in families}}
        for n in range(100)
    ]
    return truth, guesses


def line(number: int, pairs: str) -> str:
    video, frame = divmod(number, VIDEO_LENGTH)
    return f'{{"video": "v{video}", "frame": {frame}, "size": [480, 270], "pairs": {pairs}}}\n'


def write_pickles(folder: Path) -> None:
    objects, people = {}, {}
    for number in range(KEYS):
        key = f"V{number // VIDEO_LENGTH:04d}.mp4/{number % VIDEO_LENGTH + 1:06d}.png"
        objects[key] = [
            {"class": "bed", "bbox": (1.5, 2.5, 30.0 + n, number % 99.0), "visible": True}
            | {"metadata": {"set": "test" if number // VIDEO_LENGTH % 4 == 0 else "train", "tag": f"{key}/{n}"}}
            | {f"{family.name}_relationship": [family.predicates[n]] for family in ACTION_GENOME.families}
            for n in range(2 + number % 2)
        ]
        arrays = {"bbox": (1, 4), "bbox_score": (1,), "keypoints": (1, 17, 3), "keypoints_logits": (1, 17)}
        people[key] = {name: np.ones(shape, np.float32) for name, shape in arrays.items()} | {"bbox_size": (480, 270)}
    (folder / "object_bbox_and_relationship.pkl").write_bytes(pickle.dumps(objects, 3))
    (folder / "person_bbox.pkl").write_bytes(pickle.dumps(people, 3))


def main() -> None:
    scenes = [[json.dumps(side) for side in frame()] for _ in range(50)]
    with TemporaryDirectory() as name:
        folder = Path(name)
        for side, file in enumerate(("labels.jsonl", "predictions.jsonl")):
            with (folder / file).open("w") as out:
                out.writelines(line(number, scenes[number // 4 % 50][side]) for number in range(FRAMES))
        seconds, memory = run("evaluate", folder / "labels.jsonl", "--predictions", folder / "predictions.jsonl")
        print(f"evaluate, {FRAMES:,} frames from a file: {seconds:.0f} s, {memory:.0f} MB")
        writer = Process(target=write_pickles, args=(folder,))  # so that its memory is not counted below
        writer.start()
        writer.join()
        seconds, memory = run("data", "import", "action-genome", folder, "--out", folder / "set")
        print(f"import, {KEYS:,} keys: {seconds:.0f} s, {memory:.0f} MB")

    labels, predictions = (
        [
            parse_line(line(number, scenes[number // 4 % 50][side]), ACTION_GENOME, labels=not side)
            for number in range(1000)
        ]
        for side in (0, 1)
    )
    for protocol in Protocol:
        start = time.perf_counter()
        Evaluation(labels, protocol).add(predictions).results()
        print(f"{protocol}: {1000 * (time.perf_counter() - start) / len(labels):.2f} ms a frame")


if __name__ == "__main__":
    main()
