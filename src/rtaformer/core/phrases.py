"""The words that a text encoder is asked for, for each name."""

TEMPLATES = (
    "a photo of a {}",
    "a person holding a {}",
    "a person using a {}",
    "a person sitting on a {}",
    "a person lying on a {}",
    "a person opening a {}",
)
"""The first names a box. All of them are compared with the whole crop."""
ACTION = "a person {} something"
"""For a predicate, which is compared with the whole crop too."""

SYNONYMS = 3
_PLAIN = {
    "bag": "plastic bag, handbag, shopping bag",
    "box": "box, cardboard box",
    "broom": "broom, mop",
    "chair": "chair, stool",
    "closet/cabinet": "closet, cabinet, cupboard",
    "clothes": "piece of clothing, pile of laundry, jacket",
    "cup/glass/bottle": "cup, glass of water, bottle",
    "dish": "plate, bowl, pan",
    "food": "food, snack, bag of chips",
    "groceries": "bag of groceries",
    "light": "lamp, light switch",
    "medicine": "pill bottle, medicine",
    "paper/notebook": "sheet of paper, notebook",
    "phone/camera": "cell phone, camera",
    "picture": "framed picture",
    "table": "table, desk, kitchen counter",
    "vacuum": "vacuum cleaner",
}
"""For Action Genome's classes that are wider than their names, or whose names mean other things too."""

OTHER_THINGS = [
    "person",
    "hand",
    "face",
    "wall",
    "ceiling",
    "ground",
    "staircase",
    "sink",
    "stove",
    "toilet",
    "washing machine",
    "plant",
    "dog",
    "car",
    "bicycle",
    "pen",
    "knife",
    "spoon",
    "toothbrush",
    "cigarette",
    "guitar",
    "umbrella",
    "keyboard",
    "remote control",
    "toy",
    "ball",
    "hat",
]
"""With Action Genome's objects, what every name is weighed against."""

SUPPORTS = ("bed", "blanket", "chair", "floor", "pillow", "sofa/couch", "table")
"""Of Action Genome's objects, those that may be under a person."""
ONLY_WITH = {
    "lying_on": SUPPORTS,
    "sitting_on": ("bed", "chair", "floor", "sofa/couch"),
    "standing_on": ("chair", "floor"),
    "eating": ("food", "medicine", "sandwich"),
    "drinking_from": ("cup/glass/bottle", "dish", "medicine"),
}
"""A crop's phrases speak of the whole person, and would have them standing on the door or eating their phone."""
CONTRASTS = {"eating": "holding", "drinking_from": "holding", "sitting_on": "standing_on"}
"""The predicates that SigLIP tells well, each from the one that it would otherwise be."""


def synonyms(name: str) -> list[str]:
    """Always `SYNONYMS` of them, with repeats."""
    words = _PLAIN[name].split(", ") if name in _PLAIN else name.replace("_", " ").split("/")
    return (words * SYNONYMS)[:SYNONYMS]
