"""From a pair's frames to its intervals, events and actions, and the scoring of events."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from helpers import PERSON, graph, guessed_pair, tracked, true_pair
from hypothesis import given
from hypothesis import strategies as st

from rtaformer import InputError, Timeline
from rtaformer.core.graph import Signals
from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary
from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.runtime.tracking.decoder import LAG, margins

NAMES = {"h": "holding", "t": "touching", "w": "wiping", "n": "not_contacting"}
SAID = {letter: {name: 0.9} for letter, name in NAMES.items()}
SAID |= {"d": {"holding": 0.9, "drinking_from": 0.9}, "?": {"holding": 0.2}, "~": {"holding": 0.55, "touching": 0.45}}
IDLE = {"not_looking_at": 0.9, "looking_at": 0.1}
WINDOW = guessed_pair("window", [400, 0, 470, 60], attention=IDLE, contacting=SAID["n"])


def frames(story):
    """A letter is the contact with a cup. In `.` the person is seen without it, and in `_` they are not seen."""
    cups = ([guessed_pair(contacting=SAID[letter], attention=IDLE)] if letter in SAID else [] for letter in story)
    return [[] if letter == "_" else [*cup, WINDOW] for letter, cup in zip(story, cups, strict=True)]


def told(story, **settings):
    return Timeline.of(tracked(frames(story), **settings))


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("h", [(0, 0.5, "holding")]),
        ("nnnn", []),
        ("????", []),
        ("...h...", []),
        ("hhhthhh", [(0, 3.5, "holding")]),
        ("hhh.hhh", [(0, 3.5, "holding")]),
        ("hhh____hhh", [(0, 5, "holding")]),
        ("hhh_______hhh", [(0, 1.5, "holding"), (5, 6.5, "holding")]),
        ("hhh....hhh", [(0, 1.5, "holding"), (3.5, 5, "holding")]),
        ("hhhttt", [(0, 1.5, "holding"), (1.5, 3, "touching")]),
        ("..hhdddhh..", [(1, 4.5, "holding"), (2, 3.5, "drinking_from")]),
    ],
)
def test_what_holds_when(story, expected):
    assert [(one.start, one.end, one.predicate) for one in told(story).intervals] == expected


def test_the_rows_of_a_pick_up():
    timeline = told("....hhhh").filter(object="cup")
    assert timeline.intervals == [(2, 4, "person", 0, "holding", "cup/glass/bottle", 2, "contacting", 0.81)]
    assert [(one.time, *one[3:6], one.action) for one in timeline.events if one.family in ("pair", "contacting")] == [
        (2, "pair", "absent", "present", ""),
        (2, "contacting", "absent", "holding", "picks_up"),
        (4, "pair", "present", "absent", ""),
        (4, "contacting", "holding", "absent", ""),
    ]


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("nnnnhhhhnnnn", [(2, "picks_up"), (4, "puts_down")]),
        ("....hhdddhh....", [(2, "picks_up"), (5.5, "puts_down")]),
        ("hhhhhh", []),
        ("____hhhh________", []),
        ("....________hhhh", []),
    ],
    ids=["from the table", "from out of sight", "all along", "walks in and out", "comes back with it"],
)
def test_an_action_is_a_change_that_is_seen_to_happen(story, expected):
    assert [(event.time, event.action) for event in told(story).actions] == expected


def test_a_change_that_is_not_clear_is_no_action():
    wavering = [[guessed_pair(score=score, contacting=SAID["h"]), WINDOW] for score in [0.35] * 8 + [0.65] * 8]
    timeline = Timeline.of(tracked(wavering))
    assert [one.start for one in timeline.filter(predicate="holding").intervals] == [4] and not timeline.actions


def test_a_posture_changes_once_and_only_if_the_head_moves():
    def actions(*steps):
        def pairs(contact, top):
            person, said = [100, top, 200, 260], {contact: 0.9}
            things = ("bed", [50, 150, 400, 260]), ("blanket", [60, 160, 250, 200])
            return [guessed_pair(name, box, person, contacting=said) for name, box in things]

        return [event.action for event in Timeline.of(tracked([pairs(*s) for s in steps for _ in range(8)])).actions]

    standing, sitting, lying = ("not_contacting", PERSON[1]), ("sitting_on", 90), ("lying_on", 170)
    assert actions(standing, sitting, lying, sitting, standing) == ["sits_down", "lies_down", "stands_up"]
    assert actions(("not_contacting", 90), sitting, ("not_contacting", 90)) == []


def test_a_vocabulary_names_its_own_actions():
    def vocabulary(*predicates):
        actions = [{"name": "cleans", "predicates": predicates}]
        return Vocabulary.from_data(ACTION_GENOME.model_dump() | {"actions": actions})

    assert [one.action for one in told("nnnhhhwwww", vocabulary=vocabulary("Wiping")).actions] == ["cleans"]
    with pytest.raises(InputError, match="cleans: unknown predicate 'wipng'; did you mean 'wiping'"):
        vocabulary("wipng")


@given(st.integers(0, 999), st.integers(1, 6), st.booleans())
def test_the_margin_is_that_of_the_best_paths(seed, count, state):
    random = np.random.default_rng(seed)
    evidence, costs = random.normal(size=count), random.uniform(size=count)
    best = [
        max(
            evidence @ (path := (first, *rest)) - costs @ np.abs(np.diff(path, prepend=state))
            for rest in product((0, 1), repeat=count - 1)
        )
        for first in (0, 1)
    ]
    assert margins(np.array([state]), evidence[:, None], costs[:, None])[0] == pytest.approx(best[1] - best[0])


@given(st.text("htwnd?~._", min_size=1, max_size=30))
def test_every_state_has_an_event_at_each_end_and_none_comes_late(story):
    graphs = tracked(frames(story))
    timeline, begun, spans = Timeline.of(graphs), {}, set()
    for event in timeline.events:
        if event.before != "absent":
            spans.add((begun.pop((event.id, event.before)), event.time, event.before, event.object_id))
        if event.after != "absent":
            assert begun.setdefault((event.id, event.after), event.time) == event.time
    active = {span for span in spans if span[2] not in ("present", "not_contacting", "not_looking_at", "in_front_of")}
    assert not begun and active == {(*one[:2], one.predicate, one.object_id) for one in timeline.intervals}
    assert all(start < end for start, end, *_ in spans)
    most = 2 * LAG + 0.5 if "_" in story else LAG
    assert all(one.time - event.time <= most for one in graphs for event in one.events)


@pytest.mark.parametrize("rate", [1, 2, 5])
def test_the_rate_of_sampling_changes_no_interval(rate):
    story = "".join(letter * 3 * rate for letter in ".ht.")
    assert [one[:2] for one in told(story, seconds=1 / rate).intervals] == [(3, 6), (6, 9)]


def test_a_change_head_makes_a_switch_cheap():
    def predicates(change):
        signals = Signals(np.zeros(2, int), np.ones(2), np.ones(2), np.full((2, 3), change))
        graphs = [graph(*pairs, labels=False, time=n / 2) for n, pairs in enumerate(frames("hhhthhh"))]
        return [one.predicate for one in Timeline.of(tracked(replace(g, signals=signals) for g in graphs)).intervals]

    assert (predicates(0.9), predicates(0)) == (["holding", "touching", "holding"], ["holding"])


def event_scores(labels, graphs):
    graphs = [replace(one, signals=Signals(np.zeros(1, int), np.ones(1), np.ones(1))) for one in graphs]
    return Evaluation(labels).add(graphs).results()["events"]


def labelled(story):
    return [graph(true_pair(contacting=[NAMES[letter]]), frame=n) for n, letter in enumerate(story)]


def test_event_scores_beside_plain_differencing():
    said = [[guessed_pair(contacting=SAID[letter])] for letter in "hhwhhtttttt"]
    scores = event_scores(labelled("hhhhhttthhh"), tracked(said))
    assert scores["events"] == pytest.approx(
        {"count": 1, "right": 1, "precision": 100, "recall": 50, "f1": 200 / 3, "delay": LAG}
    )
    assert scores["differencing"] == pytest.approx(
        {"count": 3, "right": 1, "precision": 100 / 3, "recall": 50, "f1": 40, "delay": 0}
    )


def test_only_the_second_baseline_reads_faint_sightings():
    said = [[guessed_pair()]] * 2 + [[guessed_pair(score=0.45, contacting={"touching": 0.9})]] * 2
    scores = event_scores(labelled("hhtt"), tracked(said))
    assert [scores[name]["right"] for name in ("events", "differencing", "differencing_followed")] == [1, 0, 1]


def test_a_true_event_is_not_called_wrong_because_its_object_moved():
    """Such a pair is not persistent, so its change is not among those to find."""
    steps = [([300, 100, 340, 140], "touching")] * 2 + [([250, 100, 290, 140], "holding")] * 2
    labels = [graph(true_pair(box=box, contacting=[name]), frame=n) for n, (box, name) in enumerate(steps)]
    graphs = tracked([guessed_pair(box=box, contacting={name: 0.9})] for box, name in steps)
    scores = event_scores(labels, graphs)
    assert ("touching", "holding") in {event[4:6] for event in Timeline.of(graphs).events}
    assert scores["changes"] == scores["events"]["count"] == 0
