"""Which of DETR's COCO classes count towards which objects of a vocabulary."""

import torch
from torch import Tensor

from rtaformer.core.vocabulary import Vocabulary

COCO_CLASSES, COCO_PERSON = 92, 1
"""DETR's logits: COCO's ids from 0 to 90, and "no object"."""

# By id. A dash is an id that COCO never labels, or the person.
_NAMES = """
- - bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant - stop_sign parking_meter bench
bird cat dog horse sheep cow elephant bear zebra giraffe - backpack umbrella - - handbag tie suitcase frisbee skis
snowboard sports_ball kite baseball_bat baseball_glove skateboard surfboard tennis_racket bottle - wine_glass cup fork
knife spoon bowl banana apple sandwich orange broccoli carrot hot_dog pizza donut cake chair couch potted_plant bed -
dining_table - - toilet - tv laptop mouse remote keyboard cell_phone microwave oven toaster sink refrigerator - book
clock vase scissors teddy_bear hair_drier toothbrush
"""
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


def class_map(vocabulary: Vocabulary) -> Tensor:
    """[COCO_CLASSES, C], 1 where a COCO class counts towards an object of ours."""
    table = torch.zeros(COCO_CLASSES, len(vocabulary.objects))
    for category, name in enumerate(_NAMES.split()):
        names = [name, *(wider for wider, narrow in _WIDER.items() if name in narrow.split())] if name != "-" else []
        found = [index for index in map(vocabulary.object_names.find, names) if index is not None]
        table[category, found[:1]] = 1
    return table
