from dataclasses import replace

import numpy as np
import pytest
from helpers import graph, guessed_pair

from rtaformer.core.stretches import Stretches

SAID = {"h": {"holding": 0.8}, "d": {"holding": 0.8, "drinking_from": 0.6}, "n": {"not_contacting": 0.9}}
SAID |= {"?": {"holding": 0.2}}


def stretches(story):
    found, idle = Stretches(0.5), {"not_looking_at": 0.9}
    for n, letter in enumerate(story):
        pairs = [guessed_pair(score=0.5, contacting=SAID[letter], attention=idle)] if letter in SAID else []
        one = graph(*pairs, labels=False, time=n / 2)
        found.add(replace(one, ids=np.zeros(len(one), int)).with_entity_ids(np.array([[3, 4]] * len(one))))
    return list(found)


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("h", [(0, 0.5, "holding")]),
        ("h.", []),
        ("nnnn", []),
        ("????", []),
        (".hhdd.", [(0.5, 2.5, "holding"), (1.5, 2.5, "drinking_from")]),
        ("hh..n..hh", [(0, 4.5, "holding")]),
        ("hh......hh", [(0, 1, "holding"), (4, 5, "holding")]),
    ],
)
def test_what_holds_when(story, expected):
    assert [(one.start, one.end, one.predicate) for one in stretches(story)] == expected


def test_a_row():
    assert stretches("hh") == [(0, 1, "person", 3, "holding", "cup/glass/bottle", 4, "contacting", 0.4)]
