"""Label Studio's JSON. Boxes are in percent, an arrow carries a pair's predicates, and frames count from 1."""

import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from pydantic import Field

from rtaformer.core.errors import InputError, located, suggest
from rtaformer.core.schema import Foreign, parse_json
from rtaformer.core.vocabulary import Vocabulary, name_key
from rtaformer.datasets.labelling.markup import Keyframe, Link, Markup, Region, interpolated, predicate_labels
from rtaformer.io.files import decode, write_json

SUFFIX = ".json"
GUIDE = """1. In this folder, start Label Studio so that it may read the pictures:

       LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT="$PWD" label-studio

2. Create a project. Paste `config.xml` under Labeling Setup > Custom template, and import `tasks.json`.
3. Under Settings > Cloud Storage, add Local files with the whole path of `images/`. Save it, and do not sync.
4. Correct each frame and submit it, even if it was right. A pair is an arrow from a person to a thing, and its
   predicates are in the Relations panel. A family with none is unlabelled.
5. Export as JSON.
"""


def write(folder: Path, frames: Sequence[Markup], vocabulary: Vocabulary) -> None:
    labels = {meaning: label for label, meaning in predicate_labels(vocabulary).items()}
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    boxes = SubElement(
        view, "RectangleLabels", name="box", toName="image", canRotate="false", opacity="0.1", strokeWidth="2"
    )
    for name in dict.fromkeys((vocabulary.subject, *vocabulary.objects)):
        SubElement(boxes, "Label", value=name)
    of_region = SubElement(view, "View", visibleWhen="region-selected")
    SubElement(of_region, "Header", value="Id, the same in each frame of its video", size="5")
    SubElement(of_region, "Number", name="id", toName="image", perRegion="true")
    relations = SubElement(view, "Relations", choice="multiple")
    for label in labels.values():
        SubElement(relations, "Relation", value=label)
    indent(view)
    ElementTree(view).write(folder / "config.xml", "unicode")
    tasks = [
        {
            "data": {"image": f"/data/local-files/?d=images/{quote(frame.name)}"},
            "predictions": [{"model_version": "rtaformer", "result": list(_results(frame, labels))}],
        }
        for frame in frames
    ]
    write_json(folder / "tasks.json", tasks)


def _results(frame: Markup, labels: dict[tuple[str, str | None], str]) -> Iterator[dict[str, Any]]:
    assert frame.size
    width, height = frame.size
    for key, region in frame.regions.items():
        left, top, right, bottom = (
            100 * corner / side for corner, side in zip(region.box, frame.size * 2, strict=True)
        )
        place = {"x": left, "y": top, "width": right - left, "height": bottom - top, "rotation": 0}
        head = {"id": f"box{key}", "to_name": "image", "original_width": width, "original_height": height}
        yield head | {
            "from_name": "box",
            "type": "rectanglelabels",
            "value": place | {"rectanglelabels": [region.label]},
        }
        if region.id is not None:
            yield head | {"from_name": "id", "type": "number", "value": place | {"number": region.id}}
    for subject, thing, predicates in frame.links:
        said = [labels[family, name] for family, names in predicates.items() for name in (*names,) or (None,)]
        yield {
            "type": "relation",
            "from_id": f"box{subject}",
            "to_id": f"box{thing}",
            "direction": "right",
            "labels": said,
        }


class _Place(Foreign):
    x: float = 0
    y: float = 0
    width: float = 0
    height: float = 0
    rotation: float = 0

    def region(self, labels: Sequence[str], id: int | None) -> Region:
        if len(labels) != 1:
            raise InputError(f"the box at {self.x:.0f}%, {self.y:.0f}% has {len(labels)} labels, and needs one")
        return Region(labels[0], (self.x, self.y, self.x + self.width, self.y + self.height), id, self.rotation)


class _Key(_Place):
    frame: int
    time: float | None = None
    enabled: bool = True


class _Value(_Place):
    rectanglelabels: list[str] = Field(default_factory=list)
    labels: list[str] = Field(default_factory=list)
    number: float | None = None
    sequence: list[_Key] = Field(default_factory=list)
    frames: int = Field(default=0, alias="framesCount")
    duration: float = 0


class _Result(Foreign):
    type: str
    id: str = ""
    from_name: str = ""
    value: _Value = _Value()
    original_width: int | None = None
    original_height: int | None = None
    from_id: str = ""
    to_id: str = ""
    direction: str = "right"
    labels: list[str] | None = None


class _Annotation(Foreign):
    result: list[_Result]
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(Foreign):
    data: dict[str, Any]
    annotations: list[_Annotation] = Field(default_factory=list)
    predictions: list[_Annotation | int] = Field(default_factory=list)

    def name(self) -> str:
        """Of its picture or video, less the code that Label Studio puts before an upload's."""
        texts = (value for value in (self.data.get("image"), *self.data.values()) if isinstance(value, str))
        if (address := next((text for text in texts if re.search(r"\.\w{2,5}(\?|$)", text)), None)) is None:
            raise InputError("its data name no picture or video")
        name = unquote(re.sub(r"\?(?!d=).*", "", address)).replace("\\", "/").rpartition("?d=")[2]
        return re.sub(r".*/upload/(\d+/)?[0-9a-f]{8}-", "", name)


def read(path: Path, vocabulary: Vocabulary, notes: list[str]) -> list[Markup]:
    data = parse_json(decode(path.read_bytes()))
    tasks = []
    for number, one in enumerate(data if isinstance(data, list) else [data], 1):
        if not isinstance(one, dict) or "data" not in one:
            raise InputError("not Label Studio's tasks. Export as JSON: the other formats leave the relations out")
        with located(f"task {number}"):
            tasks.append((task := _Task.from_data(one), task.name()))
    is_draft, frames, skipped = not any(task.annotations for task, _ in tasks), list[Markup](), 0
    for task, name in tasks:
        done = [one for one in (task.predictions if is_draft else task.annotations) if isinstance(one, _Annotation)]
        if done := [one for one in done if not one.was_cancelled]:
            with located(name):
                frames += _frames(
                    name, max(done[::-1], key=lambda one: (one.ground_truth, one.updated_at or "")).result, vocabulary
                )
        skipped += not done
    if skipped:
        notes.append(f"{skipped:,} tasks that nobody has submitted were left out.")
    return frames


def _frames(name: str, results: Sequence[_Result], vocabulary: Vocabulary) -> list[Markup]:
    ids = {one.id: int(one.value.number) for one in results if one.from_name == "id" and one.value.number is not None}
    apart = {one.id: one.value.labels for one in results if one.type == "labels"}
    links = [link for one in results if one.type == "relation" for link in _links(one, vocabulary)]
    still, frames = Markup(name, links=links, percent=True), dict[int, Markup]()
    for number, one in enumerate(results):
        key, value = one.id or str(number), one.value
        labels = value.rectanglelabels or value.labels or apart.get(key, [])
        if one.type in ("rectanglelabels", "rectangle"):
            still.regions[key] = value.region(labels, ids.get(key))
            if one.original_width and one.original_height:
                still.size = one.original_width, one.original_height
        elif one.type == "videorectangle":
            id = ids.get(key, zlib.crc32(key.encode()))
            keys = [Keyframe(k.frame - 1, k.region(labels, id), True, k.enabled) for k in value.sequence]
            for n, region, *_ in interpolated(keys, value.frames):
                frames.setdefault(n, Markup(name, frame=n, rate=_rate(value), percent=True)).regions[key] = region
    every = {key for frame in frames.values() for key in frame.regions}
    for frame in frames.values():  # An arrow between two tracks holds wherever both are.
        frame.links = [link for link in links if all(key in frame.regions or key not in every for key in link[:2])]
    return [frames[frame] for frame in sorted(frames)] or [still]


def _rate(track: _Value) -> float | None:
    """The project's `frameRate`, which is 24 unless it was set, whatever the video's."""
    last = max(track.sequence, key=lambda key: key.frame)
    return (
        track.frames / track.duration
        if track.frames and track.duration
        else last.frame / last.time
        if last.time
        else None
    )


def _links(arrow: _Result, vocabulary: Vocabulary) -> Iterator[Link]:
    known, predicates = predicate_labels(vocabulary), dict[str, list[str]]()
    by_key = {name_key(label): meaning for label, meaning in known.items()}
    for label in arrow.labels or ():
        if name_key(label) not in by_key:
            raise InputError(f"unknown relation label {label!r}; {suggest(label, known)}")
        family, name = by_key[name_key(label)]
        predicates.setdefault(family, []).extend([name] if name else [])
    if arrow.direction != "left":
        yield Link(arrow.from_id, arrow.to_id, predicates)
    if arrow.direction != "right":
        yield Link(arrow.to_id, arrow.from_id, predicates)
