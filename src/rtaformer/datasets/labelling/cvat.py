"""CVAT's XML, version 1.1, for images and for video.

CVAT has no arrows. So a pair is its object's box, whose attributes name the subject's box and the predicates.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, ParseError, SubElement, indent, parse

from rtaformer.core.errors import InputError, located
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.datasets.labelling.markup import Keyframe, Link, Markup, Region, interpolated
from rtaformer.io.files import write_json

SUFFIX = ".xml"
UNKNOWN, NONE = "?", "(none)"
CORNERS = "xtl", "ytl", "xbr", "ybr"
GUIDE = """1. Create a task. Paste `labels.json` under Labels > Raw, and add the pictures in `images/`.
2. Choose Actions > Upload annotations, the format CVAT 1.1, and `annotations.xml`.
3. Correct the boxes. An object's attributes are its predicates, where `?` leaves a family unlabelled. `subject` is
   the `id` of its subject's box, and may be empty where there is one person. For two subjects, copy the box.
4. Choose Actions > Export task dataset, and CVAT for images 1.1.
"""

Box = tuple[Region, dict[str, str]]
"""With its attributes."""


def write(folder: Path, frames: Sequence[Markup], vocabulary: Vocabulary) -> None:
    links = [link for frame in frames for link in frame.links]
    slots = {}
    for family in vocabulary.families:
        most = max([2 - family.exclusive, *(len(link.predicates.get(family.name, ())) for link in links)])
        slots[family.name] = [family.name, *(f"{family.name} {number}" for number in range(2, most + 1))]
    labels = _labels(vocabulary, slots)
    write_json(folder / "labels.json", labels)

    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    _describe(SubElement(root, "meta"), {"task": {"size": len(frames), "mode": "annotation", "labels": labels}})
    for number, frame in enumerate(sorted(frames, key=lambda frame: frame.name)):
        assert frame.size
        image = SubElement(
            root, "image", id=str(number), name=frame.name, width=str(frame.size[0]), height=str(frame.size[1])
        )
        for region, attributes in _boxes_of(frame, vocabulary, slots):
            corners = {name: f"{value:.2f}" for name, value in zip(CORNERS, region.box, strict=True)}
            box = SubElement(image, "box", corners, label=region.label, occluded="0", z_order="0")
            for name, value in attributes.items():
                SubElement(box, "attribute", name=name).text = value
    indent(root)
    ElementTree(root).write(folder / "annotations.xml", "utf-8", xml_declaration=True)


def _labels(vocabulary: Vocabulary, slots: dict[str, list[str]]) -> list[dict[str, Any]]:
    def attribute(name: str, *values: str) -> dict[str, Any]:
        kind = "select" if len(values) > 1 else "text"
        return {"name": name, "mutable": name != "id", "input_type": kind, "default_value": values[0], "values": values}

    of_objects = [attribute("subject", "")] + [
        attribute(slot, UNKNOWN, *family.predicates, *[NONE] * (slot == family.name and not family.exclusive))
        for family in vocabulary.families
        for slot in slots[family.name]
    ]
    return [
        {
            "name": name,
            "type": "rectangle",
            "attributes": [attribute("id", ""), *of_objects * (name in vocabulary.objects)],
        }
        for name in vocabulary.classes
    ]


def _describe(parent: Element, values: dict[str, Any]) -> None:
    for key, value in values.items():
        child = SubElement(parent, key)
        if isinstance(value, dict):
            _describe(child, value)
        elif isinstance(value, list):
            for one in value:
                _describe(child, {key.removesuffix("s"): one})
        else:
            child.text = "\n".join(value) if isinstance(value, tuple) else str(value)


def _boxes_of(frame: Markup, vocabulary: Vocabulary, slots: dict[str, list[str]]) -> Iterator[Box]:
    """A subject with no id gets a name that is no number, which holds for this frame alone."""
    subjects = {link.subject for link in frame.links}
    ids = {key: f"s{key}" * (key in subjects) if one.id is None else str(one.id) for key, one in frame.regions.items()}
    for key, region in frame.regions.items():
        links = [link for link in frame.links if link.object == key]
        if not links:
            yield region, {"id": ids[key]}
        for link in links:
            kind = frame.regions[link.subject].label
            said = {"id": ids[key], "subject": f"{kind} " * (kind != vocabulary.subject) + ids[link.subject]}
            for family, names in slots.items():
                values = (link.predicates[family] or [NONE]) if family in link.predicates else []
                said |= dict(zip(names, values + [UNKNOWN] * len(names), strict=False))
            yield region, said


def read(path: Path, vocabulary: Vocabulary, notes: list[str]) -> list[Markup]:
    try:
        root = parse(path).getroot()
        if root.tag != "annotations":
            raise InputError("not CVAT's XML; export as CVAT for images 1.1, or CVAT for video 1.1")
        if others := sum(shape.tag != "box" for parent in root if parent.tag != "meta" for shape in parent):
            notes.append(f"{others:,} shapes and tags that are not rectangles were left out.")
        frames = [*_images(root), *_tracks(root)]
    except ParseError as error:
        raise InputError(f"not valid XML ({error})") from None
    except KeyError as error:
        raise InputError(f"an element lacks its {error} attribute") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"a number is expected ({error})") from None
    for frame, boxes in frames:
        with located(frame):
            _relate(frame, boxes, vocabulary)
    return [frame for frame, _ in frames]


def _box(shape: Element, label: str, id: str = "") -> Box:
    attributes = {"id": id} | {
        one.attrib["name"]: text for one in shape.iter("attribute") if (text := (one.text or "").strip())
    }
    number = re.fullmatch(r"(-?\d+)(\.0*)?", attributes["id"])
    corners = [float(shape.attrib[name]) for name in CORNERS]
    return Region(label, corners, int(number[1]) if number else None, float(shape.get("rotation", 0))), attributes


def _task(root: Element, element: Element) -> Element:
    """A project has several."""
    tasks = [*root.iterfind("meta//task"), *root.iterfind("meta/job"), root]
    return next((task for task in tasks if task.findtext("id") == element.get("task_id", "")), tasks[0])


def _video(root: Element, task: Element) -> str:
    return task.findtext("source") or root.findtext("meta/source") or task.findtext("name") or "video"


def _images(root: Element) -> Iterator[tuple[Markup, list[Box]]]:
    for image in root.iterfind("image"):
        size = int(image.get("width") or 0), int(image.get("height") or 0)
        frame = Markup(image.attrib["name"], size if all(size) else None)
        if of_video := re.fullmatch(r"frame_(\d+)", frame.name):  # A picture's name has its suffix.
            frame.name, frame.frame = _video(root, _task(root, image)), int(of_video[1])
        yield frame, [_box(shape, shape.attrib["label"]) for shape in image.iterfind("box")]


def _tracks(root: Element) -> Iterator[tuple[Markup, list[Box]]]:
    boxes: dict[Element, dict[int, list[Box]]] = defaultdict(lambda: defaultdict(list))
    for track in root.iterfind("track"):
        task = _task(root, track)
        step = max(1, int(re.sub(r"\D", "", task.findtext("frame_filter") or "") or 1))
        stop, keys, id = int(task.findtext("stop_frame") or 0), [], track.get("id", "")
        for shape in track.iterfind("box"):
            region, attributes = _box(shape, track.attrib["label"], id)
            keys.append(Keyframe(int(shape.attrib["frame"]), region, shape.get("outside") != "1", True, attributes))
        # CVAT writes a lone shape as a track too, and gives it no end in the last frame but one.
        end = stop + 1 if keys and max(key.frame for key in keys) + step < stop else 0
        every = list(interpolated(keys, end, step))
        for key in every:
            is_lone = len(every) == 1 and key.extra["id"] is id
            boxes[task][key.frame].append((key.region._replace(id=None) if is_lone else key.region, key.extra))
    for task, frames in boxes.items():
        stated = [
            int(task.findtext(key) or root.findtext(f"meta/{key}") or 0)
            for key in ("original_size/width", "original_size/height")
        ]
        size = (stated[0], stated[1]) if all(stated) else None
        yield from ((Markup(_video(root, task), size, frame=frame), own) for frame, own in sorted(frames.items()))


def _relate(frame: Markup, boxes: Sequence[Box], vocabulary: Vocabulary) -> None:
    frame.regions = {str(row): region for row, (region, _) in enumerate(boxes)}
    for row, (_, attributes) in enumerate(boxes):
        predicates: dict[str, list[str]] = {}
        for slot, value in attributes.items():
            family = slot if vocabulary.family_names.find(slot) is not None else re.sub(r" \d+$", "", slot)
            if vocabulary.family_names.find(family) is not None and value != UNKNOWN:
                predicates.setdefault(family, []).extend([value] * (value != NONE))
        if predicates or "subject" in attributes:
            frame.links.append(Link(_subject_of(row, boxes, vocabulary), str(row), predicates))


def _subject_of(thing: int, boxes: Sequence[Box], vocabulary: Vocabulary) -> str:
    """Its row or, if it is gone, what was asked for. An id alone means a usual subject before any other class."""
    named, usual, others = boxes[thing][1].get("subject"), dict[object, int](), dict[object, int]()
    for row, (region, attributes) in enumerate(boxes):
        is_usual = vocabulary.class_names.find(region.label) == vocabulary.subject_class
        if row != thing and (named in (attributes["id"], f"{region.label} {attributes['id']}") if named else is_usual):
            (usual if is_usual else others).setdefault((region.label, *region.box), row)  # A copy is the same box.
    if len(rows := list((usual or others).values())) > 1:
        raise InputError(f"the {boxes[thing][0].label} could be with {len(rows)} boxes; give the id of one as subject")
    return str(rows[0]) if rows else f"id {named}" if named else vocabulary.subject
