"""One frame's scene graph, of entities and the relations between them. Labels and predictions share this type."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rtaformer.core.boxes import Bools, Floats, Ints, iou, nested, unrepeated
from rtaformer.core.coverage import Coverage
from rtaformer.core.events import Event, Interval
from rtaformer.core.vocabulary import Vocabulary

if TYPE_CHECKING:
    import networkx

THRESHOLD = 0.5
"""The score from which a pair is confident, unless the user gives another."""
HOLDS = 0.5
"""The probability from which a predicate holds beside its family's best."""

NO_ID = -1
SAME_THING = 0.5
"""The IoU from which two boxes of one class are taken for one thing."""


class Triplet(NamedTuple):
    """Reads left to right: `person sitting_on chair` and, in a reversed family, `chair beneath person`."""

    subject: str
    predicate: str
    object: str
    score: float


class Signals(NamedTuple):
    """What a network saw of each pair's change since the frame before."""

    previous: Ints
    """[N] the query of that frame which it was compared with."""
    rho: Floats
    """[N] the size of its displacement."""
    trust: Floats
    """[N] its confidence on both frames."""
    change: Floats | None = None
    """[N, F] the change head's probability that each family changed."""
    query: Ints | None = None
    """[N] its own query, if that is not its row."""

    def select(self, pairs: Ints) -> "Signals":
        return Signals._make(None if column is None else column[pairs] for column in self)


@dataclass(frozen=True, eq=False, slots=True)
class Entities:
    """The E people and things of a frame, held as columns."""

    vocabulary: Vocabulary = field(repr=False)
    classes: Ints
    """[E] positions in `vocabulary.classes`."""
    boxes: Floats
    """[E, 4] pixel corners."""
    ids: Ints
    """[E] stay with an entity through its video; `NO_ID` where it has none."""

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def names(self) -> list[str]:
        return [self.vocabulary.classes[index] for index in self.classes]

    def select(self, rows: Ints) -> "Entities":
        return Entities(self.vocabulary, self.classes[rows], self.boxes[rows], self.ids[rows])

    def told_apart(self) -> Bools:
        """[E, E] both have an id, and not the same one."""
        known = self.ids != NO_ID
        return (self.ids[:, None] != self.ids) & known[:, None] & known

    @classmethod
    def joined(cls, parts: Sequence["Entities"]) -> "Entities":
        columns = (np.concatenate([getattr(part, name) for part in parts]) for name in ("classes", "boxes", "ids"))
        return cls(parts[0].vocabulary, *columns)

    def merged(self, order: Ints) -> tuple["Entities", Ints]:
        """Each entity once, as its first row in `order` has it, and where each row went.

        Rows are one entity if they have the same class, and the same id or else the same box.
        """
        # Adding 0 makes one number of 0 and -0, whose bytes differ.
        places = np.column_stack([self.classes, self.boxes]).astype(float, order="C") + 0.0
        keys, ids = places.view((np.void, 5 * places.itemsize)).ravel().tolist(), self.ids
        if (ids != NO_ID).any():
            id_at = {place: id for place, id in zip(keys, ids.tolist(), strict=True) if id != NO_ID}
            known = [id_at.get(place, id) if id == NO_ID else id for place, id in zip(keys, ids.tolist(), strict=True)]
            rows = zip(keys, self.classes.tolist(), known, strict=True)
            keys, ids = [place if id == NO_ID else (kind, id) for place, kind, id in rows], np.array(known, np.intp)
        firsts = {keys[row]: row for row in order[::-1].tolist()}
        first = np.fromiter(map(firsts.__getitem__, keys), np.intp)
        is_first = first == np.arange(len(first))
        kept = Entities(self.vocabulary, self.classes[is_first], self.boxes[is_first], ids[is_first])
        return kept, (is_first.cumsum() - 1)[first]


@dataclass(frozen=True, eq=False, slots=True)
class SceneGraph:
    """Entities, and N pairs of them with the predicates between the two. A label's scores are all 1."""

    video: str
    frame: int
    time: float | None
    size: tuple[int, int] | None
    """Width and height of the upright picture."""
    entities: Entities
    ends: Ints
    """[N, 2] each pair's subject and object, as rows of `entities`."""
    pair_boxes: Floats
    """[N, 2, 4] where each pair saw those two. A one-stage network boxes a person anew for each of their pairs,
    and is scored on those boxes. An entity's own box is that of its best pair."""
    scores: Floats
    """[N] each pair's confidence."""
    predicates: Floats
    """[N, P] probabilities; in a label, how many times the predicate is listed."""
    labelled: Bools
    """[N, F] the families that each pair speaks of."""
    ids: Ints | None = None
    """[N] stay with a pair through its video; `NO_ID` for a query that is too faint to follow, or a duplicate."""
    events: tuple[Event, ...] = ()
    intervals: tuple[Interval, ...] = ()
    """The events that this frame settled, which are of earlier ones, and the intervals that those end."""
    signals: Signals | None = field(default=None, repr=False)
    """Only on a graph that holds every query of a network, in order."""
    coverage: Coverage | None = field(default=None, repr=False)
    """A label's, if its data set is not exhaustive for every name."""
    source: Path | None = None
    origin: str = field(default="", repr=False)
    """The file and line that it was read from, for messages."""

    @classmethod
    def from_pairs(
        cls, vocabulary: Vocabulary, classes: Ints, boxes: Floats, entity_ids: Ints | None = None, **fields: Any
    ) -> "SceneGraph":
        """From each pair's own two ends: `classes` and `entity_ids` [N, 2], and `boxes` [N, 2, 4]."""
        return cls(**_entities_of(vocabulary, classes, boxes, entity_ids, fields["scores"]), **fields)

    def with_entity_ids(self, ids: Ints | None, classes: Ints | None = None) -> "SceneGraph":
        """The same pairs, whose ends have these ids [N, 2], and perhaps these classes, and so make other entities."""
        classes = self.classes if classes is None else classes
        return replace(self, **_entities_of(self.vocabulary, classes, self.pair_boxes, ids, self.scores))

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def key(self) -> tuple[str, int]:
        return self.video, self.frame

    @property
    def vocabulary(self) -> Vocabulary:
        return self.entities.vocabulary

    @property
    def classes(self) -> Ints:
        """[N, 2] of each pair's subject and object."""
        return self.entities.classes[self.ends]

    @property
    def entity_ids(self) -> Ints:
        """[N, 2] of each pair's subject and object."""
        return self.entities.ids[self.ends]

    @property
    def objects(self) -> Ints:
        return self.classes[:, 1]

    @property
    def subject_boxes(self) -> Floats:
        return self.pair_boxes[:, 0]

    @property
    def object_boxes(self) -> Floats:
        return self.pair_boxes[:, 1]

    @property
    def subject_names(self) -> list[str]:
        return self.entities.select(self.ends[:, 0]).names

    @property
    def object_names(self) -> list[str]:
        return self.entities.select(self.ends[:, 1]).names

    def select(self, pairs: Ints | Bools) -> "SceneGraph":
        """The same frame with only these pairs, and their entities."""
        kept, ends = np.unique(self.ends[pairs], return_inverse=True)
        return replace(
            self,
            entities=self.entities.select(kept),
            ends=ends.reshape(-1, 2),
            pair_boxes=self.pair_boxes[pairs],
            scores=self.scores[pairs],
            predicates=self.predicates[pairs],
            labelled=self.labelled[pairs],
            ids=None if self.ids is None else self.ids[pairs],
            signals=None,
        )

    def map_boxes(self, change: Callable[[Floats], Floats]) -> "SceneGraph":
        """`change` takes and gives boxes [..., 4]."""
        entities = replace(self.entities, boxes=change(self.entities.boxes))
        return replace(self, entities=entities, pair_boxes=change(self.pair_boxes))

    def holding(self) -> Bools:
        """[N, P] the predicates that hold: each family's best, and any other that is likelier than not."""
        holds = self.predicates > HOLDS
        for span in self.vocabulary.spans:
            holds[np.arange(len(self)), span.start + self.predicates[:, span].argmax(1)] = True
        return holds & (self.predicates > 0)

    def in_use(self) -> Bools:
        """[N] the pairs of which an active predicate holds, or may: no family that has one is labelled."""
        active = self.vocabulary.active
        unknown = ~self.labelled[:, self.vocabulary.family_of[active]].any(1)
        return np.asarray((self.holding() & active).any(1) | unknown)

    def triplets(self, top: int | None = None, *, active: bool = False) -> list[Triplet]:
        """What holds, best first. `active` keeps only what the subject does: `holding`, not `beneath`."""
        names = self.entities.names
        found = [
            Triplet(names[start], self.vocabulary.predicates[predicate], names[end], round(score, 4))
            for start, predicate, end, score in self._edges()
            if not active or self.vocabulary.active[predicate]
        ]
        return sorted(found, key=lambda triplet: -triplet.score)[:top]

    def _edges(self) -> Iterator[tuple[int, int, int, float]]:
        """Each predicate that holds, between the entities that it is read from and to, and its score."""
        for pair, predicate in np.argwhere(self.holding()).tolist():
            start, end = self.vocabulary.reading_order(predicate, *self.ends[pair].tolist())
            yield start, predicate, end, float(self.scores[pair] * min(self.predicates[pair, predicate], 1))

    def distinct(self, threshold: float) -> Ints:
        """The rows of the pairs that score at least `threshold`, best first, less the duplicates of a better one."""
        order = np.argsort(-self.scores, kind="stable")
        order = order[self.scores[order] >= threshold]
        objects, subject_boxes, object_boxes = (
            self.objects[order],
            self.subject_boxes[order],
            self.object_boxes[order],
        )
        # One thing may be found in parts, or under two names (bed, sofa) with boxes that all but coincide.
        same = np.where(
            objects[:, None] == objects, nested(object_boxes) > 0.65, iou(object_boxes, object_boxes) > 0.85
        )
        # A detector also takes a pair of legs for a second person.
        same &= (iou(subject_boxes, subject_boxes) > SAME_THING) | (nested(subject_boxes) > 0.85)
        subjects, things = (self.entities.select(end) for end in self.ends[order].T)
        same &= (subjects.classes[:, None] == subjects.classes) & ~subjects.told_apart() & ~things.told_apart()
        return order[unrepeated(same)]

    def to_networkx(self) -> "networkx.MultiDiGraph[str]":
        """A node for each entity, with `label`, `box` and `id`, and an edge for each predicate that holds."""
        import networkx

        vocabulary, entities = self.vocabulary, self.entities
        graph: networkx.MultiDiGraph[str] = networkx.MultiDiGraph(video=self.video, frame=self.frame, time=self.time)
        nodes = [f"{'subject' if row in self.ends[:, 0] else 'object'} {row}" for row in range(len(entities))]
        for node, name, box, id in zip(nodes, entities.names, entities.boxes, entities.ids.tolist(), strict=True):
            graph.add_node(node, label=name, box=box.tolist(), id=id)
        for start, predicate, end, score in self._edges():
            name, family = vocabulary.predicates[predicate], vocabulary.families[vocabulary.family_of[predicate]]
            graph.add_edge(nodes[start], nodes[end], predicate=name, family=family.name, score=score)
        return graph


def _entities_of(
    vocabulary: Vocabulary, classes: Ints, boxes: Floats, ids: Ints | None, scores: Floats
) -> dict[str, Any]:
    flat_ids = np.full(classes.size, NO_ID) if ids is None else ids.ravel()
    every_end = Entities(vocabulary, classes.ravel(), boxes.reshape(-1, 4), flat_ids)
    entities, rows = every_end.merged(np.argsort(-scores.repeat(2), kind="stable"))
    return {"entities": entities, "ends": rows.reshape(-1, 2), "pair_boxes": boxes}


def by_video(graphs: Iterable[SceneGraph]) -> dict[str, list[SceneGraph]]:
    """Each video's frames in order, whatever order they came in."""
    videos: dict[str, list[SceneGraph]] = {}
    for graph in sorted(graphs, key=lambda graph: graph.key):
        videos.setdefault(graph.video, []).append(graph)
    return videos
