"""One frame's scene graph: the one type that labels and predictions share."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rtaformer.boxes import Bools, Floats, Ints, iou, nested
from rtaformer.vocabulary import Vocabulary

if TYPE_CHECKING:
    import networkx

THRESHOLD = 0.5
"""The score from which a pair is confident, unless the user gives another."""
HOLDS = 0.5
"""The probability from which a predicate holds beside its family's best."""


PRESENCE, ABSENT, PRESENT = "pair", "absent", "present"
NO_ID = -1
SAME_THING = 0.5
"""The IoU from which two boxes of one class are taken for one thing."""


class Triplet(NamedTuple):
    """Reads left to right: `person sitting_on chair` and, in a reversed family, `chair beneath person`."""

    subject: str
    predicate: str
    object: str
    score: float


class Event(NamedTuple):
    """A pair's best predicate in a family changed. In the family `PRESENCE`, the pair appeared or left."""

    time: float
    """When the new state began, which is before it could be confirmed."""
    id: int
    object: str
    family: str
    before: str
    after: str
    confidence: float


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

    def select(self, pairs: Ints) -> "Signals":
        return Signals._make(None if column is None else column[pairs] for column in self)


@dataclass(frozen=True, eq=False, slots=True)
class SceneGraph:
    """N subject-object pairs, held as columns. A label is a graph whose scores are all 1."""

    video: str
    frame: int
    time: float | None
    size: tuple[int, int] | None
    """Width and height of the upright picture."""
    vocabulary: Vocabulary = field(repr=False)
    subject_boxes: Floats
    """[N, 4] pixel corners."""
    object_boxes: Floats
    """[N, 4] pixel corners."""
    objects: Ints
    """[N] positions in `vocabulary.objects`. One past the end is the subject's class, which no label has."""
    scores: Floats
    """[N] each pair's confidence."""
    predicates: Floats
    """[N, P] probabilities; in a label, how many times the predicate is listed."""
    labelled: Bools
    """[N, F] the families that each pair speaks of."""
    ids: Ints | None = None
    """[N] stay with a pair through its video; `NO_ID` for a query that is too faint to follow, or a duplicate."""
    events: tuple[Event, ...] = ()
    """The events that this frame confirmed."""
    signals: Signals | None = field(default=None, repr=False)
    """Only on a graph that holds every query of a network, in order."""
    source: Path | None = None
    origin: str = field(default="", repr=False)
    """The file and line that it was read from, for messages."""

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def key(self) -> tuple[str, int]:
        return self.video, self.frame

    @property
    def object_names(self) -> list[str]:
        names = (*self.vocabulary.objects, self.vocabulary.subject)
        return [names[index] for index in self.objects]

    def select(self, pairs: Ints | Bools) -> "SceneGraph":
        """The same frame with only these pairs."""
        return replace(
            self,
            subject_boxes=self.subject_boxes[pairs],
            object_boxes=self.object_boxes[pairs],
            objects=self.objects[pairs],
            scores=self.scores[pairs],
            predicates=self.predicates[pairs],
            labelled=self.labelled[pairs],
            ids=None if self.ids is None else self.ids[pairs],
            signals=None,
        )

    def holding(self) -> Bools:
        """[N, P] the predicates that hold: each family's best, and any other that is likelier than not."""
        holds = self.predicates > HOLDS
        for span in self.vocabulary.spans:
            holds[np.arange(len(self)), span.start + self.predicates[:, span].argmax(1)] = True
        return holds & (self.predicates > 0)

    def triplets(self, top: int | None = None, *, active: bool = False) -> list[Triplet]:
        """What holds, best first. `active` keeps only what the subject does: `holding`, not `beneath`."""
        vocabulary, names = self.vocabulary, self.object_names
        holds = self.holding() & vocabulary.active if active else self.holding()
        found = []
        for pair, predicate in np.argwhere(holds):
            score = float(self.scores[pair] * min(self.predicates[pair, predicate], 1))
            found.append(Triplet(*vocabulary.triplet(vocabulary.subject, predicate, names[pair]), round(score, 4)))
        return sorted(found, key=lambda triplet: -triplet.score)[:top]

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
        keep = np.zeros(len(order), bool)
        for pair in range(len(order)):
            keep[pair] = not same[pair, keep].any()
        return order[keep]

    def nodes(self) -> tuple[Ints, Ints]:
        """For each pair, the first pair with the same subject, and the first with the same object."""
        itself = np.eye(len(self), dtype=bool)
        subjects = iou(self.subject_boxes, self.subject_boxes) > SAME_THING
        objects = (iou(self.object_boxes, self.object_boxes) > SAME_THING) & (self.objects[:, None] == self.objects)
        firsts = np.zeros((2, len(self)), np.intp)
        for first, same in zip(firsts, (subjects | itself, objects | itself), strict=True):
            for pair, row in enumerate(same):
                first[pair] = pair
                first[pair] = first[row.argmax()]
        return firsts[0], firsts[1]

    def to_networkx(self) -> "networkx.MultiDiGraph[str]":
        """A node for each person and thing, with `label` and `box`, and an edge for each predicate that holds."""
        import networkx

        vocabulary, names, holds = self.vocabulary, self.object_names, self.holding()
        graph: networkx.MultiDiGraph[str] = networkx.MultiDiGraph(video=self.video, frame=self.frame, time=self.time)
        for pair, (subject, thing) in enumerate(zip(*self.nodes(), strict=True)):
            ends = f"subject {subject}", f"object {thing}"
            graph.add_node(ends[0], label=vocabulary.subject, box=self.subject_boxes[subject].tolist())
            graph.add_node(ends[1], label=names[thing], box=self.object_boxes[thing].tolist())
            for index in np.flatnonzero(holds[pair]):
                family = vocabulary.families[vocabulary.family_of[index]]
                start, predicate, end = vocabulary.triplet(ends[0], int(index), ends[1])
                score = float(self.scores[pair] * min(self.predicates[pair, index], 1))
                graph.add_edge(start, end, predicate=predicate, family=family.name, score=score)
        return graph


def by_video(graphs: Iterable[SceneGraph]) -> dict[str, list[SceneGraph]]:
    """Each video's frames in order, whatever order they came in."""
    videos: dict[str, list[SceneGraph]] = {}
    for graph in sorted(graphs, key=lambda graph: graph.key):
        videos.setdefault(graph.video, []).append(graph)
    return videos
