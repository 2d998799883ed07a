"""Pooling a detector model's scores along each person."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtaformer.core.config import SmoothingConfig
from rtaformer.core.postprocess import softmax
from rtaformer.core.smoothing import Smoothing

LEFT, RIGHT = 0, 1
HELD, MISSED = [[0.8, 0], [0.05, 0], [0, 0]], [[0.001, 0], [0.02, 0], [0, 0]]


def frame(people, predicate=0.0):
    """From each person's id to the scores of their 3 boxes and 2 objects."""
    scores = np.concatenate(list(people.values()))
    logits = np.log(np.column_stack([scores, 1 - scores.sum(1)]).clip(1e-12)).astype(np.float32)
    outputs = {"object_logits": logits, "predicate_logits": np.full((len(scores), 1), predicate, np.float32)}
    return list(people), 3, outputs


def smoothed(frames, seconds=0.5, **settings):
    smoothing, ready = Smoothing(SmoothingConfig(**settings), ("cup", "towel")), []
    for number, one in enumerate(frames):
        ready += smoothing.push(number * seconds, *one, number)
        assert len(ready) == max(0, number + 1 - smoothing.delay)
    ready += smoothing.close()
    assert [number for _, number in ready] == list(range(len(frames)))
    return [(softmax(outputs["object_logits"])[:, :-1], outputs["predicate_logits"]) for outputs, _ in ready]


def test_a_thing_that_one_frame_hides_is_kept_at_that_frames_best_box_with_the_others_predicates():
    seen = [frame({LEFT: HELD}, predicate=3)] * 3
    scores, predicates = smoothed([*seen, frame({LEFT: MISSED}, predicate=-3), *seen])[3]
    assert scores[:, 0].argmax() == 1 and scores[1, 0] > 0.9 and predicates[1, 0] > 2.5


def test_one_frames_guess_is_dropped():
    empty = [frame({LEFT: MISSED})] * 6
    assert max(scores.max() for scores, _ in smoothed([*empty, frame({LEFT: HELD}), *empty])) < 0.5


def test_faint_sightings_add_up_unless_the_object_is_plain():
    faint = [frame({LEFT: [[0.3, 0], [0, 0], [0, 0]]})] * 9
    scores = [smoothed(faint, plain=plain)[4][0].max() for plain in ((), ("cup",))]
    assert scores == pytest.approx([1 - 0.7**3, 0.3], abs=1e-4)


def test_a_single_picture_keeps_its_scores():
    np.testing.assert_allclose(smoothed([frame({LEFT: HELD})])[0][0], HELD, atol=1e-5)


@pytest.mark.parametrize(
    ("other", "seconds"),
    [(frame({RIGHT: HELD}), 0.5), (frame({LEFT: HELD}), 60)],
    ids=["another person", "long ago"],
)
def test_nothing_is_taken_from(other, seconds):
    np.testing.assert_allclose(smoothed([other, frame({LEFT: MISSED}), other], seconds)[1][0], MISSED, atol=1e-5)


def test_people_are_followed_whatever_their_order():
    pairs = [(LEFT, HELD), (RIGHT, MISSED)]
    scores, _ = smoothed([frame(dict(pairs[:: (-1) ** number])) for number in range(5)])[2]
    assert scores[:3].max() > 0.9 and scores[3:].max() < 0.1


def test_two_objects_that_want_one_box_get_one_each():
    scores, _ = smoothed([frame({LEFT: [[0.5, 0.45], [0.01, 0.1], [0.01, 0.001]]})] * 7)[3]
    assert (scores > 0.5).tolist() == [[True, False], [False, True], [False, False]]


@given(st.integers(0, 999), st.integers(0, 3), st.integers(0, 3))
def test_only_the_frames_within_reach_count(seed, past, future):
    frames = [frame({LEFT: row[:, :2]}) for row in np.random.default_rng(seed).dirichlet([1, 1, 4], (9, 3))]
    whole, part = (smoothed(some, past=past, future=future) for some in (frames, frames[4 - past : 5 + future]))
    np.testing.assert_allclose(whole[4][0], part[past][0], atol=1e-6)
