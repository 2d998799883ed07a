from dataclasses import replace

import numpy as np
import pytest
from helpers import graph, guessed_pair, true_pair
from hypothesis import given
from hypothesis import strategies as st

from rtaformer.core.graph import Signals
from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.evaluation.inertia import auroc
from rtaformer.evaluation.transitions import persistent_pairs

OTHER = [0, 20, 80, 260]


@pytest.mark.parametrize(
    ("later", "kind"),
    [
        (true_pair(), "steady"),
        (true_pair(contacting=["touching"]), "transition"),
        (true_pair(contacting=["touching", "holding"]), "steady"),
        (true_pair(contacting=None), "steady"),
        (true_pair(contacting=[]), "transition"),
        (true_pair("dish", contacting=["touching"]), None),
        (true_pair(box=[321, 100, 361, 140], attention=["unsure"]), "transition"),  # IoU 19 / 61
        (true_pair(box=[322, 100, 362, 140], attention=["unsure"]), None),  # IoU 18 / 62
        (true_pair(person=OTHER), "steady"),
    ],
)
def test_what_a_frame_is(later, kind):
    assert persistent_pairs(graph(true_pair()), graph(later)).kind == kind


def test_two_people_at_one_object_are_told_apart_by_their_own_boxes():
    holder, watcher = true_pair(), true_pair(person=OTHER, contacting=["not_contacting"])
    pairs = persistent_pairs(graph(holder, watcher), graph(watcher, holder, watcher))
    assert (pairs.after[0], len(pairs.after), pairs.kind) == (1, 2, "steady")
    assert persistent_pairs(graph(), graph(holder)).kind is None


def story():
    truth = ["holding", "holding", "touching", "touching", "holding"]
    said = ["holding", "wiping", "touching", "touching", "touching"]  # a flicker, a change seen, a change missed
    labels = [graph(true_pair(contacting=[name]), frame=3 * n) for n, name in enumerate(truth)]
    guesses = [graph(guessed_pair(contacting={name: 0.9}), frame=3 * n) for n, name in enumerate(said)]
    return [*labels, graph(true_pair(contacting=["wearing"]), video="w")], guesses


def test_the_split_and_the_stale_and_flicker_rates():
    labels, guesses = story()
    results = Evaluation(labels[::-1]).add(guesses).results()
    counts = [
        results["counts"][name] for name in ("persistent_pairs", "changed_pairs", "transition_frames", "steady_frames")
    ]
    assert counts == [4, 2, 2, 2]
    assert results["transition"]["with"]["R@10"] == results["steady"]["with"]["R@10"] == pytest.approx(500 / 6)
    assert results["inertia"]["families"]["contacting"] == {
        "stale_rate": 50,
        "flicker_rate": 50,
        "changes": 2,
        "non_changes": 2,
    }
    assert (results["inertia"]["stale_rate"], results["inertia"]["flicker_rate"]) == (50, 10)


def test_the_analysis_of_rho_and_trust():
    labels, guesses = story()
    rhos, previous = [0, 0.1, 0.9, 0.5, 0.3], [0, 0, 0, 1, 0]
    guesses = [
        replace(g, signals=Signals(np.array([p]), np.array([r]), np.ones(1)))
        for g, r, p in zip(guesses, rhos, previous, strict=True)
    ]
    signals = Evaluation(labels).add(guesses).results()["signals"]
    rho = signals["scores"]["rho"]
    assert (signals["index_retention"], signals["scores"]["trust"]["auroc"]) == (75, 0.5)
    assert (rho["auroc"], rho["mean_changed"], rho["mean_unchanged"]) == pytest.approx((0.75, 0.6, 0.3))
    assert rho["families"] == {"attention": None, "spatial": None, "contacting": 0.75}
    assert rho["deciles"][:4] == [0, 100, 0, 100]


@given(st.lists(st.integers(0, 5), min_size=1), st.lists(st.integers(0, 5), min_size=1))
def test_auroc_is_the_share_of_pairs_in_order(positives, negatives):
    expected = np.mean([(p > n) + (p == n) / 2 for p in positives for n in negatives])
    assert auroc(
        np.array(positives + negatives), np.arange(len(positives + negatives)) < len(positives)
    ) == pytest.approx(expected)
