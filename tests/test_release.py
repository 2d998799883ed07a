"""What release 0.1.0 stored still opens, and scores the same. That release is run from the git history."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import torch
import yaml
from helpers import read, write

from rtaformer.io.migrations import former_presets, upgrade_model
from rtaformer.io.model_store import read_config
from rtaformer.io.outputs.ledger import file_digest
from rtaformer.io.recipes import load_recipe
from rtaformer.modeling.checkpoint import read_tensors
from rtaformer.training.loop import Loop

RELEASE = "9dc657a"

DESIGN = "model.temporal={align: true, change_head: true, track: true}", "model.prior={}"
QUICK = "model.spatial={pre_norm: true, learned_queries: true, add_positions: true}"
STARTER = (
    "model.picture.size=[224, 168]",
    "train={validations: 0, spatial: {views: 1, batch: 2}, temporal: {views: 1, batch: 2}}",
)

# Runs commands. A copy of each run is kept as it is in the middle of each phase, with the losses of all its steps.
IN_THE_RELEASE = """
import json, shutil, sys
from rtaformer.cli import app
from rtaformer.training.loop import Loop

step, losses = Loop.step, {}

def spied(loop, index):
    folder = loop.run.folder
    if index == loop.settings.steps // 2:
        shutil.copytree(folder, f"{folder}-in-{loop.phase.name}")
    losses.setdefault(folder.name, []).append(step(loop, index))
    return losses[folder.name][-1]

Loop.step = spied
for command in json.loads(sys.argv[1]):
    app(command, standalone_mode=False)
json.dump(losses, open("losses.json", "w"))
"""


def settings(*overrides):
    return [f"--set={override}" for override in overrides]


@pytest.fixture(scope="module")
def data(clips, tmp_path_factory):
    """The start of one clip, to train and to score on."""
    folder = tmp_path_factory.mktemp("few")
    lines = [one | {"source": str(clips / one["source"])} for one in read(clips / "test.jsonl")[:4]]
    for split in ("train", "val"):
        write(folder / f"{split}.jsonl", lines)
    return folder


@pytest.fixture(scope="module")
def training(tiny_recipe, data):
    return {
        "tiny": ["train", tiny_recipe, "--data", data, *settings(*DESIGN, QUICK)],
        "tuned": ["train", "starter", "--from", "starter", "--data", data, "--steps", 2, *settings(*STARTER)],
    }


@pytest.fixture(scope="module")
def stored(training, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[1], capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout has no history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as file:
        file.extractall(folder, filter="data")
    shutil.copytree(folder / "src/rtaformer/models/sim", folder / "old-sim")
    commands = [[*command, "--out", name, "--save-every", 1] for name, command in training.items()]
    commands += [["export", "tiny", "--out", "export"]]
    for model in ("tiny", "tuned", "export", "old-sim"):
        options = "--model", model, "--eager", "--threshold", 0, "--out", f"by-{model}"
        commands += [
            ["predict", "--frames", data / "val.jsonl", *options],
            [
                "evaluate",
                data / "val.jsonl",
                "--predictions",
                f"by-{model}/predictions.jsonl",
                "--json",
                f"{model}.json",
            ],
        ]
    text = json.dumps([list(map(str, command)) for command in commands]).replace(QUICK, "model.spatial.quick=true")
    environment = os.environ | {"PYTHONPATH": str(folder / "src")}
    subprocess.run([sys.executable, "-c", IN_THE_RELEASE, text], cwd=folder, env=environment, check=True)
    return folder


def flat(tree, key=""):
    if not isinstance(tree, dict | list):
        return {key: tree}
    items = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {name: value for part, branch in items for name, value in flat(branch, f"{key}/{part}").items()}


def assert_still_said(old, new):
    old, new = flat(old), flat(new)
    assert {key: new.get(key) for key in old if "_box" not in key} == pytest.approx(
        {key: value for key, value in old.items() if "_box" not in key}, abs=1e-3
    )
    assert all(abs(new[key] - value) <= 0.011 for key, value in old.items() if "_box" in key)  # their last digit


def digests(folder):
    return {path: file_digest(path) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("model", ["tiny", "tuned", "export", "old-sim"])
def test_its_models_predict_and_its_files_score_the_same_and_stay_as_they_are(cli, stored, data, model):
    labels, old, before = data / "val.jsonl", stored / f"by-{model}/predictions.jsonl", digests(stored / model)
    options = "--model", stored / model, "--eager"
    assert cli("predict", "--frames", labels, *options, "--threshold", 0, "--out", "new").status == 0
    assert_still_said(read(old), read(Path("new/predictions.jsonl")))
    for name, source in {"model.json": options, "file.json": ("--predictions", old)}.items():
        assert cli("evaluate", labels, *source, "--json", name).status == 0
        assert_still_said(*(json.loads(path.read_text()) for path in (stored / f"{model}.json", Path(name))))
    assert digests(stored / model) == before


def assert_same_weights(first, second):
    weights = (read_tensors(Path(run, "model/model.safetensors"))[0] for run in (first, second))
    torch.testing.assert_close(*weights, atol=0, rtol=0)


@pytest.mark.parametrize("phase", ["spatial", "temporal"])
@pytest.mark.parametrize("name", ["tiny", "tuned"])
def test_its_unfinished_runs_end_as_they_would_have(cli, stored, training, name, phase):
    record = (shutil.copytree(stored / f"{name}-in-{phase}", Path("run")) / "run.json").read_bytes()
    assert cli(*training[name], "--out", "run").status == 0
    assert_same_weights("run", stored / name)
    assert Path("run/run.json").read_bytes() == record


def test_a_seeded_run_has_its_losses_in_phase_one(cli, stored, training, monkeypatch):
    losses, step = [], Loop.step
    monkeypatch.setattr(Loop, "step", lambda *arguments: losses.append(step(*arguments)) or losses[-1])
    assert cli(*training["tiny"], "--out", "run").status == 0
    assert losses[:6] == json.loads((stored / "losses.json").read_text())["tiny"][:6]


@pytest.mark.parametrize("preset", ["sim", "ablation-no-delta", "rtaformer-plus-s", "oed-b"])
def test_its_presets_mean_what_they_did_to_a_run_that_it_began(stored, preset):
    then = yaml.safe_load((stored / f"src/rtaformer/presets/{preset}.yaml").read_text())
    upgrade_model(then["model"], 1)
    now = load_recipe(preset, former=former_presets(stored / "tiny")).model_dump(mode="json")
    said = {key: value for key, value in flat(then).items() if key != "/extends" and not key.endswith("revision")}
    assert {key: flat(now)[key] for key in said} == said


def test_its_backbones_are_read_as_pinned(stored):
    assert read_config(stored / "old-sim").backbone.revision == "ed25f3a31f01632728cabb09d1542f84ab7b0056"


@pytest.mark.parametrize("file", ["model/config.json", "run.json"])
def test_a_newer_format_says_what_to_do(cli, tiny_model, tiny_recipe, clips, clip, file):
    path = shutil.copytree(tiny_model.parent, Path("run")) / file
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3, "novelty": 1}))
    train = "train", tiny_recipe, "--data", clips, "--out", "run"
    result = cli(*(train if file == "run.json" else ("predict", clip, "--model", "run", "--out", "out")))
    assert (result.status, result.err.count("\n")) == (1, 1) and "upgrade rtaformer" in result.err
