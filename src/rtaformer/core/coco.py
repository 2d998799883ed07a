"""Which of DETR's COCO classes count towards which objects of a vocabulary."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rtaformer.core.vocabulary import Vocabulary, name_key

COCO_CLASSES, COCO_PERSON = 92, 1
"""DETR's logits: COCO's ids from 0 to 90, and "no object"."""

# By id. A dash is an id that COCO never labels, or the person.
COCO_NAMES = """
- - bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant - stop_sign parking_meter bench
bird cat dog horse sheep cow elephant bear zebra giraffe - backpack umbrella - - handbag tie suitcase frisbee skis
snowboard sports_ball kite baseball_bat baseball_glove skateboard surfboard tennis_racket bottle - wine_glass cup fork
knife spoon bowl banana apple sandwich orange broccoli carrot hot_dog pizza donut cake chair couch potted_plant bed -
dining_table - - toilet - tv laptop mouse remote keyboard cell_phone microwave oven toaster sink refrigerator - book
clock vase scissors teddy_bear hair_drier toothbrush
""".split()  # noqa: SIM905
# Action Genome's names for them, which serve where a vocabulary lacks COCO's own.
_WIDER = {
    "bag": "backpack handbag suitcase",
    "cup/glass/bottle": "bottle wine_glass cup",
    "dish": "bowl",
    "food": "banana apple orange broccoli carrot hot_dog pizza donut cake",
    "phone/camera": "cell_phone",
    "sofa/couch": "couch",
    "table": "dining_table",
    "television": "tv",
}


def find_object(name: str, vocabulary: Vocabulary) -> int | None:
    """The object of this name or, for one of COCO's, the wider one that it counts towards."""
    wider = (wider for wider, narrow in _WIDER.items() if name_key(name) in map(name_key, narrow.split()))
    return next((index for index in map(vocabulary.object_names.find, (name, *wider)) if index is not None), None)


def class_map(vocabulary: Vocabulary) -> NDArray[np.float32]:
    """[COCO_CLASSES, C], 1 where a COCO class counts towards an object of ours."""
    return _class_map(vocabulary).copy()


@lru_cache(8)
def _class_map(vocabulary: Vocabulary) -> NDArray[np.float32]:
    table = np.zeros((COCO_CLASSES, len(vocabulary.objects)), np.float32)
    for category, name in enumerate(COCO_NAMES):
        if name != "-" and (index := find_object(name, vocabulary)) is not None:
            table[category, index] = 1
    return table
