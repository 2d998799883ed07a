from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from helpers import graph, guessed_pair, true_pair
from hypothesis import given
from hypothesis import strategies as st

from rtaformer.core.graph import Signals
from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.runtime.tracking.tracker import Tracker

NAMES = {"h": "holding", "t": "touching", "w": "wiping"}


def seen(*pairs, **head):
    return graph(*pairs, labels=False, **head)


def lettered(letter, **head):
    """A letter is a frame's contact, and a dot a frame with no pair."""
    return seen(*([] if letter == "." else [guessed_pair(contacting={NAMES[letter]: 0.9})]), **head)


def follow(frames):
    tracker, graphs = Tracker(0.5), [seen(*pairs, frame=n, time=n / 2) for n, pairs in enumerate(frames)]
    return [tracker.update(one, one.time, one) for one in graphs]


def told(story, *, alone=None, beside=None, asked=None):
    """`alone` is what the frames show unrefined, and `beside` maps a frame to the letters of its neighbours."""

    class Neighbours:
        def __init__(self, n):
            self.n = n

        def __iter__(self):
            for letter in (beside or {}).get(self.n, ""):
                if asked is not None:
                    asked.append(self.n)
                yield lettered(letter)

    tracker = Tracker(0.5)
    return [
        tracker.update(lettered(a, frame=n, time=n / 2), n / 2, lettered(b), Neighbours(n), last=n == len(story) - 1)
        for n, (a, b) in enumerate(zip(story, alone or story, strict=True))
    ]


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
        ("hhwtt", [APPEARS, (1.5, 0, "holding", "touching")]),
        ("..h......", []),
        ("hh......hh", [APPEARS, (1, 0, "present", "absent"), (4, 1, "absent", "present")]),
    ],
)
def test_events(story, expected):
    assert events(told(story)) == expected


@pytest.mark.parametrize(
    ("story", "beside", "expected"),
    [
        ("hhthh", {2: "ht"}, [(1, 0, "holding", "touching"), (1.5, 0, "touching", "holding")]),
        ("hhthh", {2: "hh"}, []),
        ("hhthh", {2: "w."}, []),
        ("thhh", {0: "t"}, [(0.5, 0, "touching", "holding")]),
        ("hhht", {3: "t"}, [(1.5, 0, "holding", "touching")]),
        ("hht.", {2: "t."}, [(1, 0, "holding", "touching")]),
        ("hhwtt", {2: "wt"}, [(1, 0, "holding", "wiping"), (1.5, 0, "wiping", "touching")]),
    ],
)
def test_a_state_that_is_sampled_once_counts_if_a_frame_beside_it_agrees(story, beside, expected):
    assert events(told(story, beside=beside)) == [APPEARS, *expected]


def test_a_neighbour_is_read_only_when_nothing_else_can_tell():
    story, asked = "hhttwhh", []
    told(story, beside={n: letter * 2 for n, letter in enumerate(story)}, asked=asked)
    assert asked == [4]


@given(st.lists(st.sampled_from("htw"), min_size=1, max_size=4), st.data())
def test_one_noisy_frame_anywhere_adds_no_event(states, data):
    clean = "".join(letter * 3 for letter in states)
    place, noise = data.draw(st.integers(0, len(clean) - 1)), data.draw(st.sampled_from("htw."))
    beside = {n: letter * 2 for n, letter in enumerate(clean)} if data.draw(st.booleans()) else {}
    noisy = told(clean[:place] + noise + clean[place + 1 :], beside=beside)
    assert not Counter(event[3] for event in events(noisy)) - Counter(event[3] for event in events(told(clean)))


@given(st.text("htw.", max_size=20), st.dictionaries(st.integers(0, 19), st.text("htw.", max_size=2)))
def test_each_event_starts_from_where_the_last_one_ended(story, beside):
    found = sorted(event for one in told(story, beside=beside) for event in one.events)
    for id in {event.id for event in found}:
        first, *rest = (event for event in found if event.id == id)
        changes = [event for event in rest if event.family != "pair"]
        assert first.after == "present" and changes == rest[: len(changes)]
        assert all(a.after == b.before and a.time < b.time for a, b in pairwise(changes))


def test_a_noisy_frame_cannot_be_borne_out_by_the_graphs_that_it_coloured():
    assert events(told("hhttthh", alone="hhhthhh")) == [APPEARS]
    assert events(told("tthhh", alone="thhhh")) == [APPEARS]


def test_what_the_refined_scores_keep_showing_is_believed():
    assert events(told("hhhhhtt", alone="wwwwwtt")) == [APPEARS, (2.5, 0, "holding", "touching")]
    assert events(told("hh" + "t" * 7, alone="h" * 9)) == [APPEARS, (3, 0, "holding", "touching")]


def test_a_pair_appears_only_when_two_frames_are_sure_of_it():
    def scored(refined, alone):
        tracker, reads = Tracker(0.5), ([seen(guessed_pair(score=s)) for s in side] for side in (refined, alone))
        return events(tracker.update(a, n / 2, b) for n, (a, b) in enumerate(zip(*reads, strict=True)))

    assert scored([0.3, 0.9, 0.3, 0.3], [0.3, 0.9, 0.3, 0.3]) == []
    assert scored([0.6, 0.9, 0.6, 0.3], [0.3, 0.9, 0.3, 0.3]) == []
    assert scored([0.9, 0.3, 0.9], [0.9, 0.3, 0.9]) == scored([0.6] * 5, [0.3] * 5) == [APPEARS]


def test_a_noisy_frames_boxes_do_not_cost_a_pair_its_id():
    def at(x):
        return guessed_pair(box=[x, 100, x + 40, 140])

    dragged = [[at(300)], [at(300)], [at(210)], [at(320)]]
    assert [one.ids.tolist() for one in follow(dragged)] == [[0]] * 4
    stolen = [[at(300)], [at(300)], [at(230), at(330)], [at(260)], [at(260)]]
    assert events(follow(stolen)) == [APPEARS]


def test_a_person_who_is_all_but_lost_in_a_fall_is_read_but_not_kept():
    def floor(contact, person, score):
        return guessed_pair("floor", [0, 200, 480, 270], person, score, contacting={contact: 0.9})

    standing, lying = floor("standing_on", [100, 20, 200, 260], 0.9), floor("lying_on", [80, 150, 220, 260], 0.03)
    elsewhere = floor("lying_on", [230, 150, 370, 260], 0.03)
    fall = follow([[standing]] * 2 + [[lying]] * 8)
    assert events(fall) == [APPEARS, (1, 0, "standing_on", "lying_on"), (3.5, 0, "present", "absent")]
    assert fall[7].events[0].confidence == 0.9
    assert events(follow([[standing]] * 2 + [[elsewhere]] * 8)) == [APPEARS, (1, 0, "present", "absent")]
    assert events(follow([[standing]] + [[lying]] * 8)) == []
    in_view = guessed_pair("bed", [0, 0, 90, 90], lying["subject_box"])
    assert [one.ids.tolist() for one in follow([[standing]] * 2 + [[lying, in_view]])][-1] == [-1, 1]


def test_a_slight_lead_must_last_unless_the_change_head_backs_it():
    def first_change(change):
        tracker, found = Tracker(0.5), []
        for n, touching in enumerate([0, 0] + [0.45] * 6):
            one = seen(guessed_pair(contacting={"holding": 0.3, "touching": touching}))
            signals = Signals(np.zeros(1, int), np.ones(1), np.ones(1), np.full((1, 3), change))
            found += tracker.update(replace(one, signals=signals), n, one).events
        return found[1].time

    assert (first_change(0.9), first_change(0.0)) == (2, 4)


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


def event_scores(labels, graphs):
    graphs = [replace(one, signals=Signals(np.zeros(1, int), np.ones(1), np.ones(1))) for one in graphs]
    return Evaluation(labels).add(graphs).results()["events"]


def test_event_scores_beside_plain_differencing():
    truth, said = "hhhhhttthhh", "hhwhhtttttt"
    labels = [graph(true_pair(contacting=[NAMES[letter]]), frame=n) for n, letter in enumerate(truth)]
    scores = event_scores(labels, told(said))
    assert scores["events"] == pytest.approx(
        {"count": 1, "right": 1, "precision": 100, "recall": 50, "f1": 200 / 3, "delay": 0.5}
    )
    assert scores["differencing"] == pytest.approx(
        {"count": 3, "right": 1, "precision": 100 / 3, "recall": 50, "f1": 40, "delay": 0}
    )


def test_only_the_second_baseline_reads_faint_sightings():
    labels = [graph(true_pair(contacting=[NAMES[letter]]), frame=n) for n, letter in enumerate("hhtt")]
    said = [[guessed_pair()]] * 2 + [[guessed_pair(score=0.3, contacting={"touching": 0.9})]] * 2
    scores = event_scores(labels, follow(said))
    assert [scores[name]["right"] for name in ("events", "differencing", "differencing_followed")] == [1, 0, 1]


def test_a_true_event_is_not_called_wrong_because_its_object_moved():
    """Such a pair is not persistent, so its change is not among those to find."""
    frames = [([300, 100, 340, 140], "touching")] * 2 + [([250, 100, 290, 140], "holding")] * 2
    labels = [graph(true_pair(box=box, contacting=[name]), frame=n) for n, (box, name) in enumerate(frames)]
    graphs = follow([guessed_pair(box=box, contacting={name: 0.9})] for box, name in frames)
    scores = event_scores(labels, graphs)
    assert len(events(graphs)) == 2 and scores["changes"] == scores["events"]["count"] == 0
