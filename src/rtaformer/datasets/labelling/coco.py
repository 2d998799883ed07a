"""COCO's detection format, which has boxes and no relations."""

from pathlib import Path

from rtaformer.core.errors import InputError
from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary
from rtaformer.datasets.labelling.markup import Markup, Region
from rtaformer.io.coco_files import read_coco

SUFFIX = ".json"


def vocabulary_of(paths: list[Path]) -> Vocabulary:
    """Their categories, with Action Genome's predicates."""
    names = dict.fromkeys(category.name for path in paths for category in read_coco(path).categories)
    if not (subject := next((name for name in names if name.casefold() == "person"), None)):
        raise InputError("no category is called person. Name the subject in a vocabulary.json beside this file")
    objects = [name for name in names if name != subject]
    return Vocabulary.from_data(ACTION_GENOME.model_dump() | {"subject": subject, "objects": objects})


def read(path: Path, vocabulary: Vocabulary, notes: list[str]) -> list[Markup]:
    coco = read_coco(path)
    names = {category.id: category.name for category in coco.categories}
    frames = {
        one.id: Markup(one.file_name, (one.width, one.height) if one.width and one.height else None)
        for one in coco.images
    }
    for number, one in enumerate(coco.annotations):
        if (frame := frames.get(one.image_id)) is None:
            raise InputError(f"annotations.{number}: image_id {one.image_id!r} is not among the images")
        if one.category_id not in names:
            raise InputError(f"{frame}: category_id {one.category_id} is not among the categories")
        if not one.iscrowd:
            id = one.attributes.track_id if one.track_id is None else one.track_id
            frame.regions[str(number)] = Region(names[one.category_id], one.corners, id, one.attributes.rotation)
    if crowds := sum(one.iscrowd for one in coco.annotations):
        notes.append(f"{crowds:,} boxes of crowds were left out.")
    return list(frames.values())
