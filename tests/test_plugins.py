"""A researcher's own module, and another model's outputs."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CUP, PERSON, graph, true_pair

from rtaformer import InputError, Predictor, prediction_line
from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.io.lines import parse_line
from rtaformer.modeling.checkpoint import read_tensors

EXAMPLES = Path(__file__).parents[1] / "examples"
GATED = "--set=model.temporal={plugin: gated-mean, options: {hidden: 5}}"

OTHERS = """
from dataclasses import replace
from torch import nn
from rtaformer.modeling.pairs.learned import LearnedSource

class Pooled(LearnedSource):
    def encode(self, features):
        return replace(features, tokens=features.tokens - features.tokens.mean(1, keepdim=True))

class Fixed(nn.Module):
    def __init__(self, config):
        super().__init__()

    def forward(self, frames, previous):
        return replace(frames[:, 0], predicate_logits=frames.predicate_logits.mean(1))

class Normed(Fixed):
    def __init__(self, config):
        super().__init__(config)
        self.norm = nn.BatchNorm1d(4)
"""
POINTS = """
[rtaformer.pairs]
pooled = other_modules:Pooled
not-a-source = other_modules:Fixed
[rtaformer.temporal]
fixed = other_modules:Fixed
normed = other_modules:Normed
broken = no_such_module:Fixed
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The example, installed by pip, and a second package laid out as pip would."""
    folder = tmp_path_factory.mktemp("site")
    source = shutil.copytree(EXAMPLES / "plugin", tmp_path_factory.mktemp("source") / "plugin")
    offline = "--quiet", "--no-index", "--no-build-isolation"
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", folder, source], check=True)
    (folder / "other_modules.py").write_text(OTHERS)
    (info := folder / "others-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: others\nVersion: 1\n")
    (info / "entry_points.txt").write_text(POINTS)
    return folder


@pytest.fixture
def train(cli, site, tiny_recipe, clips, monkeypatch):
    monkeypatch.syspath_prepend(site)
    return lambda *more: cli("train", tiny_recipe, "--data", clips, "--out", "run", "--set=train.validations=0", *more)


def test_the_example_is_short():
    assert sum(len(path.read_text().splitlines()) for path in (EXAMPLES / "plugin").glob("*.*")) < 40


@pytest.mark.parametrize("setting", ["--set=model.spatial.plugin=pooled", "--set=model.temporal.plugin=fixed"])
def test_a_plugin_trains_streams_scores_and_exports(cli, train, setting, clips, clip):
    assert train(setting).status == 0
    assert cli("evaluate", clips / "val.jsonl", "--model", "run").status == 0
    assert cli("export", "run", "--out", "export").status == 0
    eager, exported = (list(Predictor.load(name).predict(clip, threshold=0)) for name in ("run", "export"))
    assert len(eager) == 12
    np.testing.assert_allclose(eager[5].predicates, exported[5].predicates, atol=1e-4)
    assert "other_modules" not in (config := Path("run/model/config.json").read_text()) and "gated_mean" not in config


def test_the_example_learns_and_without_it_only_its_export_runs(cli, train, site, clip):
    assert train(GATED).status == 0 and cli("export", "run", "--out", "export").status == 0
    eager, exported = (list(Predictor.load(name).predict(clip, threshold=0))[5] for name in ("run", "export"))
    np.testing.assert_allclose(eager.predicates, exported.predicates, atol=1e-4)
    learned = read_tensors(Path("run/model/model.safetensors"))[0]["temporal.module.gate.2.weight"]
    assert learned.shape == (1, 5) and learned.any()
    sys.path.remove(str(site))
    missing = cli("predict", clip, "--model", "run", "--out", "out")
    assert missing.status == 1 and "config.json: the plug-in 'gated-mean' is not installed" in missing.err
    assert cli("predict", clip, "--model", "export", "--out", "out").status == 0


def test_a_plugin_has_a_row_in_the_ablations(cli, train, tiny_recipe, clips):
    options = "--data", clips, "--out", "runs", "--seeds", 1, "--steps", 1, "--set=train.validations=0"
    assert cli("ablate", tiny_recipe, *options, GATED, "--row=published", "--row=gated-mean", "--row=fixed").status == 0
    assert "| gated-mean | RTAformer as published |" in Path("runs/ablations.md").read_text(encoding="utf-8")
    rows = ("published", "gated-mean", "fixed")
    designs = [json.loads(Path(f"runs/seed-0/{row}/run.json").read_text())["model"]["temporal"] for row in rows]
    assert [(one["plugin"], one["options"]) for one in designs] == [(None, {}), (rows[1], {"hidden": 5}), (rows[2], {})]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("temporal.plugin=gated_men", "tiny.yaml with --set: the plug-in 'gated_men' is not installed"),
        ("temporal.plugin='os:system'", "model.temporal.plugin: string should match"),
        ("temporal.plugin=broken", "No module named 'no_such_module'"),
        ("temporal.plugin=normed", "is a buffer, which a model folder would lose"),
        ("spatial.plugin=not-a-source", "is not a subclass of PairSource"),
    ],
)
def test_a_plugin_that_cannot_be_used_is_named(train, setting, cause):
    result = train(f"--set=model.{setting}")
    assert result.status == 1 and cause in result.err and not Path("run").exists()


def assert_all_found(text):
    found = parse_line(text, ACTION_GENOME, labels=False)
    results = Evaluation([graph(true_pair(), video="001YG", frame=88)]).add([found]).results()
    assert results["all"]["with"]["R@10"] == 100
    return found


def marked(*shape, at):
    return torch.full(shape, -9.0).index_fill(-1, torch.tensor(at), 9).requires_grad_()


def test_sttrans_arrays():
    pred = {
        "boxes": torch.tensor([[0, 0, 0, 5, 5], [0, 1, 1, 6, 6], [1, *PERSON], [1, *CUP]]).float(),
        "pair_idx": torch.tensor([[0, 1], [2, 3]]),
        "im_idx": torch.tensor([0.0, 1.0]),
        "pred_labels": torch.tensor([1, 2, 1, 11]),
        "pred_scores": torch.tensor([1, 1, 0.5, 0.5]),
        "attention_distribution": marked(2, 3, at=0),
        "spatial_distribution": marked(2, 6, at=2).sigmoid(),
        "contacting_distribution": marked(2, 17, at=5).sigmoid(),
    }
    keys = [f"001YG.mp4/0000{number}.png" for number in (12, 89, 93)]
    _, second, third = runpy.run_path(str(EXAMPLES / "other_models.py"))["sttran_lines"](pred, keys)
    assert assert_all_found(second).scores.tolist() == [0.25] and json.loads(third)["pairs"] == []


def test_oeds_arrays():
    def shares(box):
        low, high = torch.tensor(box).view(2, 2) / torch.tensor([480, 270])
        return torch.cat([(low + high) / 2, high - low]).expand(2, 100, 4)

    widths = {"obj": (38, 11), "attn": (4, 0), "spatial": (6, 2), "contacting": (17, 5)}
    outputs = {f"pred_{name}_logits": marked(2, 100, width, at=at) for name, (width, at) in widths.items()}
    outputs |= {"pred_sub_boxes": shares(PERSON), "pred_obj_boxes": shares(CUP), "aux_outputs": []}
    outputs["pred_obj_logits"] = torch.cat([outputs["pred_obj_logits"][:, :1], marked(2, 99, 38, at=37)], 1)
    oed_line = runpy.run_path(str(EXAMPLES / "other_models.py"))["oed_line"]
    found = assert_all_found(oed_line(outputs, 1, "001YG.mp4/000089.png", (480, 270)))
    assert len(found) == 100 and found.object_boxes[0] == pytest.approx(CUP, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"predicates": np.zeros((1, 25))}, r"predicates is \[1, 25\], and should be \[1, 26\]"),
        ({"predicates": np.full((1, 26), 3.0)}, "less than or equal to 1"),
        ({"objects": [35]}, "no position among the 35 classes"),
        ({"objects": [-1]}, "no position"),
        ({"scores": [np.nan]}, "finite"),
        ({"boxes": "cxcywh", "size": (480, 270)}, "in shares"),
        ({"object_boxes": [[300, 100, 40, 40]]}, "inverted"),
    ],
)
def test_arrays_in_another_form_are_refused(change, cause):
    arrays = {
        "subject_boxes": [PERSON],
        "object_boxes": [CUP],
        "objects": [9],
        "scores": [1],
        "predicates": np.ones((1, 26)),
    }
    with pytest.raises(InputError, match=f"frame 3 of 'v': .*{cause}"):
        prediction_line("v", np.int64(3), **arrays | change, classes=ACTION_GENOME.objects)
