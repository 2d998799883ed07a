import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import graph, line, read, true_pair, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file

from rtaformer.core.config import AugmentConfig, PhaseConfig
from rtaformer.core.errors import InputError
from rtaformer.io.outputs.ledger import LEDGER
from rtaformer.io.recipes import load_recipe
from rtaformer.modeling.network import Network
from rtaformer.training import cache
from rtaformer.training.corpus import Order
from rtaformer.training.loop import Loop, learning_rate
from rtaformer.training.run import Run
from rtaformer.training.trainer import train
from rtaformer.training.views import View


def weights(model):
    return load_file(model / "model.safetensors")


def assert_identical(first, second):
    torch.testing.assert_close(weights(first), weights(second), atol=0, rtol=0)


@pytest.fixture
def run(tiny_recipe, clips, tmp_path):
    def go(name, *overrides, data=clips, **options):
        return train(load_recipe(tiny_recipe, overrides), [data], tmp_path / name, **options)

    return go


def at_step(monkeypatch, phase, number, act):
    step = Loop.step

    def spied(self, index):
        if (self.phase.name, index) == (phase, number):
            act(self)
        return step(self, index)

    monkeypatch.setattr(Loop, "step", spied)


def test_a_finished_run(tiny_model):
    assert {path.name for path in tiny_model.iterdir()} == {"config.json", "model.safetensors", "README.md"}
    assert {path.name for path in tiny_model.parent.iterdir()} == {
        LEDGER,
        "model",
        "run.json",
        "checkpoint.safetensors",
        "validation.json",
        "curves",
    }
    assert json.loads((tiny_model / "config.json").read_text())["interval"] == 1  # measured from the labels
    history = json.loads((tiny_model.parent / "validation.json").read_text())
    assert [(row["phase"], row["step"]) for row in history] == [
        ("spatial", 3),
        ("spatial", 6),
        *(("temporal", n) for n in (0, 3, 6)),
    ]
    curves = next((tiny_model.parent / "curves").iterdir()).read_bytes()
    assert all(name in curves for name in (b"spatial/ssia", b"temporal/strength", b"temporal/injection"))
    assert history[2]["strength"] == 1 and 0 == history[2]["injection"] < history[3]["injection"]


def test_phase_two_leaves_the_spatial_weights_untouched(run):
    before = weights(run("one", "train.temporal.steps=0", "train.validations=0"))
    after = weights(run("two", "train.validations=0"))
    assert {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])} == {"temporal"}
    assert after["temporal.tadi.projection.weight"].any()


def test_the_phases_never_share_a_video_if_some_are_held_out(run, monkeypatch):
    seen, step = {"spatial": set(), "temporal": set()}, Loop.step

    def spied(loop, index):
        seen[loop.phase.name] |= {sample.video[0].video for sample in loop.phase.samples(index)}
        return step(loop, index)

    monkeypatch.setattr(Loop, "step", spied)
    run("run", "train.hold_out=0.25", "train.validations=0")
    assert [len(videos) for videos in seen.values()] == [3, 1] and seen["spatial"].isdisjoint(seen["temporal"])


def test_the_best_weights_on_val_are_kept(run, monkeypatch):
    scores, seen = iter([5, 9, 1]), []

    def validate(phase, *_):
        seen.append(phase.network.pairs.decoder.positions.detach().clone())
        return {"clips": dict.fromkeys(("R@10", "R@20"), next(scores))}

    monkeypatch.setattr("rtaformer.training.loop.validate", validate)
    kept = weights(run("run", "model.temporal=null", "train.validations=3"))["pairs.decoder.positions"]
    assert [torch.equal(kept, one) for one in seen] == [False, True, False]


KILLED = """
import os, sys
from rtaformer.cli import main
from rtaformer.training.loop import Loop
phase, step = sys.argv.pop(1), Loop.step
Loop.step = lambda self, n: os.kill(os.getpid(), 9) if (self.phase.name, n) == (phase, 5) else step(self, n)
main()
"""


def test_a_run_killed_in_each_phase_ends_bit_for_bit_as_one_that_was_not(cli, tiny_recipe, tiny_model, clips, tmp_path):
    command = ["train", tiny_recipe, "--data", str(clips), "--out", "run", "--save-every", "2"]
    for number, phase in enumerate(("spatial", "temporal")):
        assert subprocess.run([sys.executable, "-c", KILLED, phase, *command]).returncode == -signal.SIGKILL
        state = Run(tmp_path / "run").load()
        assert (state.phase, state.step) == (number, 4)
    assert cli(*command).status == 0
    assert_identical(tmp_path / "run/model", tiny_model)
    assert cli(*command).status == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_stops(cli, tiny_recipe, tiny_model, clips, tmp_path, monkeypatch, number):
    command = "train", tiny_recipe, "--data", clips, "--out", "run"
    at_step(monkeypatch, "spatial", 3, lambda _: signal.raise_signal(number))
    result = cli(*command)
    assert result.status == 128 + number and "Saved at step 4" in result.err
    assert cli(*command).status == 0
    assert_identical(tmp_path / "run/model", tiny_model)


def test_a_run_that_lacks_only_its_model_is_finished_from_its_visible_files(run, tiny_model, tmp_path):
    shutil.copytree(tiny_model.parent, tmp_path / "run", ignore=shutil.ignore_patterns("model", LEDGER))
    assert_identical(run("run"), tiny_model)


def test_a_full_disk_during_a_save_loses_nothing(run, tiny_model, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        at_step(patch, "spatial", 3, lambda _: patch.setattr(os, "fsync", full))
        with pytest.raises(OSError, match="No space"):
            run("run", save_every=2)
    assert Run(tmp_path / "run").load().step == 2
    assert not list((tmp_path / "run").glob(".*"))
    assert_identical(run("run"), tiny_model)


def test_a_non_finite_loss_stops_with_the_last_good_checkpoint(run, tmp_path, monkeypatch):
    at_step(monkeypatch, "spatial", 3, lambda loop: loop.network.predicate_classifier.bias.data.fill_(torch.nan))
    with pytest.raises(InputError, match="not finite at step 4"):
        run("run", save_every=1)
    state = Run(tmp_path / "run").load()
    assert state.step == 3 and all(value.isfinite().all() for value in state.weights.values())


def test_other_settings_or_data_on_a_run_are_refused_with_the_difference(cli, tiny_recipe, tiny_model, clips, tmp_path):
    result = cli("train", tiny_recipe, "--data", clips, "--out", tiny_model.parent, "--set", "train.seed=3")
    assert result.status == 1 and "train.seed: 0 in the run, 3 now" in result.err
    edited = shutil.copytree(clips, tmp_path / "edited")
    write(edited / "train.jsonl", read(edited / "train.jsonl")[1:])
    assert "data: [" in cli("train", tiny_recipe, "--data", edited, "--out", tiny_model.parent).err
    (tmp_path / "mine/model").mkdir(parents=True)
    assert "holds no run" in cli("train", tiny_recipe, "--data", clips, "--out", "mine").err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": "gone.mp4"}, "does not exist"),
        ({"frame": 500}, "has 111 readable frames"),
        ({"size": [640, 480]}, "[448, 336] when upright"),
    ],
)
def test_a_line_whose_picture_is_wrong_is_named_and_leaves_no_run(cli, tiny_recipe, clip, tmp_path, change, message):
    good = line(true_pair(), source=str(clip), size=[448, 336])
    write(tmp_path / "data/train.jsonl", [good, good | {"frame": 1} | change])
    result = cli("train", tiny_recipe, "--data", "data", "--out", "run")
    assert result.status == 1 and "train.jsonl, line 2" in result.err and message in result.err
    assert not (tmp_path / "run").exists()


EXACT = "model.spatial.dropout=0", "train.validations=0", "model.temporal.change_head=true"


def assert_close(first, second):
    # A key's bias cannot change attention, so its gradient is rounding noise, which Adam blows up.
    first, second = (
        {name: value for name, value in weights(model).items() if "key.bias" not in name} for model in (first, second)
    )
    torch.testing.assert_close(first, second, atol=3e-4, rtol=0)


def test_accumulation_changes_nothing(run):
    assert_close(
        run("whole", *EXACT), run("parts", *EXACT, "train.spatial.accumulate=2", "train.temporal.accumulate=3")
    )


def test_mixed_precision_halves_the_products_and_keeps_the_gradient(run, monkeypatch):
    gradients, kinds, step = [], [], Loop.step

    def spied(loop, index):
        layer = loop.network.encoder.layers[0].feedforward[0]
        layer.register_forward_hook(lambda _, __, output: kinds.append(output.dtype))
        losses = step(loop, index)
        gradients.append(loop.gradients.clone())
        return losses

    monkeypatch.setattr(Loop, "step", spied)
    for precision in ("float32", "bfloat16"):
        run(precision, *EXACT[:2], "model.temporal=null", "train.spatial.steps=1", f"train.precision={precision}")
    assert kinds == [torch.float32, torch.bfloat16]
    assert 0 < (gradients[1] - gradients[0]).norm() < 0.1 * gradients[0].norm()


MAIN = """
import atexit, os, pathlib
from rtaformer.cli import main

@atexit.register  # First in, so it runs last.
def no_thread_of_the_group_is_left_to_abort_the_exit():
    if any("gloo" in name.read_text() for name in pathlib.Path("/proc/self/task").glob("*/comm")):
        os._exit(3)

# The first process is busy for longer than the default timeout, which stands in for NCCL's ten minutes.
import datetime, time, torch.distributed.distributed_c10d as c10d
from rtaformer.training import trainer
c10d._get_default_timeout = lambda _: datetime.timedelta(seconds=1)
begin = trainer._begin
trainer._begin = lambda *arguments: (time.sleep(2), begin(*arguments))

main()
"""


def torchrun(*arguments):
    Path("main.py").write_text(MAIN)
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
    ]
    command = [*launcher, "--local-addr=127.0.0.1", "main.py", *map(str, arguments), "--device", "cpu"]
    subprocess.run(
        command,
        check=True,
        timeout=200,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else None,
    )


def test_two_processes_train_as_one_does(run, tiny_recipe, clips, tmp_path):
    settings = (*EXACT, "train.validations=1")  # A batch of three, and one val video: both shared unevenly.
    torchrun("train", tiny_recipe, "--data", clips, "--out", "two", *(f"--set={setting}" for setting in settings))
    assert_close(run("one", *settings), tmp_path / "two/model")


def test_two_processes_predict_and_score_as_one_does(cli, tiny_model, clips, tmp_path):
    lines = [one | {"source": str(clips / one["source"])} for one in read(clips / "train.jsonl")[:30]]  # 12, 12 and 6
    labels, threads = write(tmp_path / "labels.jsonl", lines), torch.get_num_threads()
    commands = {
        "{}.json": ["evaluate", labels, "--model", tiny_model, "--json"],
        "{}/predictions.jsonl": ["predict", "--frames", labels, "--model", tiny_model, "--threshold", 0, "--out"],
    }
    for pattern, command in commands.items():
        torchrun(*command, pattern.format("two").split("/")[0])
        torch.set_num_threads(1)  # as torchrun's processes have
        status = cli(*command, pattern.format("one").split("/")[0]).status
        torch.set_num_threads(threads)
        assert status == 0
        assert (tmp_path / pattern.format("one")).read_text() == (tmp_path / pattern.format("two")).read_text()
    assert {path.name for path in (tmp_path / "two").iterdir()} == {"predictions.jsonl", LEDGER}


def test_a_cache_is_read_when_nothing_changed_and_never_when_stale(run, clips, tmp_path, monkeypatch):
    data, encoded, encode = shutil.copytree(clips, tmp_path / "data"), [], Network.encode
    monkeypatch.setattr(Network, "encode", lambda *arguments: encoded.append(1) or encode(*arguments))

    def frames_encoded(name, *overrides):
        encoded.clear()
        run(name, "train.spatial.views=2", *overrides, data=data, cache=tmp_path / "cache")
        return len(encoded)

    first = frames_encoded("first")
    assert first > 0 and frames_encoded("again") == 0
    assert_identical(tmp_path / "first/model", tmp_path / "again/model")
    assert frames_encoded("larger", "model.picture.size=[56, 56]") == first

    frames_encoded("other-weights", "train.spatial.learning_rate=0.01")
    assert len(list((tmp_path / "cache").glob("queries-*"))) == 3
    shutil.copy(data / "videos/sim-5-0001.mp4", data / "videos/sim-5-0003.mp4")
    assert frames_encoded("other-video") == 12


def test_a_folders_picture_that_is_overwritten_in_place_is_decoded_again(tmp_path):
    (tmp_path / "frames").mkdir()
    label, pictures = replace(graph(size=None), source=tmp_path / "frames"), cache.Pictures(tmp_path / "cache")
    for width in (8, 64):
        Image.new("RGB", (width, 8)).save(tmp_path / "frames/1.bmp")
        cache._folder_digest.cache_clear()  # as in a new process
        assert pictures.prepare([label])[0].size == (width, 8)


def test_a_cache_that_would_not_fit_is_refused_first(run, monkeypatch):
    monkeypatch.setattr(cache.shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 1000))
    with pytest.raises(InputError, match=r"would take .* is free"):
        run("run")


def test_the_learning_rate_warms_up_holds_and_decays():
    config = PhaseConfig(steps=100, learning_rate=1, warmup=0.1, decay=0.5)
    assert [learning_rate(step, config) for step in (0, 9, 50, 75, 99)] == pytest.approx([0.1, 1, 1, 0.5, 0.02])


def test_an_epoch_visits_everything_and_a_small_data_set_more_often():
    order = Order([36, 0, 4], (0,))
    epochs = [[item for step in steps for item in order.batch(step, 6)] for steps in (range(8), range(8, 16))]
    assert epochs[0] != epochs[1]
    assert all(np.bincount(epoch).tolist() == [1] * 36 + [3] * 4 for epoch in epochs)


@given(st.integers(0, 999))
def test_a_view_moves_boxes_as_it_moves_pixels(number):
    view, picture = View.numbered("v", number, AugmentConfig(crop=0.5)), Image.new("RGB", (480, 270))
    picture.paste("white", (200, 100, 260, 160))
    label, seen = (
        view.label(graph(true_pair(box=[200, 100, 260, 160], person=[0, 0, 480, 270]))),
        view.picture(picture),
    )
    assert label.size == seen.size
    if len(label):
        assert label.object_boxes[0].tolist() == list(seen.getbbox())
    else:
        assert np.asarray(seen).any(-1).sum() <= 0.35 * 3600


def test_large_pictures_are_taken_a_few_at_a_time(run, monkeypatch):
    frames, encode = [], Network.encode
    monkeypatch.setattr(
        Network, "encode", lambda self, pixels, *more: frames.append(len(pixels)) or encode(self, pixels, *more)
    )
    run(
        "run",
        "model={picture: {size: [448, 448]}, temporal: null}",
        "train={validations: 0, spatial: {steps: 1, batch: 8}}",
    )
    assert max(frames) == 4 and sum(frames) > 8


def test_fine_tuning_that_only_does_harm_keeps_the_model_as_it_came(run, tiny_model, monkeypatch):
    scores = iter([9, 1, 1, 9, 1, 1])
    monkeypatch.setattr(
        "rtaformer.training.loop.validate", lambda *_: {"clips": dict.fromkeys(("R@10", "R@20"), next(scores))}
    )
    torch.testing.assert_close(weights(run("run", f"train.start={tiny_model}")), weights(tiny_model))
