"""People and things: in label files, in scoring, and through a video."""

import json
from pathlib import Path

import pytest
from helpers import CUP, PERSON, graph, guessed_pair, line, true_pair, write
from hypothesis import given
from hypothesis import strategies as st

from rtaformer import InputError
from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.evaluation.transitions import persistent_pairs
from rtaformer.io.lines import format_line

OTHER, BED, FAR = [0, 20, 80, 260], [0, 100, 400, 260], [10, 10, 50, 50]


def with_ids(pair, subject, thing):
    return pair | {key: id for key, id in (("subject_id", subject), ("object_id", thing)) if id is not None}


def test_pairs_share_an_entity_by_its_id_or_its_box():
    nudged = [101, 20, 200, 260]
    seen = graph(
        with_ids(guessed_pair(score=0.6), 1, 1),  # People and things may be numbered apart.
        with_ids(guessed_pair("bed", BED, nudged), 1, None),
        with_ids(guessed_pair("bed", BED, OTHER), None, 4),
    )
    entities = seen.entities
    assert sorted(zip(entities.names, entities.ids.tolist(), entities.boxes.tolist(), strict=True)) == [
        ("bed", 4, BED),
        ("cup/glass/bottle", 1, CUP),
        ("person", -1, OTHER),
        ("person", 1, nudged),  # as its best pair has it
    ]
    assert seen.subject_boxes.tolist() == [PERSON, nudged, OTHER]
    assert seen.entity_ids.tolist() == [[1, 1], [1, 4], [-1, 4]]
    assert seen.select([0]).entities.names == ["cup/glass/bottle", "person"]
    assert len(seen.to_networkx()) == 4


ids = st.none() | st.integers(0, 2)
pairs = st.builds(
    lambda name, subject, subject_id, object_id, n: (
        with_ids(true_pair(name, [n, 0, 50, 50], [n, 9, 99, 99]), subject_id, object_id)
        | ({"subject": subject} if subject else {})
    ),
    st.sampled_from(["bed", "bag"]),
    st.sampled_from([None, "bag", "vacuum"]),
    ids,
    ids,
    st.integers(0, 40),
)


@given(st.lists(pairs, max_size=6, unique_by=lambda pair: pair["object_box"][0]))
def test_a_line_comes_back_as_it_was_written(some):
    some = [pair | {"id": number} for number, pair in enumerate(some)]
    assert json.loads(format_line(graph(*some, labels=True), labels=True)) == line(*some)


def test_any_class_may_be_a_subject_and_must_be_the_right_one():
    label = graph(true_pair("floor", spatial=["beneath"], attention=None) | {"subject": "Vacuum"})
    assert {triplet[:3] for triplet in label.triplets()} == {
        ("floor", "beneath", "vacuum"),
        ("vacuum", "holding", "floor"),
    }
    guess = guessed_pair("floor", spatial={"beneath": 0.9})
    for said, recall in (({"subject": "vacuum"}, 100), ({"subject": "person"}, 0), ({}, 0)):
        assert Evaluation([label]).add([graph(guess | said)]).results()["all"]["with"]["R@10"] == recall
    with pytest.raises(InputError, match="unknown class 'vacum'; did you mean 'vacuum'"):
        graph(guess | {"subject": "vacum"})


def test_a_thing_can_be_the_subject_of_one_pair_and_the_object_of_another():
    seen = graph(true_pair(), true_pair("table", BED, CUP) | {"subject": "cup/glass/bottle"})
    assert seen.ends.tolist() == [[0, 1], [1, 2]] and ACTION_GENOME.classes[-1] == seen.entities.names[0]


@pytest.mark.parametrize(
    ("earlier", "later", "kind"),
    [
        (with_ids(true_pair(), 0, 1), with_ids(true_pair(box=FAR, contacting=["touching"]), 0, 1), "transition"),
        (with_ids(true_pair(), 0, 1), with_ids(true_pair(), 0, 2), None),
        (with_ids(true_pair(), 0, 1), with_ids(true_pair(), 3, 1), None),
        (with_ids(true_pair(), 0, 1), with_ids(true_pair("dish"), 0, 1), None),
        (with_ids(true_pair(), 0, 1), true_pair(), "steady"),
        (with_ids(true_pair(), 0, None), with_ids(true_pair(box=FAR), 0, None), None),
        (true_pair() | {"id": 5}, true_pair(box=FAR) | {"id": 5}, "steady"),
        (true_pair() | {"id": 5}, true_pair() | {"id": 6}, None),
    ],
)
def test_ids_decide_which_pairs_persist(earlier, later, kind):
    assert persistent_pairs(graph(earlier), graph(later)).kind == kind


def test_check_doubts_one_id_on_two_things(cli, clip):
    pairs = with_ids(true_pair(), 0, 1), with_ids(true_pair(box=FAR), 0, 1), true_pair() | {"subject": "vacuum"}
    write(Path("train.jsonl"), [line(*pairs, source=str(clip), size=[448, 336])])
    checked = cli("data", "check", ".")
    assert checked.status == 0 and checked.err.endswith("line 1: pairs.1.object_id is another box's id too\n")
