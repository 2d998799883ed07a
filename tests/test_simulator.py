import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import read

from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.datasets.simulator.clips import Clip, HardClip
from rtaformer.datasets.simulator.figure import Figure, Pose
from rtaformer.datasets.simulator.relations import relations
from rtaformer.datasets.simulator.room import SEATS, Thing
from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.evaluation.transitions import persistent_pairs
from rtaformer.experiments.ablation import ROWS
from rtaformer.experiments.ablation_tables import mean_and_margin
from rtaformer.io.inputs import read_frames
from rtaformer.io.lines import parse_line
from rtaformer.io.recipes import load_recipe
from rtaformer.modeling.transformer import Memory, QueryDecoder
from rtaformer.training.loop import Loop
from rtaformer.training.ssia import ssia


def test_the_labels_are_varied_and_about_a_third_of_pairs_change():
    clips = [Clip(1, number) for number in range(150)]
    labels = [
        parse_line(json.dumps(clip.label(second)), ACTION_GENOME, labels=True) for clip in clips for second in range(12)
    ]
    results = Evaluation(labels).add(labels).results()
    assert len(results["pairs"]["objects"]) == 13
    assert sum(row["count"] > 0 for row in results["predicates"]) == 17
    assert results["counts"]["changed_pairs"] / results["counts"]["persistent_pairs"] == pytest.approx(1 / 3, abs=0.05)


def test_a_written_clip_is_its_seeds_whatever_else_was_simulated(clips, clip):
    again = Clip(5, 1)
    assert read(clips / "test.jsonl")[:12] == json.loads(json.dumps([again.label(second) for second in range(12)]))
    assert again.label(0)["pairs"] != Clip(6, 1).label(0)["pairs"]
    frame = list(read_frames(clip))[70]
    errors = [np.abs(np.asarray(frame.picture(), float) - again.picture(time)).mean() for time in (6.5, 7, 7.5)]
    assert np.argmin(errors) == 1 and errors[1] < 4


@pytest.mark.parametrize(
    ("pose", "expected"),
    [
        (Pose(-2), [["not_looking_at"], ["in_front_of"], ["not_contacting"]]),
        (Pose(-2, pitch=-0.5), [["looking_at"], ["in_front_of"], ["not_contacting"]]),
        (Pose(2, yaw=0), [["unsure"], ["behind"], ["not_contacting"]]),
        (Pose(0), [["not_looking_at"], ["on_the_side_of"], ["not_contacting"]]),
        (Pose(0, hip=0.5, thigh=1.45), [["not_looking_at"], ["beneath", "behind"], ["sitting_on"]]),
        (Pose(0, hip=0.58, thigh=1.6, lean=-1.4, pitch=1.2), [["not_looking_at"], ["beneath"], ["lying_on"]]),
    ],
)
def test_relations_follow_from_the_pose(pose, expected):
    bed = Thing("bed", 0.475j, SEATS["bed"], (0, 0, 0), (0, 0, 0))
    assert list(relations(Figure(pose), bed, bed.centre, held=False).values()) == expected


def test_the_ablations_share_phase_one_and_resume(cli, tiny_recipe, clips, tmp_path, monkeypatch):
    steps, step = [], Loop.step
    monkeypatch.setattr(Loop, "step", lambda self, index: steps.append(self.phase.name) or step(self, index))
    command = (
        "ablate",
        tiny_recipe,
        "--data",
        clips,
        "--out",
        "runs",
        "--seeds",
        1,
        "--steps",
        1,
        "--set=train.validations=0",
    )
    assert cli(*command).status == 0
    assert (steps.count("spatial"), steps.count("temporal")) == (2, len(ROWS) - 3)
    table = (tmp_path / "runs/ablations.md").read_text(encoding="utf-8")
    assert all(f"| {row.title} |" in table for row in ROWS.values())
    assert (tmp_path / "runs/ablations.svg").read_text(encoding="utf-8").startswith("<svg")
    steps.clear()
    assert cli(*command).status == 0
    assert not steps and (tmp_path / "runs/ablations.md").read_text(encoding="utf-8") == table


def test_hard_clips_spoil_frames_whatever_happens_in_them_and_never_two_in_a_row(cli):
    clips = [HardClip(1, number) for number in range(300)]
    lines = (json.dumps(clip.label(key / 2)) for clip in clips for key in range(12))
    labels = [parse_line(text, ACTION_GENOME, labels=True) for text in lines]
    spoiled = np.array([clip.spoiled for clip in clips])
    changed = np.array([persistent_pairs(*both).changed.any() for both in pairwise([labels[0], *labels])]).reshape(
        -1, 12
    )
    assert not (spoiled[:, 1:] & spoiled[:, :-1]).any() and spoiled.mean() == pytest.approx(0.43, abs=0.02)
    assert abs(np.corrcoef(spoiled[:, 1:].ravel(), changed[:, 1:].ravel())[0, 1]) < 0.05
    assert cli("data", "simulate", "--hard", "--videos", 1, "--seed", 1, "--out", "data").status == 0
    assert [(one["frame"], one["time"]) for one in read(Path("data/train.jsonl"))] == [(n, n / 2) for n in range(12)]
    dark = [np.max(frame.picture()) < 4 for frame in read_frames(Path("data/videos/sim-1-0000.mp4"))]
    assert any(dark) and (spoiled[0] >= dark).all()


@pytest.mark.parametrize("preset", ["sim", "sim-hard"])
def test_ssia_is_at_chance_on_unrelated_pictures_before_any_training(preset):
    config = load_recipe(preset).model.spatial
    places, decoder = torch.rand(4, 50, 2), QueryDecoder(config)
    first, second = (decoder(Memory.at(torch.randn(4, 50, config.width), places, False))[-1] for _ in range(2))
    every = torch.arange(config.queries).expand(4, -1)
    loss = ssia(first, second, every, torch.ones_like(every), 0.1) / every.numel()
    assert loss.item() == pytest.approx(np.log(config.queries), rel=0.1)


def test_intervals_are_students():
    assert mean_and_margin([1, 2, 3]) == pytest.approx((2, 4.303 / 3**0.5), abs=1e-3)
