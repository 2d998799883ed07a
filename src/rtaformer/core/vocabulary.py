"""The names of objects and predicates. Only `ACTION_GENOME` knows how many there are."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from rtaformer.core.boxes import Bools, Ints
from rtaformer.core.errors import InputError, suggest
from rtaformer.core.schema import Strict

T = TypeVar("T")
Name = Annotated[str, Field(min_length=1)]


def name_key(name: str) -> str:
    """What two spellings of one name share: `Sofa/Couch` and `sofacouch`, `looking at` and `looking_at`."""
    return re.sub(r"[\s/_-]", "", unicodedata.normalize("NFKC", name).casefold())


class Names:
    """Finds a name's position, however it is spelt."""

    def __init__(self, kind: str, names: Sequence[str]) -> None:
        self.kind, self.names = kind, names
        self._exact = {name: index for index, name in enumerate(names)}
        self._loose: dict[str, int] = {}
        for index, name in enumerate(names):
            first = self._loose.setdefault(name_key(name), index)
            if first != index:
                raise ValueError(f"{kind} {name!r} repeats {names[first]!r}")

    def find(self, name: str) -> int | None:
        index = self._exact.get(name)
        return self._loose.get(name_key(name)) if index is None else index

    def index(self, name: str) -> int:
        index = self.find(name)
        if index is None:
            raise InputError(f"unknown {self.kind} {name!r}; {suggest(name, self.names)}")
        return index


class Family(Strict):
    name: Name
    predicates: tuple[Name, ...] = Field(min_length=1)
    exclusive: bool = False
    """Exactly one predicate holds (softmax). Otherwise any number may (sigmoids)."""
    reversed: bool = False
    """Its triplets point from the object to the subject."""
    idle: tuple[Name, ...] = ()
    """The predicates that say nothing is going on, such as `not_contacting`."""

    @cached_property
    def names(self) -> Names:
        return Names(f"{self.name} predicate", self.predicates)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in (*self.predicates, *self.idle):
            self.names.index(name)
        return self


class Action(Strict):
    """A name for the moment at which a pair comes to have any of some predicates, or ceases to."""

    name: Name
    predicates: tuple[Name, ...] = Field(min_length=1)
    when: Literal["begins", "ends"] = "begins"
    head: Literal["drops", "rises"] | None = None
    """For a change of posture, which way the top of the subject's box must move."""


_HELD = "holding", "carrying", "drinking_from", "eating"
USUAL_ACTIONS = (
    Action(name="picks_up", predicates=_HELD),
    Action(name="puts_down", predicates=_HELD, when="ends"),
    Action(name="sits_down", predicates=("sitting_on",), head="drops"),
    Action(name="lies_down", predicates=("lying_on",), head="drops"),
    Action(name="stands_up", predicates=("sitting_on", "lying_on"), when="ends", head="rises"),
)


class Vocabulary(Strict):
    """Predicates are numbered through the families in order: P of them, in F families."""

    subject: Name = "person"
    """The class of a subject, unless its pair names another."""
    objects: tuple[Name, ...] = Field(min_length=1)
    families: tuple[Family, ...] = Field(min_length=1)
    actions: tuple[Action, ...] | None = None
    """With none given, the usual ones, as far as it has their predicates."""

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """What an entity can be: the objects and then, unless it is one of them, the usual subject."""
        return self.objects if self.object_names.find(self.subject) is not None else (*self.objects, self.subject)

    @cached_property
    def class_names(self) -> Names:
        return Names("class", self.classes)

    @cached_property
    def subject_class(self) -> int:
        return self.class_names.index(self.subject)

    @cached_property
    def object_names(self) -> Names:
        return Names("object", self.objects)

    @cached_property
    def family_names(self) -> Names:
        return Names("family", [family.name for family in self.families])

    @cached_property
    def predicates(self) -> tuple[str, ...]:
        return tuple(name for family in self.families for name in family.predicates)

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """Each family's columns among the P predicates."""
        ends = list(accumulate(len(family.predicates) for family in self.families))
        return tuple(map(slice, [0, *ends], ends))

    @cached_property
    def family_of(self) -> Ints:
        """[P] each predicate's family."""
        return np.repeat(np.arange(len(self.families)), [len(family.predicates) for family in self.families])

    @cached_property
    def active(self) -> Bools:
        """[P] the predicates that say something is going on: those beside an idle one, or all if none is."""
        marks = [
            bool(family.idle) and index not in map(family.names.index, family.idle)
            for family in self.families
            for index in range(len(family.predicates))
        ]
        return np.array(marks) | (not any(marks))

    @cached_property
    def named_actions(self) -> list[tuple[Action, Ints]]:
        """Each action, with the positions of its predicates."""
        keys = [name_key(name) for name in self.predicates]
        found = (
            (action, np.flatnonzero(np.isin(keys, [name_key(name) for name in action.predicates])))
            for action in (USUAL_ACTIONS if self.actions is None else self.actions)
        )
        return [(action, predicates) for action, predicates in found if len(predicates)]

    def find_predicate(self, name: str, family: str) -> int | None:
        """It is looked for in the family of this name, and then in the others."""
        first = self.family_names.find(family)
        for index in sorted(range(len(self.families)), key=lambda index: index != first):
            if (found := self.families[index].names.find(name)) is not None:
                return self.spans[index].start + found
        return None

    def reading_order(self, predicate: int, subject: T, thing: T) -> tuple[T, T]:
        """A reversed family's triplets start from the thing."""
        return (thing, subject) if self.families[self.family_of[predicate]].reversed else (subject, thing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self.model_dump() == other.model_dump()

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.object_names.index(self.objects[0])
        self.family_names.index(self.families[0].name)
        for action in self.actions or ():
            for name in action.predicates:
                if self.find_predicate(name, "") is None:
                    raise ValueError(f"{action.name}: unknown predicate {name!r}; {suggest(name, self.predicates)}")
        return self


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


ACTION_GENOME = Vocabulary(
    objects=_words(
        "bag bed blanket book box broom chair closet/cabinet clothes cup/glass/bottle dish door doorknob "
        "doorway floor food groceries laptop light medicine mirror paper/notebook phone/camera picture "
        "pillow refrigerator sandwich shelf shoe sofa/couch table television towel vacuum window"
    ),
    families=(
        Family(
            name="attention",
            predicates=_words("looking_at not_looking_at unsure"),
            exclusive=True,
            idle=_words("not_looking_at unsure"),
        ),
        Family(name="spatial", predicates=_words("above beneath in_front_of behind on_the_side_of in"), reversed=True),
        Family(
            name="contacting",
            predicates=_words(
                "carrying covered_by drinking_from eating have_it_on_the_back holding leaning_on lying_on "
                "not_contacting other_relationship sitting_on standing_on touching twisting wearing wiping "
                "writing_on"
            ),
            idle=_words("not_contacting"),
        ),
    ),
)
