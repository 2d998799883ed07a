"""Follows things, which stay where they are or go with their person. Each has one name: the best over its track."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rtaformer.core.boxes import Floats, iou, unrepeated
from rtaformer.core.graph import NO_ID, SAME_THING, Entities
from rtaformer.runtime.tracking.tracks import Track, assign, carried_over, centres, columns, diagonals, has_left

REACH = 1.2
"""How far a thing may move about its person from one frame to the next, in body sizes."""
STAYED, RENAMED = 0.3, 0.7
"""The IoU that makes a thing the same one: under its own name, and under another."""
HALF_LIFE = 1.0
"""Seconds, of a frame's vote for a name."""


@dataclass(eq=False, kw_only=True)
class Thing(Track):
    """Its id is `NO_ID` until a frame is sure of it."""

    owner: int = NO_ID
    offset: Floats = field(default_factory=lambda: np.zeros(2))
    """From its owner's centre to its own."""
    votes: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))

    def answers_to(self, kind: int, score: float, time: float) -> bool:
        """Count a frame's vote. Once another name leads, what is there is another thing."""
        for name in self.votes:
            self.votes[name] *= 0.5 ** ((time - self.seen_at) / HALF_LIFE)
        self.votes[kind] += score
        return self.votes[kind] <= self.votes[self.kind]


class Things:
    def __init__(self) -> None:
        self._tracks: list[Thing] = []

    def follow(
        self, found: Entities, scores: Floats, owners: Sequence[int], bodies: Floats, time: float, shift: Floats | None
    ) -> list[Thing]:
        """A track for the object of each pair, best first. All boxes are in shares, and `bodies` are the subjects'."""
        self._tracks = carried_over(self._tracks, time, shift)
        if not len(found):
            return []
        same = (iou(found.boxes, found.boxes) > SAME_THING) | (found.ids != NO_ID) | np.eye(len(found), dtype=bool)
        same &= (found.classes[:, None] == found.classes) & (found.ids[:, None] == found.ids)
        firsts = np.flatnonzero(unrepeated(same))  # Several people may share one.
        offsets = centres(found.boxes) - centres(bodies)
        theirs = scores[firsts], np.array(owners)[firsts], offsets[firsts], diagonals(bodies)[firsts]
        matched = self._match(found.select(firsts), *theirs, time) if self._tracks else {}
        for column, row in enumerate(firsts.tolist()):
            thing, kind, id = matched.get(column), int(found.classes[row]), int(found.ids[row])
            if not (thing and thing.answers_to(kind, scores[row], time)):
                matched[column] = new = Thing(id, kind, found.boxes[row], id != NO_ID)
                self._tracks = [*(track for track in self._tracks if track is not thing), new]
                new.votes[kind], thing = scores[row], new
            thing.box, thing.seen_at, thing.missed = found.boxes[row], time, 0
            thing.owner, thing.offset = owners[row], offsets[row]
        return [matched[column] for column in same[:, firsts].argmax(1).tolist()]

    def _match(
        self, found: Entities, scores: Floats, owners: Floats, offsets: Floats, sizes: Floats, time: float
    ) -> dict[int, Thing]:
        """Every table here is [tracks, things]."""
        box, offset, owner, kind, id, given = columns(self._tracks, "box", "offset", "owner", "kind", "id", "given")
        here = ~np.array([[has_left(track, time)] for track in self._tracks])
        overlap, named, owned = iou(box[:, 0], found.boxes), kind == found.classes, here & (owner == owners)
        moved, carried = (np.linalg.norm(x, axis=-1) for x in (centres(box) - centres(found.boxes), offset - offsets))
        apart = np.where(owned, np.minimum(moved, carried), moved) / sizes
        allowed = np.where(named, (overlap > STAYED) | owned & (apart < REACH), here & (overlap > RENAMED))
        allowed = np.where(given | (found.ids != NO_ID), given & named & (id == found.ids), allowed)
        sure = scores * (id != NO_ID)  # A faint second box is not to take a thing's id, nor its sightings.
        return assign(self._tracks, apart - overlap - 3 * named - owned - 2 * sure, allowed)
