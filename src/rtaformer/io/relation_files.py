"""The two files of the `vidvrd` protocol: a split's true relations, and a submission."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import NonNegativeInt

from rtaformer.core.errors import InputError, listed, located
from rtaformer.core.relations import Relation
from rtaformer.core.schema import Foreign, Strict
from rtaformer.io.files import decode

SUFFIX = ".relations.jsonl"
MOST_SUBMITTED = 200
"""The relations of a video that the challenge's server reads."""


class Trajectory(Strict):
    category: str
    frames: list[NonNegativeInt]
    boxes: list[tuple[float, float, float, float]]


class Instance(Foreign):
    subject_tid: int
    predicate: str
    object_tid: int
    begin_fid: NonNegativeInt
    end_fid: NonNegativeInt


class VideoTruth(Strict):
    """A line of `<split>.relations.jsonl`."""

    video: str
    trajectories: dict[int, Trajectory]
    instances: list[Instance]

    def relations(self) -> list[Relation]:
        arrays = {tid: (np.array(one.frames), np.array(one.boxes)) for tid, one in self.trajectories.items()}
        found = []
        for number, one in enumerate(self.instances):
            ends, begin, end = [], one.begin_fid, one.end_fid
            for tid in (one.subject_tid, one.object_tid):
                if tid not in arrays:
                    known = listed([*map(str, arrays)])
                    raise InputError(f"relation_instances.{number}: unknown tid {tid}; the video has {known}")
                frames, boxes = arrays[tid]
                ends.append(boxes[slice(*frames.searchsorted([begin, end]))])
                if not 0 < len(ends[-1]) == end - begin:
                    raise InputError(
                        f"relation_instances.{number}: its duration, from frame {begin} to {end}, disagrees with the "
                        f"trajectory of tid {tid}, which has a box in {len(ends[-1])} of those frames"
                    )
            subject, thing = (self.trajectories[tid].category for tid in (one.subject_tid, one.object_tid))
            found.append(Relation((subject, one.predicate, thing), begin, ends[0], ends[1]))
        return found


def truth_beside(labels: Path) -> Path:
    if not (path := labels.with_suffix(SUFFIX)).is_file():
        raise InputError(
            f"{path} is missing. The vidvrd protocol needs it, and `data import vidor` or `vidvrd` writes it"
        )
    return path


def read_truth(path: Path, videos: set[str]) -> Iterator[tuple[str, list[Relation]]]:
    """The relations of each of these videos, one video at a time."""
    missing = set(videos)
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            with located(f"{path}, line {number}"):
                truth = VideoTruth.from_json(text) if (text := decode(line).strip()) else None
                if truth and truth.video in missing:
                    missing.remove(truth.video)
                    yield truth.video, truth.relations()
    if missing:
        raise InputError(f"{path} lacks videos that the labels have: {listed(sorted(missing))}")


class _Entry(Foreign):
    triplet: tuple[str, str, str]
    score: float
    duration: tuple[int, int]
    sub_traj: Any
    obj_traj: Any

    def relation(self) -> Relation:
        begin, end = self.duration
        for name, boxes in (("sub_traj", self.sub_traj), ("obj_traj", self.obj_traj)):
            if not (isinstance(boxes, np.ndarray) and np.isfinite(boxes).all()):
                raise InputError(f"{name} must be a list of boxes, each of four numbers")
            if len(boxes) != end - begin:
                raise InputError(
                    f"its duration, [{begin}, {end}], is {end - begin} frames, as it ends one past the last, "
                    f"but {name} has {len(boxes)} boxes"
                )
        return Relation(self.triplet, begin, self.sub_traj, self.obj_traj, self.score)


def _compact(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Trajectories become arrays as they are read. As lists, a whole submission's would take many gigabytes."""
    entry = dict(pairs)
    if len(entry) < len(pairs):
        keys = [key for key, _ in pairs]
        raise InputError(f"an object has a duplicate key, {max(keys, key=keys.count)!r}")
    for key in entry.keys() & {"sub_traj", "obj_traj"}:
        with suppress(ValueError, TypeError, OverflowError):
            entry[key] = np.array(entry[key], float).reshape(len(entry[key]), 4)
    return entry


def read_submission(path: Path) -> dict[str, list[Relation]]:
    expected = 'expected {"results": {VIDEO: [relations]}}, or our prediction lines in a file that ends in .jsonl'
    with located(path):
        try:
            data = json.loads(decode(path.read_bytes()), object_pairs_hook=_compact)
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"not valid JSON ({error}); {expected}") from None
        results = data.get("results") if isinstance(data, dict) else None
        if not isinstance(results, dict) or not all(isinstance(entries, list) for entries in results.values()):
            raise InputError(f"not a submission; {expected}")
        found: dict[str, list[Relation]] = {video: [] for video in results}
        for video, entries in results.items():
            for number, entry in enumerate(entries):
                with located(f"results.{video}.{number}"):
                    found[video].append(_Entry.from_data(entry).relation())
    return found


def write_submission(path: Path, videos: Iterable[tuple[str, Sequence[Relation]]]) -> None:
    with path.open("x", encoding="utf-8") as file:
        file.write('{"version": "VERSION 1.0", "results": {')
        for number, (video, relations) in enumerate(videos):
            entries = [
                {
                    "triplet": one.triplet,
                    "score": one.score,
                    "duration": [one.begin, one.end],
                    "sub_traj": one.subject_boxes.astype(int).tolist(),
                    "obj_traj": one.object_boxes.astype(int).tolist(),
                }
                for one in relations
            ]
            file.write(f"{',' * bool(number)}\n{json.dumps(video)}: {json.dumps(entries, separators=(',', ':'))}")
        file.write("\n}}\n")
