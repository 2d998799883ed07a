"""Frames that are tracked or reused, and not read."""

import numpy as np
import pytest
import supervision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from test_proposed import sees_colours
from test_stream import assert_same

from rtaformer import Predictor
from rtaformer.io.recipes import load_recipe
from rtaformer.io.video_writer import video_writer
from rtaformer.modeling.engine import TorchEngine
from rtaformer.modeling.network import Network
from rtaformer.modeling.pretrained import load_pretrained
from rtaformer.modeling.transfer import embed_names
from rtaformer.runtime.pace import HAND
from rtaformer.runtime.tracking.motion import REACH, Motion
from rtaformer.runtime.tracking.scene import SIDE, Scene


def texture(seed, size, low=40, high=200):
    values = np.random.default_rng(seed).integers(low, high, (size[1] // 16, size[0] // 16), np.uint8)
    return Image.fromarray(values).resize(size, Image.Resampling.BICUBIC).convert("RGB")


def room(left=None, seed=0):
    """With a striped blue person at `left`."""
    picture = texture(seed, (320, 256))
    if left is not None:
        stripes = np.repeat(np.random.default_rng(1).integers(0, 100, (10, 4, 1)), 3, 2) | (0, 0, 255)
        picture.paste(Image.fromarray(stripes.astype(np.uint8)).resize((80, 200), Image.Resampling.NEAREST), (left, 30))
    return picture


@pytest.fixture(scope="module")
def predictor(tiny_siglip):
    settings = [
        f"model.backbone={{id: {tiny_siglip}, width: 64, depth: 1}}",
        f"model.text_encoder={{id: {tiny_siglip}, width: 64}}",
        "model={spatial: {width: 32, queries: 48}, detector: {people: 3, size: [320, 256]}}",
    ]
    embed_names(network := load_pretrained(Network(load_recipe("starter", settings).model)))
    (engine := TorchEngine(network)).detect = sees_colours
    return Predictor(engine)


def read(predictor, pictures, fps=2, **options):
    """The frames that the networks would read."""
    stream = predictor.stream(fps=fps, **options)
    return [at for at, picture in enumerate(pictures) if not stream.take(picture, at, at / fps).is_carried]


@given(st.integers(-REACH, REACH), st.integers(-REACH, REACH), st.integers(0, 99))
def test_a_box_is_found_wherever_it_moved_within_reach_and_the_rest_stays(across, down, seed):
    def scene(x, y):
        picture = texture(seed, (4 * SIDE, 4 * SIDE))
        picture.paste(texture(seed + 100, (96, 96), 0, 255), (128 + 4 * x, 96 + 4 * y))
        return Scene(picture)

    motion, boxes = Motion(scene(0, 0), scene(across, down)), np.array([[128, 96, 224, 192], [0, 0, 64, 256]]) / 256
    assert (motion.steps(boxes) * SIDE).tolist() == [[across, down], [0, 0]] and motion.misfits(boxes).max() < 0.1


def test_a_walking_person_is_read_on_every_other_frame_and_boxed_where_they_are_on_all(predictor):
    pictures = [room(20 + 15 * step) for step in range(8)]
    assert read(predictor, pictures) == [0, 2, 4, 6]
    stream = predictor.stream(threshold=0)
    graphs = [graph for at, picture in enumerate(pictures) for graph in stream.push(picture, at / 2)] + stream.close()
    np.testing.assert_allclose([graph.subject_boxes[0, 0] for graph in graphs], range(20, 140, 15), atol=1)
    assert len({id for graph in graphs for id in graph.entity_ids[:, 0].tolist()} - {-1}) == 1


def test_every_frame_is_read_if_asked_or_if_frames_are_far_apart(predictor):
    pictures = [room(20 + 15 * step) for step in range(4)]
    assert read(predictor, pictures, every_frame=True) == read(predictor, pictures, fps=1) == [0, 1, 2, 3]


def test_every_frame_with_no_clock_is_read(predictor, monkeypatch):
    stream, looks = predictor.stream(), []
    monkeypatch.setattr(predictor.engine, "detect", lambda inputs: looks.append(1) or sees_colours(inputs))
    for _ in range(3):
        stream.push(room(20))
    assert len(looks) == 3


@pytest.mark.parametrize("second", [room(200), room(), room(20, seed=5).rotate(180)], ids=["leap", "gone", "cut"])
def test_a_frame_in_which_the_person_is_lost_is_read(predictor, second):
    assert read(predictor, [room(20), second]) == [0, 1]


def test_a_still_room_is_read_ever_less_often_up_to_a_limit(predictor):
    assert read(predictor, [room()] * 160) == [0, 2, 8, 32, 92, 152]


@pytest.mark.parametrize("dim", [1, 0.1])
@pytest.mark.parametrize("person", [None, 20])
def test_a_small_change_in_a_long_still_scene_is_read_at_once_even_in_the_dark(predictor, person, dim):
    before, after = room(person), room(person)
    after.paste("white", (280, 100, 288, 108))
    before, after = (picture.point(lambda level: level * dim) for picture in (before, after))
    assert 40 in read(predictor, [before] * 40 + [after] + [before] * 3)


def test_a_change_too_slow_to_show_between_neighbours_adds_up(predictor):
    fading = [Image.blend(room(), room(20), share / 64) for share in range(30)]
    assert Scene(fading[1]).changed_since(Scene(fading[0])) == 0
    assert {*range(33, 45)} & {*read(predictor, [room()] * 33 + fading)}


def test_grain_is_no_change():
    grain = np.random.default_rng(0).normal(0, 4, (2, 256, 320, 3))
    first, second = (Image.fromarray((room(20) + one).clip(0, 255).astype(np.uint8)) for one in grain)
    assert Scene(first).changed_since(Scene(second)) <= HAND


def test_the_users_boxes_are_never_replaced_by_tracked_ones(predictor):
    stream, graphs = predictor.stream(threshold=0), []
    for left in (20, 23, 26):
        boxes = np.array([[left, 30, 100, 230], [0, 0, 9, 9]], float)
        found = supervision.Detections(boxes, data={"class_name": np.array(["person", "cup"])})
        graphs += stream.push(room(20), (left - 20) / 6, found)
    assert [graph.subject_boxes[0, 0] for graph in graphs + stream.close()] == [20, 23, 26]


def test_a_file_in_batches_equals_a_stream(predictor, tmp_path, monkeypatch):
    with video_writer(tmp_path / "walk.mp4") as write:
        for step in range(12):
            write(step / 2, room(20 + 15 * step if step < 7 else None))
    one = list(predictor.predict("walk.mp4", threshold=0))
    monkeypatch.setattr(predictor.engine, "batch", 3)
    for first, second in zip(one, predictor.predict("walk.mp4", threshold=0), strict=True):
        assert_same(first, second, 1e-3)
