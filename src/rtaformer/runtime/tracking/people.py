"""Follows people by where they are heading and by their colours."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rtaformer.core.boxes import Floats, nested, unrepeated
from rtaformer.core.graph import NO_ID, Entities, SceneGraph
from rtaformer.runtime.tracking.scene import Scene
from rtaformer.runtime.tracking.tracks import Track, assign, carried_over, centres, columns, diagonals, has_left

STRIDE = 1.0
"""How far someone may be from where they were expected, in body sizes, and as much again for each second unseen."""
UNLIKE, ALIKE = 0.3, 0.7
"""Someone less like a track than the first never continues it. One that has left, or is far off, needs the second."""
COLOURS = 3.0
"""In body sizes, what wholly different colours cost."""
ONE_PERSON = 0.6
"""Two pairs have one subject if this share of the smaller box lies in the larger."""


@dataclass(eq=False, kw_only=True)
class Person(Track):
    look: Floats
    velocity: Floats = field(default_factory=lambda: np.zeros(2))


def subjects_of(graph: SceneGraph, least: float) -> Entities:
    """Each person once, for a network that boxes them anew for each of their pairs."""
    subjects = graph.entities.select(graph.ends[graph.distinct(least), 0])
    alike = (subjects.classes[:, None] == subjects.classes) & ~subjects.told_apart()
    return subjects.select(np.flatnonzero(unrepeated(alike & (nested(subjects.boxes) > ONE_PERSON))))


class People:
    def __init__(self, new_id: Callable[[], int]) -> None:
        self._new_id, self._tracks = new_id, list[Person]()

    def follow(self, found: Entities, boxes: Floats, time: float, scene: Scene, shift: Floats | None) -> list[Person]:
        """A track for each of those `found`, whose `boxes` are in shares."""
        self._tracks = carried_over(self._tracks, time, shift)
        looks = np.array([scene.look(box) for box in boxes])
        matched = self._match(found, boxes, looks, time) if self._tracks and len(found) else {}
        alone = (nested(boxes) > 0.3).sum(1) <= 1
        for row, (id, kind) in enumerate(zip(found.ids.tolist(), found.classes.tolist(), strict=True)):
            if person := matched.get(row):
                step = (centres(boxes[row]) - centres(person.box)) / max(time - person.seen_at, 1e-3)
                person.velocity = (person.velocity + step) / 2
                share = 0.2 * alone[row]  # A box that overlaps another holds some of that person's colours.
                person.look = np.sqrt((1 - share) * person.look**2 + share * looks[row] ** 2)
            else:
                person = Person(self._new_id() if id == NO_ID else id, kind, boxes[row], id != NO_ID, look=looks[row])
                self._tracks.append(matched.setdefault(row, person))
            person.box, person.seen_at, person.missed = boxes[row], time, 0
        return [matched[row] for row in range(len(found))]

    def _match(self, found: Entities, boxes: Floats, looks: Floats, time: float) -> dict[int, Person]:
        """Every table here is [tracks, people]."""
        was, velocity, look, seen_at, kind, id, given = columns(
            self._tracks, "box", "velocity", "look", "seen_at", "kind", "id", "given"
        )
        unseen, left = time - seen_at, np.array([[has_left(track, time)] for track in self._tracks])
        expected = centres(was) + velocity * unseen.clip(max=1)[..., None]
        apart = np.linalg.norm(expected - centres(boxes), axis=-1) / np.maximum(diagonals(was), diagonals(boxes))
        likeness = (look * looks).sum(-1)
        near = ~left & (apart < STRIDE * (0.5 + unseen))
        allowed = (kind == found.classes) & (likeness > np.where(near, UNLIKE, ALIKE))
        allowed = np.where(given | (found.ids != NO_ID), given & (id == found.ids), allowed)
        cost = apart.clip(max=1) + COLOURS * (1 - likeness) + 0.3 * unseen.clip(max=2)
        return assign(self._tracks, cost, allowed)
