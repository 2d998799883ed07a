"""One frame as a labelling tool holds it: boxes, and arrows between them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rtaformer.core.boxes import from_corners, paired_iou
from rtaformer.core.errors import InputError
from rtaformer.core.graph import NO_ID, SceneGraph
from rtaformer.core.vocabulary import Vocabulary

MAX_FRAMES = 1_000_000
SKEW = 0.5
"""Degrees. A box that is turned by less was only nudged."""


class Region(NamedTuple):
    label: str
    box: Sequence[float]
    id: int | None = None
    rotation: float = 0.0


class Link(NamedTuple):
    subject: str
    object: str
    """Keys of `Markup.regions`."""
    predicates: dict[str, list[str]]


@dataclass
class Markup:
    name: str
    """Of its picture or its video, as the tool has it."""
    size: tuple[int, int] | None = None
    regions: dict[str, Region] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    frame: int | None = None
    """In a video, from 0."""
    rate: float | None = None
    """The frames a second at which the tool counted, if it does not know the video's own."""
    percent: bool = False
    """Its boxes are in percent of the picture's sides."""

    def __str__(self) -> str:
        return self.name if self.frame is None else f"frame {self.frame} of {self.name}"

    @classmethod
    def of(cls, label: SceneGraph, name: str, size: tuple[int, int]) -> "Markup":
        entities, vocabulary = label.entities, label.vocabulary
        columns = zip(entities.names, entities.boxes.tolist(), entities.ids.tolist(), strict=True)
        regions = {
            str(row): Region(name, box, None if id == NO_ID else id) for row, (name, box, id) in enumerate(columns)
        }
        links = []
        for (subject, thing), holds, labelled in zip(
            label.ends.tolist(), label.predicates, label.labelled, strict=True
        ):
            families = zip(vocabulary.families, vocabulary.spans, labelled, strict=True)
            said = {f.name: [f.predicates[n] for n in np.flatnonzero(holds[span])] for f, span, on in families if on}
            links.append(Link(str(subject), str(thing), said))
        return cls(name, size, regions, links)

    def link_to_nearest(self, vocabulary: Vocabulary) -> None:
        """For boxes alone: each thing goes with the subject that it overlaps most, or else is nearest to."""
        people = [key for key, one in self.regions.items() if _class(one, vocabulary) == vocabulary.subject_class]
        boxes = np.array([self.regions[key].box for key in people], float)
        for key in (key for key in self.regions if people and key not in people):
            own = np.array(self.regions[key].box, float)
            apart = np.hypot(*(from_corners(boxes) - from_corners(own))[:, :2].T)
            self.links.append(Link(people[np.lexsort((apart, -paired_iou(boxes, own)))[0]], key, {}))

    def unlinked(self, vocabulary: Vocabulary) -> int:
        """How many things are in no pair, and so in no label line."""
        loose = self.regions.keys() - {key for link in self.links for key in link[:2]}
        return sum(_class(self.regions[key], vocabulary) != vocabulary.subject_class for key in loose)

    def pairs(self, vocabulary: Vocabulary, size: tuple[int, int] | None) -> Iterator[dict[str, Any]]:
        """As a label line has them. Arrows between the same two boxes are one pair."""
        for region in self.regions.values():
            _class(region, vocabulary)
            if min(region.rotation % 360, -region.rotation % 360) > SKEW:
                raise InputError(f"the {region.label} is rotated by {region.rotation:g}°; boxes must be upright")
        merged: dict[tuple[str, str], dict[str, list[str]]] = {}
        for subject, thing, predicates in self.links:
            if gone := [key for key in (subject, thing) if key not in self.regions]:
                left = "".join(f" of the {self.regions[key].label}" for key in (subject, thing) if key not in gone)
                raise InputError(f"a relation{left} leads to the box {gone[0]!r}, which has been deleted")
            if _class(self.regions[thing], vocabulary) >= len(vocabulary.objects):  # It can only be a subject.
                subject, thing = thing, subject
            for family, names in predicates.items():
                own = merged.setdefault((subject, thing), {})
                own[family] = list(dict.fromkeys([*own.get(family, ()), *names]))
            merged.setdefault((subject, thing), {})
        scale = np.multiply(size * 2, 0.01) if self.percent and size else 1
        for keys, predicates in merged.items():
            pair: dict[str, Any] = {"predicates": predicates}
            for role, region in zip(("subject", "object"), map(self.regions.__getitem__, keys), strict=True):
                box = np.multiply(region.box, scale).round(4).tolist()
                pair |= {role: region.label, f"{role}_id": region.id, f"{role}_box": box}
            yield pair


def _class(region: Region, vocabulary: Vocabulary) -> int:
    try:
        return vocabulary.class_names.index(region.label)
    except InputError as error:
        advice = "A name of your own goes into the vocabulary.json of --data, or one beside this export"
        raise InputError(f"{str(error).replace('class', 'label', 1)}\n{advice}") from None


def predicate_labels(vocabulary: Vocabulary) -> dict[str, tuple[str, str | None]]:
    """For a tool with one list of them: each label's family and predicate. None says that none of a family holds."""
    uses, labels = Counter(vocabulary.predicates), dict[str, tuple[str, str | None]]()
    for family in vocabulary.families:
        labels |= {
            name if uses[name] == 1 else f"{family.name}: {name}": (family.name, name) for name in family.predicates
        }
        labels |= {} if family.exclusive else {f"{family.name}: (none)": (family.name, None)}
    return labels


class Keyframe(NamedTuple):
    frame: int
    region: Region
    visible: bool
    lasts: bool
    """The track goes on from it, to the next keyframe or else to the end."""
    extra: Any = None


def interpolated(keyframes: Sequence[Keyframe], end: int, step: int = 1) -> Iterator[Keyframe]:
    """Every frame of a track before `end`. Boxes move in a line, and all else holds until the next keyframe."""
    keys = sorted(keyframes, key=lambda key: key.frame)
    if keys and not 0 <= keys[0].frame <= max(end, keys[-1].frame) <= MAX_FRAMES:
        raise InputError(f"a track of {keys[0].region.label} has frames before the first, or past {MAX_FRAMES:,}")
    for key, following in zip(keys, [*keys[1:], None], strict=False):
        stop, goal = (following.frame, following.region.box) if following else (max(end, key.frame + 1), key.region.box)
        for frame in range(key.frame, stop if key.lasts else key.frame + 1, step) if key.visible else ():
            share = (frame - key.frame) / max(1, stop - key.frame)
            box = [a + (b - a) * share for a, b in zip(key.region.box, goal, strict=True)]
            yield key._replace(frame=frame, region=key.region._replace(box=box))
