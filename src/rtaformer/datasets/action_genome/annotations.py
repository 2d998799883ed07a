"""Reads either form of the annotations, the official pickles or OED's JSON, into the same records."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from rtaformer.core.errors import InputError, located
from rtaformer.core.schema import parse_json
from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.datasets.action_genome.unpickle import load_pickle
from rtaformer.io.files import decode

OBJECTS, PEOPLE = "object_bbox_and_relationship.pkl", "person_bbox.pkl"
COCO_STYLE = {"train": "ag_train_coco_style.json", "test": "ag_test_coco_style.json"}

Box = list[float]


class Seen(NamedTuple):
    """A visible object."""

    name: str
    box: Box
    predicates: dict[str, list[str]]


class Record(NamedTuple):
    video: str
    """The file's name, such as `001YG.mp4`."""
    number: int
    """The frame's, counted from 1."""
    split: str
    size: list[int] | None
    person: Box | None
    objects: list[Seen]
    invisible: int = 0


def _folder(root: Path) -> Path:
    return root / "annotations" if (root / "annotations").is_dir() else root


def annotation_files(root: Path) -> list[Path]:
    return [_folder(root) / name for name in (OBJECTS, PEOPLE, *COCO_STYLE.values())]


def read_annotations(root: Path) -> list[Record]:
    folder = _folder(root)
    if (folder / OBJECTS).exists() and (folder / PEOPLE).exists():
        return list(_official(folder / OBJECTS, folder / PEOPLE))
    found = {split: folder / name for split, name in COCO_STYLE.items() if (folder / name).exists()}
    if not found:
        missing = " or ".join(name for name in (OBJECTS, PEOPLE) if not (folder / name).exists())
        raise InputError(f"{folder}: has no {missing}, and none of OED's {' and '.join(COCO_STYLE.values())}")
    return [record for split, path in found.items() for record in _coco_style(path, split)]


@contextmanager
def _entry(where: object) -> Iterator[None]:
    with located(where):
        try:
            yield
        except InputError:
            raise
        except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(f"not laid out as Action Genome's annotations are ({error!r})") from None


def _key(key: str) -> tuple[str, int]:
    """The name becomes a path, so it may not lead anywhere else."""
    found = re.fullmatch(r"(?:frames/)?(\w[\w.-]*)/(\d{1,9})\.\w+", key)
    if not found or int(found[2]) < 1:
        raise InputError("expected a frame key such as 001YG.mp4/000089.png, numbered from 1")
    return found[1], int(found[2])


def _plain(values: Any) -> Any:
    return values.tolist() if hasattr(values, "tolist") else values


def _box(values: Any, sized: bool) -> Box:
    x1, y1, x2, y2 = map(float, _plain(values))
    box = [x1, y1, x1 + x2, y1 + y2] if sized else [x1, y1, x2, y2]
    if not (-1e6 < box[0] <= box[2] < 1e6 and -1e6 < box[1] <= box[3] < 1e6):
        raise InputError(f"the box {[x1, y1, x2, y2]} is inverted or not finite")
    return box


def _seen(name: str, box: Any, lists: list[Any]) -> Seen:
    predicates = {
        family.name: [family.predicates[family.names.index(predicate)] for predicate in names]
        for family, names in zip(ACTION_GENOME.families, lists, strict=True)
        if names
    }
    return Seen(ACTION_GENOME.objects[ACTION_GENOME.object_names.index(name)], _box(box, sized=True), predicates)


def _official(objects_path: Path, people_path: Path) -> Iterator[Record]:
    people, people_file = {}, load_pickle(people_path)
    with _entry(people_path):
        for key, entry in people_file.items():
            with _entry(key):
                boxes = _plain(entry["bbox"])
                size = [int(side) for side in _plain(entry["bbox_size"])] if boxes else None
                people[key] = size, _box(boxes[0], sized=False) if boxes else None
    del people_file
    objects = load_pickle(objects_path)
    with _entry(objects_path):
        for key, entries in objects.items():
            with _entry(key):
                split = entries[0]["metadata"]["set"]
                if split not in COCO_STYLE:
                    raise InputError(f"its set is {split!r}, not train or test")
                if key not in people:
                    raise InputError(f"is not in {people_path.name}; the two files are of different releases")
                visible = [
                    _seen(
                        entry["class"], entry["bbox"], [entry[f"{f.name}_relationship"] for f in ACTION_GENOME.families]
                    )
                    for entry in entries
                    if entry["visible"]
                ]
                yield Record(*_key(key), split, *people[key], visible, len(entries) - len(visible))


def _coco_style(path: Path, split: str) -> Iterator[Record]:
    with _entry(path):
        data = parse_json(decode(path.read_bytes()))
        classes = dict(enumerate((ACTION_GENOME.subject, *ACTION_GENOME.objects), 1))
        predicates = dict(enumerate(ACTION_GENOME.predicates))
        by_image = defaultdict(list)
        for entry in data["annotations"]:
            by_image[entry["image_id"]].append(entry)
        for image in data["images"]:
            with _entry(image["file_name"]):
                entries = by_image[image["id"]]
                people = [_box(entry["bbox"], sized=True) for entry in entries if entry["category_id"] == 1]
                objects = [
                    _seen(
                        classes[entry["category_id"]],
                        entry["bbox"],
                        [
                            [predicates[i] for i in entry[key]]
                            for key in ("attention_rel", "spatial_rel", "contact_rel")
                        ],
                    )
                    for entry in entries
                    if entry["category_id"] != 1
                ]
                size = [int(image["width"]), int(image["height"])]
                yield Record(*_key(image["file_name"]), split, size, next(iter(people), None), objects)
