"""Events from pictures: the unsampled frames that confirm them, and the noisy ones that must not."""

import gc
import json
import math

import numpy as np
import pytest
from helpers import read, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rtaformer import Predictor
from rtaformer.datasets.simulator.camera import SIZE
from rtaformer.datasets.simulator.clips import Clip
from rtaformer.io.frame import Frame
from rtaformer.io.inputs import read_frames
from rtaformer.io.jsonl import read_labels
from rtaformer.io.model_store import BUNDLED
from rtaformer.io.neighbours import FAR, NEAR, Neighbours
from rtaformer.io.sampler import Sampler
from rtaformer.io.video_writer import video_writer
from rtaformer.modeling.checkpoint import load_model
from rtaformer.modeling.engine import TorchEngine
from rtaformer.runtime.recheck import repeats


@pytest.fixture(scope="module")
def sim():
    return Predictor.load("sim")


@pytest.fixture(scope="module")
def poses():
    """Someone standing and sitting in one room, each as frames of a slightly shaky camera."""
    pictures = [np.asarray(Clip(5, 2).picture(time)) for time in (8, 2)]
    return [[np.roll(picture, n % 3, 1) for n in range(61)] for picture in pictures]


def pushed(predictor, frames, **options):
    stream, buffer, graphs = predictor.stream(**options), frames[0].copy(), []
    for n, frame in enumerate(frames):
        buffer[:] = frame  # as a camera's driver does
        graphs += stream.push(buffer, time=n / 10)
    return graphs + stream.close()


def events(graphs):
    return sorted(event for graph in graphs for event in graph.events)


def sitting(graphs):
    return [(e.time, e.after) for e in events(graphs) if "sitting_on" in (e.before, e.after)]


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (28, 31, [(3, "sitting_on"), (4, "not_contacting")]),
        (30, 33, [(3, "sitting_on"), (4, "not_contacting")]),
        (0, 3, [(1, "not_contacting")]),
        (58, 61, [(6, "sitting_on")]),
    ],
)
def test_a_state_that_is_sampled_once_is_found_by_rechecking(sim, poses, start, end, expected):
    stands, sits = poses
    frames = stands[:start] + sits[start:end] + stands[end:]
    rechecked, plain = pushed(sim, frames, threshold=0), pushed(sim, frames, threshold=0, recheck=False)
    assert (sitting(rechecked), sitting(plain)) == (expected, [])
    for a, b in zip(rechecked, plain, strict=True):
        assert all(np.array_equal(getattr(a, name), getattr(b, name)) for name in ("scores", "predicates", "ids"))


@pytest.mark.parametrize("place", [0, 10, 30, 60])
@pytest.mark.parametrize("noise", ["another pose", "black", "snow"])
def test_one_noisy_picture_makes_no_event(sim, poses, place, noise):
    stands, sits = poses
    snow = np.random.default_rng(0).integers(256, size=stands[0].shape, dtype=np.uint8)
    picture = {"another pose": sits[0], "black": stands[0] * 0, "snow": snow}[noise]
    clean, noisy = (events(pushed(sim, [*stands[:place], one, *stands[place + 1 :]])) for one in (stands[0], picture))
    assert clean and sorted(event[2:6] for event in noisy) == sorted(event[2:6] for event in clean)


@pytest.mark.parametrize(("shown", "expected"), [(3, []), (12, [(3, "sitting_on"), (4, "not_contacting")])])
def test_a_picture_that_the_video_repeats_is_one_frame_unless_it_stays(sim, poses, tmp_path, shown, expected):
    stands, sits = poses
    with video_writer(tmp_path / "repeats.mp4") as write_frame:
        for n in range(151):
            write_frame(n / 30, Image.fromarray(sits[0] if 89 <= n < 89 + shown else stands[n // 3]))
    graphs = list(sim.predict(tmp_path / "repeats.mp4"))
    assert "sitting_on" in {triplet.predicate for triplet in graphs[3].triplets()} and sitting(graphs) == expected


def test_a_small_thing_that_moves_is_no_repeat():
    room = np.full((1, 3, 90, 160), 120, np.uint8)
    moved = room.copy()
    moved[..., 42:48, 50:54] = 20
    assert repeats(room, room + np.random.default_rng(0).integers(12, size=room.shape, dtype=np.uint8)) and not repeats(
        room, moved
    )


def test_a_file_a_live_stream_and_labelled_frames_give_the_same_events(sim, clips, clip):
    labels = [label for label in read_labels(clips / "test.jsonl") if label.source == clip]
    from_file = events(sim.predict(clip))
    assert from_file != events(sim.predict(clip, recheck=False))
    assert events(pushed(sim, [np.asarray(frame.picture()) for frame in read_frames(clip)])) == from_file
    assert events(sim.predict_labelled(labels)) == from_file


def test_the_frame_after_the_last_labelled_one_is_read(sim, poses, tmp_path):
    stands, sits = poses
    frames = stands[:30] + sits[30:34]
    with video_writer(tmp_path / "v.mp4") as write_frame:
        for n, frame in enumerate(frames):
            write_frame(n / 10, Image.fromarray(frame))
    lines = [{"video": "v", "frame": n, "time": n / 10, "source": "v.mp4", "pairs": []} for n in (0, 10, 20, 30)]
    assert sitting(sim.predict_labelled(read_labels(write(tmp_path / "labels.jsonl", lines)))) == [(3, "sitting_on")]


def test_a_folders_damaged_picture_matters_only_if_it_is_sampled(sim, poses, tmp_path):
    stands, sits = poses
    for n, frame in enumerate(stands[:30] + sits[30:33] + stands[33:51]):
        Image.fromarray(frame).save(tmp_path / f"{n}.png")
    (tmp_path / "29.png").write_bytes(b"?")
    assert sitting(sim.predict(tmp_path, folder_fps=10)) == [(3, "sitting_on"), (4, "not_contacting")]


def test_the_commands_can_turn_it_off(cli, clips, clip, tmp_path):
    rows, found = [], []
    for out, flags in (("on", []), ("off", ["--no-recheck"])):
        assert cli("predict", clip, "--model", "sim", "--out", out, *flags).status == 0
        assert cli("evaluate", clips / "test.jsonl", "--model", "sim", "--json", f"{out}.json", *flags).status == 0
        rows.append((tmp_path / out / f"{clip.stem}.events.csv").read_text().count("\n"))
        found.append(json.loads((tmp_path / f"{out}.json").read_text())["events"]["events"]["right"])
    assert rows[0] > rows[1] and found[0] > found[1]
    assert read(tmp_path / f"on/{clip.stem}.jsonl") == read(tmp_path / f"off/{clip.stem}.jsonl")


@given(st.floats(1, 240), st.sampled_from([0.25, 0.5, 1]))
def test_neighbours_are_the_near_unsampled_frames_at_any_rate(rate, interval):
    sampler, neighbours, taken = Sampler(interval), Neighbours(), {}
    for frame in (Frame(n, n / rate, None) for n in range(round(4 * rate))):
        if sampler.takes(frame.time):
            taken[frame] = neighbours.take(frame)
        else:
            neighbours.skip(frame)
    for frame, sides in list(taken.items())[1:-1]:
        for sign, side in zip((-1, 1), sides, strict=True):
            assert rate * interval < 3 or [far for _, far in side] in ([True], [False, True])
            for other, far in side:
                least = FAR if far else NEAR
                assert other not in taken and least <= sign * (other.time - frame.time) < least + NEAR + 1 / rate


def test_batches_give_the_same_events_and_shrink_for_large_pictures(clip, monkeypatch):
    network, sizes = load_model(BUNDLED["sim"]), []
    singly = events(Predictor(TorchEngine(network, batch=1)).predict(clip))
    network.backbone.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0])))
    monkeypatch.setattr("rtaformer.runtime.stream.BATCH_PIXELS", 5 * math.prod(SIZE))
    batched = events(Predictor(TorchEngine(network, batch=32)).predict(clip))
    assert [event[:-1] for event in batched] == [event[:-1] for event in singly]
    assert [size for size in sizes if size > 1] == [5, 5, 2]


def test_a_live_stream_holds_only_a_few_unsampled_frames(sim, poses):
    def alive():
        return sum(type(thing) is Frame for thing in gc.get_objects())

    gc.collect()
    stream, before = sim.stream(), alive()
    for n in range(900):
        stream.push(poses[n // 30 % 2][n % 3], time=n / 30)
    assert 0 < alive() - before <= 16
