"""`--detections`: a file of the user's boxes, as COCO results or as our own lines."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rtaformer.core.coco import COCO_NAMES, COCO_PERSON
from rtaformer.core.detections import Detections
from rtaformer.core.errors import InputError, listed, located
from rtaformer.core.graph import NO_ID
from rtaformer.core.units import Units
from rtaformer.core.user_boxes import Box, class_of, to_detections
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.io.coco_files import Coco, read_coco
from rtaformer.io.inputs import Input
from rtaformer.io.jsonl import read_graphs
from rtaformer.io.progress import console


class FrameBoxes(NamedTuple):
    """One input's boxes, by frame."""

    path: Path
    frames: dict[int, list[Box]]
    sizes: dict[int, tuple[int, int]]
    """Of the frames that state one."""

    def at(self, frame: int, size: tuple[int, int], vocabulary: Vocabulary) -> Detections:
        with located(f"{self.path}, frame {frame}"):
            if self.sizes.get(frame, size) != size:
                raise InputError(f"size is {list(self.sizes[frame])}, but the picture is {list(size)}")
            return to_detections(self.frames.get(frame, []), size, vocabulary)

    def check_units(self, size: tuple[int, int]) -> None:
        units = Units()
        for boxes in filter(None, self.frames.values()):
            units.add_boxes(np.array([box.corners for box in boxes]), size)
        if units.sure:
            raise InputError(f"{self.path}: {units.cause()}")

    def check_length(self, count: int) -> None:
        if stray := [frame for frame in self.frames if not 0 <= frame < count]:
            raise InputError(
                f"{self.path}: has boxes for frame {max(stray)}, but the input has {count} frames, counted from 0. "
                "Is it for other footage, or counted from 1?"
            )


class DetectionFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            head = file.read(2**16).lstrip(b"\xef\xbb\xbf \t\r\n")
        self.is_lines = head.startswith(b"{") and b'"pairs"' in head.split(b"\n")[0]

    def check_serves(self, inputs: int) -> None:
        if inputs > 1 and not self.is_lines:
            raise InputError(f"{self.path}: COCO results do not say which video they are for, so give one input")

    def of(self, input: Input, vocabulary: Vocabulary) -> FrameBoxes:
        found = self._lines(input, vocabulary) if self.is_lines else FrameBoxes(self.path, self._coco(input), {})
        names = sorted({box.name for boxes in found.frames.values() for box in boxes})
        if vocabulary.subject_class not in (class_of(name, vocabulary) for name in names):
            raise InputError(f"{self.path}: has no {vocabulary.subject}, only {listed(names) or 'nothing'}")
        if unknown := [name for name in names if class_of(name, vocabulary) is None]:
            console.print(f"{self.path}: left out {listed(unknown)}. To relate them too, name them in --objects.")
        return found

    def _lines(self, input: Input, vocabulary: Vocabulary) -> FrameBoxes:
        videos: dict[str, FrameBoxes] = defaultdict(lambda: FrameBoxes(self.path, {}, {}))
        for graph in read_graphs(self.path, vocabulary, labels=False):
            found, entities = videos[graph.video], graph.entities
            columns = entities.names, entities.boxes.tolist(), entities.ids.tolist()
            found.frames[graph.frame] = [Box(name, box, 1.0, id) for name, box, id in zip(*columns, strict=True)]
            if graph.size:
                found.sizes[graph.frame] = graph.size
        if input.name not in videos:
            raise InputError(f"{self.path}: has boxes for {listed(list(videos))}, and none for {input.name}")
        return videos[input.name]

    def _coco(self, input: Input) -> dict[int, list[Box]]:
        with located(self.path):
            coco = read_coco(self.path)
            names = {one.id: one.name for one in coco.categories} or _COCO_IDS
            frames: dict[int, list[Box]] = defaultdict(list)
            for number, (result, frame) in enumerate(zip(coco.annotations, _frames(coco, input), strict=True)):
                if result.category_id not in names:
                    known = "its categories" if coco.categories else "COCO's 91 ids, in which a person is 1"
                    raise InputError(
                        f"result {number}: category_id {result.category_id} is not one of {known}. "
                        'For others, write {"categories": [{"id": 0, "name": "person"}], "annotations": RESULTS}'
                    )
                id = NO_ID if result.track_id is None else result.track_id
                frames[frame].append(Box(names[result.category_id], result.corners, result.score, id))
        return dict(frames)


_COCO_IDS = {id: name.replace("_", " ") for id, name in enumerate(COCO_NAMES) if name != "-"} | {COCO_PERSON: "person"}


def _frames(coco: Coco, input: Input) -> Iterator[int]:
    """An `image_id` is a frame's number, unless every one leads to the name of one of the input's pictures."""

    def key(name: Any) -> str:
        return Path(str(name)).stem.lstrip("0") if "." in str(name) else str(name).lstrip("0")

    files = {one.id: one.file_name for one in coco.images}
    named = {key(path.name): index for index, path in enumerate(input.pictures or [input.path])}
    ids = [result.image_id for result in coco.annotations]
    if all(key(files.get(id, id)) in named for id in ids):
        return (named[key(files.get(id, id))] for id in ids)
    if stray := next((id for id in ids if isinstance(id, str) and not id.isdecimal()), None):
        raise InputError(f"image_id {stray!r} is neither a frame's number nor a picture of {input.path}")
    return map(int, ids)
