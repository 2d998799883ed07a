from dataclasses import replace

import numpy as np
import pytest
from helpers import graph, guessed_pair, true_pair
from hypothesis import given
from hypothesis import strategies as st

from rtaformer.graph import Signals
from rtaformer.inference.tracker import Tracker
from rtaformer.scoring.evaluation import Evaluation

NAMES = {"h": "holding", "t": "touching", "w": "wiping"}


def follow(frames):
    tracker = Tracker(0.5)
    return [tracker.update(graph(*pairs, labels=False, frame=n, time=n / 2), n / 2) for n, pairs in enumerate(frames)]


def told(story):
    """A letter is a frame's contact, and a dot a frame with no pair."""
    return follow([] if letter == "." else [guessed_pair(contacting={NAMES[letter]: 0.9})] for letter in story)


def events(graphs):
    return [(event.time, event.id, event.before, event.after) for graph in graphs for event in graph.events]


APPEARS = (0, 0, "absent", "present")


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("hhhh", [APPEARS]),
        ("hhtt", [APPEARS, (1, 0, "holding", "touching")]),
        ("hhthh", [APPEARS]),
        ("thhh", [APPEARS]),
        ("hhht", [APPEARS]),
        ("hh..tt", [APPEARS, (2, 0, "holding", "touching")]),
        ("hhwtt", [APPEARS, (1, 0, "holding", "wiping"), (1.5, 0, "wiping", "touching")]),
        ("..h......", []),
        ("hh......hh", [APPEARS, (1, 0, "present", "absent"), (4, 1, "absent", "present")]),
    ],
)
def test_events(story, expected):
    assert events(told(story)) == expected


@given(st.integers(0, 9), st.sampled_from("tw."))
def test_one_noisy_frame_anywhere_makes_no_change(place, noise):
    assert [event[2:] for event in events(told("h" * place + noise + "h" * (9 - place)))] == [APPEARS[2:]]


def test_ids_follow_pairs_not_rows_and_scores_are_untouched():
    def cup(x):
        return guessed_pair(box=[x, 100, x + 20, 120])

    bed, others_bed = (
        guessed_pair("bed", [0, 100, 400, 260]),
        guessed_pair("bed", [0, 100, 400, 260], [380, 20, 470, 260], 0.8),
    )
    faint_bed, as_sofa = bed | {"score": 0.3}, bed | {"object": "sofa/couch"}
    frames = [
        [cup(210), bed, others_bed],
        [others_bed, faint_bed, cup(160), cup(161)],
        [],
        [as_sofa, others_bed, cup(220)],
    ]
    graphs = follow(frames)
    assert [graph.ids.tolist() for graph in graphs] == [[0, 1, 2], [2, 1, 0, -1], [], [1, 2, 0]]
    for pairs, followed in zip(frames, graphs, strict=True):
        assert followed.scores.tolist() == [pair["score"] for pair in pairs]


def test_a_pair_does_not_pass_from_one_person_to_another():
    left, right = [0, 20, 100, 260], [250, 20, 350, 260]
    graphs = follow(
        [[guessed_pair(person=person), guessed_pair("bed", [0, 0, 99, 99], left)] for person in (left, right)]
    )
    assert [graph.ids.tolist() for graph in graphs] == [[0, 1], [2, 1]]


def test_event_scores_beside_plain_differencing():
    truth, said = "hhhhhttthhh", "hhwhhtttttt"
    labels = [graph(true_pair(contacting=[NAMES[letter]]), frame=n) for n, letter in enumerate(truth)]
    graphs = [replace(one, signals=Signals(np.zeros(1, int), np.ones(1), np.ones(1))) for one in told(said)]
    scores = Evaluation(labels).add(graphs).results()["events"]
    assert scores["events"] == pytest.approx({"count": 1, "precision": 100, "recall": 50, "f1": 200 / 3, "delay": 0.5})
    assert scores["differencing"] == pytest.approx(
        {"count": 3, "precision": 100 / 3, "recall": 50, "f1": 40, "delay": 0}
    )
