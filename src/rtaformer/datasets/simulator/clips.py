"""Whole clips, and data sets of them."""

import json
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from random import Random
from typing import Any

from PIL import Image

from rtaformer.datasets.simulator.camera import SIZE, Camera
from rtaformer.datasets.simulator.paint import paint
from rtaformer.datasets.simulator.relations import relations
from rtaformer.datasets.simulator.room import furnish
from rtaformer.datasets.simulator.script import Script
from rtaformer.io.jsonl import write_lines
from rtaformer.io.outputs.claims import new_folder
from rtaformer.io.progress import track
from rtaformer.io.video_writer import video_writer

FPS, SECONDS = 10, 11
"""A key frame is labelled every second, from 0 to `SECONDS`."""
HARD_FPS = 2
"""A hard clip has as many key frames, this many a second, and no frames between them."""
SPOILED = 0.75
"""The chance that a hard clip's frame is spoiled, if the one before it is not."""
_SPLITS = ("train", "test", "train", "val", "train", "train", "test", "train", "train", "train")


class Clip:
    """Clip `number` of a seed is the same whatever else is simulated."""

    def __init__(self, seed: int, number: int, seconds: float = SECONDS, fps: int = FPS) -> None:
        random = Random(f"{seed}/{number}")
        self.name, self.seconds, self.fps = f"sim-{seed}-{number:04d}", seconds, fps
        self.room = furnish(random)
        self.camera = Camera(seconds, random)
        self.script = Script(self.room, seconds, random)

    def picture(self, time: float) -> Image.Image:
        return paint(self.room, self.script.at(time), self.camera.at(time))

    def label(self, second: float) -> dict[str, Any]:
        """Boxes hold the whole of a thing, hidden or not."""
        moment, shot = self.script.at(second), self.camera.at(second)
        pairs = [
            {
                "subject_box": shot.box(*moment.figure.bounds()),
                "object_box": shot.box(place - thing.size / 2, place + thing.size / 2),
                "object": thing.name,
                "predicates": relations(moment.figure, thing, place, thing is moment.held),
            }
            for thing, place in zip(self.room.things, moment.places, strict=True)
        ]
        head = {
            "video": self.name,
            "frame": round(second * self.fps),
            "time": float(second),
            "source": f"videos/{self.name}.mp4",
        }
        return head | {"size": SIZE, "pairs": pairs}

    def film(self, path: Path) -> None:
        with video_writer(path) as write:
            for frame in range(round(self.seconds * self.fps) + 1):
                write(frame / self.fps, self.picture(frame / self.fps))


class HardClip(Clip):
    """Relations last for several key frames, and one frame often does not show them: a model gains by pooling.

    Which frames are spoiled has nothing to do with what the figure does.
    """

    def __init__(self, seed: int, number: int) -> None:
        super().__init__(seed, number, SECONDS / HARD_FPS, HARD_FPS)
        random = Random(self.name)
        self.spoiled = [random.random() < 0.5]
        for _ in range(SECONDS):
            self.spoiled.append(not self.spoiled[-1] and random.random() < SPOILED)

    def picture(self, time: float) -> Image.Image:
        moment, shot, key = (
            self.script.at(time),
            replace(self.camera.at(time), blur=0, balloons=[]),
            round(time * self.fps),
        )
        if self.spoiled[key]:
            shot = shot.spoiled(moment.figure.hip, Random(f"{self.name}/{key}"))
        return paint(self.room, moment, shot)


def simulate(out: Path, videos: int, seed: int, hard: bool = False) -> None:
    """Write a data set: of every ten clips seven are `train`, one is `val` and two are `test`."""
    lines: dict[str, list[str]] = {}
    # Not fork: a child would inherit the locks of FFmpeg's and PyTorch's threads, and could wait on them for ever.
    with new_folder(out) as folder, ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        made = pool.map(partial(_make, folder, HardClip if hard else Clip, seed), range(videos))
        for number, labels in enumerate(track(made, "Simulating", videos)):
            lines.setdefault(_SPLITS[number % len(_SPLITS)], []).extend(labels)
        for split, of_split in lines.items():
            write_lines(folder / f"{split}.jsonl", of_split)


def _make(folder: Path, kind: type[Clip], seed: int, number: int) -> list[str]:
    clip = kind(seed, number)
    clip.film(folder / "videos" / f"{clip.name}.mp4")
    return [json.dumps(clip.label(key * clip.seconds / SECONDS)) + "\n" for key in range(SECONDS + 1)]
