"""Which names a data set labels exhaustively. Any other is neither a negative in training nor an error in scoring."""

from typing import NamedTuple

import numpy as np

from rtaformer.core.boxes import Bools
from rtaformer.core.schema import Strict
from rtaformer.core.vocabulary import Names, Vocabulary, name_key


class Coverage(NamedTuple):
    objects: Bools
    """[C]"""
    predicates: Bools
    """[P]"""

    @classmethod
    def whole(cls, vocabulary: Vocabulary) -> "Coverage":
        return cls(np.ones(len(vocabulary.objects), bool), np.ones(len(vocabulary.predicates), bool))

    def names(self, vocabulary: Vocabulary) -> dict[str, list[str]]:
        return {kind: np.array(getattr(vocabulary, kind))[mask].tolist() for kind, mask in self._asdict().items()}


class CoverageFile(Strict):
    """A kind that is left out is labelled exhaustively as a whole."""

    objects: tuple[str, ...] | None = None
    predicates: tuple[str, ...] | None = None

    def read(self, vocabulary: Vocabulary) -> Coverage:
        masks = []
        for kind in Coverage._fields:
            every, listed = getattr(vocabulary, kind), getattr(self, kind)
            known = Names(kind.removesuffix("s"), list({name_key(name): name for name in every}.values()))
            keys = {name_key(known.names[known.index(name)]) for name in (every if listed is None else listed)}
            masks.append(np.array([name_key(name) in keys for name in every]))
        return Coverage(*masks)
