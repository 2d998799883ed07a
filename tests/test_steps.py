"""What a training step asks of the disk and of the other processes."""

import signal

import pytest
import torch
from helpers import stirred

from rtaformer.io.distributed import Distributed
from rtaformer.io.recipes import load_recipe
from rtaformer.training.corpus import Corpus, videos
from rtaformer.training.curves import Curves
from rtaformer.training.frames import Frames
from rtaformer.training.loop import Loop
from rtaformer.training.phases import SpatialPhase
from rtaformer.training.run import Run, State
from rtaformer.training.views import View


@pytest.fixture
def frames(tiny_network, tmp_path):
    return Frames(stirred(tiny_network()), tmp_path / "cache", cache_features=False)


@pytest.fixture
def lines(frames, clips):
    return frames.pictures.prepare(Corpus([clips]).sets[0].train)


@pytest.fixture
def loop(frames, lines, tiny_recipe, tmp_path):
    phase = SpatialPhase(frames, [lines], load_recipe(tiny_recipe).train)
    return Loop(phase, Run(tmp_path), State(), {}, Distributed(), Curves(None), 1)


def test_the_next_steps_pictures_are_asked_for_before_this_step_is_computed(loop, monkeypatch):
    order, losses = [], loop.phase.losses
    monkeypatch.setattr(loop.phase, "prefetch", order.append)
    monkeypatch.setattr(loop.phase, "losses", lambda *parts: order.append("losses") or losses(*parts))
    loop.step(0)
    assert [sample.frames for sample in order[1]] == [sample.frames for sample in loop.phase.samples(1)]
    assert order[2:] == ["losses"]


def test_gradients_losses_and_signals_cross_between_processes_in_one_sum(loop, monkeypatch):
    sums = []
    monkeypatch.setattr(loop.processes, "gather", pytest.fail)
    monkeypatch.setattr(loop.processes, "add_up", sums.append)
    losses, quiet, loop.received = loop.step(0), loop.stop, [signal.SIGTERM]
    loop.step(1)
    assert (len(sums), quiet, loop.stop) == (2, 0, signal.SIGTERM)
    assert set(losses) == {"predicate", "box", "giou", "object", "ssia"} and min(losses.values()) > 0


def test_the_query_cache_fills_in_fixed_runs_whichever_frame_is_asked_for(frames, lines, monkeypatch):
    video, decode, sizes = videos(lines)[0][:7], frames.decode, []
    alone = [frames.parse(video, frame, View()) for frame in range(7)]
    monkeypatch.setattr(frames, "run", 4)
    monkeypatch.setattr(frames, "decode", lambda some: sizes.append(len(some)) or decode(some))
    cache = frames.query_cache()
    for frame in (5, 2, 0, 6, 3, 4, 1):
        torch.testing.assert_close(cache.get(video, frame, View()).items(), alone[frame].items(), atol=5e-3, rtol=0)
    assert sizes == [3, 4]
