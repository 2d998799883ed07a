"""Graphs from one vocabulary into another, by their names."""

from dataclasses import replace
from typing import Any

import numpy as np

from rtaformer.core.coverage import Coverage
from rtaformer.core.graph import SceneGraph
from rtaformer.core.vocabulary import Vocabulary


def extended(old: Vocabulary, new: Vocabulary) -> Vocabulary:
    """All of the old names in their places, and then the new ones.

    A family with no idle predicate would say nothing in a timeline, so if its predicates are active where they come
    from, they join the last family that has active ones.
    """
    families: dict[int, dict[str, Any]] = {index: family.model_dump() for index, family in enumerate(old.families)}
    for family, span in zip(new.families, new.spans, strict=True):
        if not (names := [name for name in family.predicates if old.find_predicate(name, family.name) is None]):
            continue
        index = old.family_names.find(family.name)
        if index is None and not family.idle and new.active[span].any():
            index = int(old.family_of[old.active][-1])
        own = families.setdefault(
            len(families) if index is None else index, family.model_dump() | {"predicates": (), "idle": ()}
        )
        own["predicates"] += tuple(names)
        own["idle"] += tuple(name for name in names if name in family.idle)
    objects = *old.objects, *(name for name in new.objects if old.object_names.find(name) is None)
    actions = old.actions if new.actions is None else new.actions
    return Vocabulary.from_data(
        {"subject": new.subject, "objects": objects, "families": list(families.values()), "actions": actions}
    )


class Translation:
    """A pair whose class the target lacks is dropped, and so is such a predicate."""

    def __init__(self, source: Vocabulary, target: Vocabulary) -> None:
        self.source, self.target = source, target
        found = (target.class_names.find(name) for name in source.classes)
        self._classes = np.array([-1 if index is None else index for index in found])
        if self._classes[source.subject_class] < 0:
            self._classes[source.subject_class] = target.subject_class
        self._predicates = np.zeros((len(source.predicates), len(target.predicates)))
        for row, name in enumerate(source.predicates):
            if (column := target.find_predicate(name, source.families[source.family_of[row]].name)) is not None:
                self._predicates[row, column] = 1
        ours, theirs = (np.eye(len(side.families))[side.family_of] for side in (source, target))
        self._families = ours.T @ self._predicates @ theirs

    def shared(self, within: Coverage | None = None) -> Coverage:
        """The target's names that the source has, or has `within` its coverage."""
        objects, predicates = within or Coverage.whole(self.source)
        known = np.isin(np.arange(len(self.target.objects)), self._classes[: len(objects)][objects])
        return Coverage(known, predicates @ self._predicates > 0)

    def __call__(self, graph: SceneGraph) -> SceneGraph:
        kept = np.flatnonzero((self._classes[graph.classes] >= 0).all(1))
        signals = graph.signals
        if signals:
            same = self.source.families == self.target.families
            signals = signals._replace(change=signals.change if same else None).select(kept)
        graph = graph.select(kept)
        return replace(
            graph,
            entities=replace(graph.entities, vocabulary=self.target, classes=self._classes[graph.entities.classes]),
            predicates=(graph.predicates[..., None] * self._predicates).max(1, initial=0),
            labelled=graph.labelled @ self._families > 0,
            signals=signals,
        )
