"""The documented install without PyTorch, in an environment of its own."""

import os
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest
from helpers import read

from rtaformer import Predictor

ROOT = Path(__file__).parents[1]
REQUIREMENTS = ROOT / "requirements-runtime.txt"


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    """Runs Python there. This environment's pip and hatchling stand in for its own."""
    folder = tmp_path_factory.mktemp("light")
    venv.create(folder / "env", symlinks=os.name != "nt")
    python = next(folder.glob("env/*/python"), folder / "env/Scripts/python.exe")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "-r", REQUIREMENTS, "-c", ROOT / "constraints.txt"], check=True)
    subprocess.run([*pip, "--no-deps", *folder.glob("*.whl")], check=True)

    def run(*arguments):
        environment = os.environ | {"RTAFORMER_CACHE": str(folder / "cache")}
        return subprocess.run([python, "-I", *map(str, arguments)], capture_output=True, text=True, env=environment)

    return run


def test_the_light_install_asks_for_the_packages_own_versions():
    light = {row for row in REQUIREMENTS.read_text().splitlines() if not row.startswith("#")}
    assert light < set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])


def test_an_export_predicts_with_all_its_outputs_and_is_scored(light, cli, clip, clips, sim_export, tmp_path):
    for name in ("torch", "transformers"):
        assert "ModuleNotFoundError" in light("-c", f"import {name}").stderr
    shutil.copytree(sim_export, "sim-export")
    command = "predict", clip, "--model", "sim-export", "--render", "--out"
    there = light("-m", "rtaformer", *command, "there")
    assert (there.returncode, there.stderr, cli(*command, "here").status) == (0, "", 0)
    for suffix in (".jsonl", ".timeline.csv", ".events.csv", ".html", ".render.mp4"):
        first, second = ((tmp_path / place / f"{clip.stem}{suffix}").read_bytes() for place in ("there", "here"))
        assert first == second
    assert sum(len(one["pairs"]) for one in read(tmp_path / f"there/{clip.stem}.jsonl")) > 12

    command = "evaluate", clips / "test.jsonl", "--model", "sim-export", "--report", "report.html"
    assert light("-m", "rtaformer", *command).stdout == cli(*command).out != ""
    code = "import rtaformer, sys; print(next(rtaformer.Predictor.load('sim-export').predict(sys.argv[1])).triplets())"
    assert light("-c", code, clip).stdout == f"{next(Predictor.load('sim-export').predict(clip)).triplets()}\n"


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("train sim --data . --out run", "pip install ."),
        ("export sim --out run", "pip install ."),
        ("predict CLIP --out run", "rtaformer export"),
    ],
)
def test_what_needs_pytorch_says_so_in_one_line(light, clip, tmp_path, command, advice):
    result = light("-m", "rtaformer", *(clip if word == "CLIP" else word for word in command.split()))
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "needs PyTorch" in result.stderr and advice in result.stderr and not (tmp_path / "run").exists()


def test_the_wheel_holds_the_models_and_the_presets(light):
    code = (
        "from rtaformer.io.model_store import BUNDLED; from rtaformer.io.recipes import PRESETS;"
        "print(len(PRESETS), *((folder / 'model.safetensors').stat().st_size for folder in BUNDLED.values()))"
    )
    presets, *sizes = map(int, light("-c", code).stdout.split())
    assert presets == len(list(ROOT.glob("src/rtaformer/presets/*"))) and len(sizes) == 4 and max(sizes) < 15e6


def test_a_prepared_model_starts_without_importing_pytorch(clip):
    Predictor.load("sim", "cpu")
    command = [sys.executable, "-X", "importtime", "-m", "rtaformer", "predict", clip, "--model", "sim", "--out", "out"]
    run = subprocess.run([*command, "--device", "cpu"], capture_output=True, text=True, check=True)
    imported = {row.split("|")[-1].strip() for row in run.stderr.splitlines()}
    assert "onnxruntime" in imported and not imported & {"torch", "transformers"}
