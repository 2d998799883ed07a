"""Recipes as people type them."""

import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from rtaformer.core.config import TemporalConfig
from rtaformer.core.errors import InputError
from rtaformer.io.model_store import read_config
from rtaformer.io.recipes import load_recipe

ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 10)
)


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("model: {spatal: {}}", [], "unknown key 'model.spatal'"),
        ("extends: rtaformer-s", ["train.spatial.stepz=1"], "unknown key 'train.spatial.stepz'"),
        ("extends: rtaformer-s", ["model.picture.size=[100, 100]"], "multiples of 14"),
        ("extends: rtaformer-s", ["steps"], "expected key=value"),
        ("extends: rtaformer_s", [], "did you mean 'rtaformer-s'"),
        ("", [], "expected keys such as"),
        ("extends: mine.yaml", [], "extends itself"),
        ("model:\n\ttemporal: null", [], "line 2"),
        ("model: !!python/object/apply:os.getcwd []", [], "not valid YAML"),
        ("train: {seed: 1}\ntrain: {clip_norm: 1}", [], "line 2: train is given twice"),
        ("train: {seed: 2024-13-45}", [], "train.seed: input should be a valid integer"),
        ("train:\n  seed:\n", [], "line 2: seed has no value"),
        ("train: {seed: 1:30}", [], "train.seed: input should be a valid integer"),
        ("train: {seed: 99999999999999999999}", [], "train.seed: input should be less than"),
        ("train: {seed: !!timestamp 2024-13-45}", [], "line 1: not a valid timestamp"),
        ("extends: rtaformer-s", ["model.temporal="], "expected key=value"),
        ("model: &a {temporal: *a}", [], "with its aliases written out"),
        pytest.param(ALIASES, [], "line 5: more than 50,000 values", id="aliases"),
        pytest.param("model: " + "[" * 10_000, [], "line 1: nested more than 32 deep", id="brackets"),
        pytest.param("#" * 2_000_000, [], "longer than", id="long"),
    ],
)
def test_bad_recipes(tmp_path, text, overrides, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        load_recipe("mine.yaml", overrides)


def test_a_recipe_as_people_type_it(tmp_path):
    (tmp_path / "mine.yaml").write_bytes(b"\xef\xbb\xbftrain:\r\n  temporal:\r\n    learning_rate: 3e-4\r\n")
    phase = load_recipe("mine.yaml").train.temporal
    assert (phase.learning_rate, phase.views) == (3e-4, 1)


@pytest.mark.parametrize(
    ("text", "temporal"),
    [
        ("\n    # future: 0", TemporalConfig()),
        (" null", None),
        (" ~", None),
        (" {future: 0}", TemporalConfig(future=0)),
    ],
)
def test_only_an_explicit_null_removes_a_part(text, temporal):
    Path("mine.yaml").write_text(f"extends: rtaformer-s\nmodel:\n  temporal:{text}\ntrain:\n")
    assert load_recipe("mine.yaml").model.temporal == temporal


@pytest.mark.parametrize(
    ("text", "steps"), [("0100", 100), ("0089", 89), ("1_000", 1000), ("1e4", 10_000), ("0x10", 16)]
)
def test_a_number_is_what_it_looks_like(text, steps):
    Path("mine.yaml").write_text(f"train: {{spatial: {{steps: {text}}}}}")
    recipe = load_recipe("mine.yaml", [f"train.temporal.steps={text}"])
    assert recipe.train.spatial.steps == recipe.train.temporal.steps == steps


def test_names_stay_text_and_aliases_work():
    Path("mine.yaml").write_text(
        "model: {vocabulary: {objects: [007, no], families: [{name: f, predicates: [on, off], exclusive: yes}]}}\n"
        "train: {spatial: &phase {steps: 5, batch: 2}, temporal: {<<: *phase, batch: 3}}"
    )
    recipe = load_recipe("mine.yaml")
    (family,) = recipe.model.vocabulary.families
    assert (recipe.model.vocabulary.objects, family.predicates, family.exclusive) == (
        ("007", "no"),
        ("on", "off"),
        True,
    )
    assert (recipe.train.temporal.steps, recipe.train.temporal.batch) == (5, 3)


@pytest.fixture
def fine_tune(cli, tiny_model, clips):
    def go(model):
        Path("mine.yaml").write_text(f"extends: rtaformer-b\nmodel: {model}\ntrain: {{validations: 0}}")
        return cli("train", "mine.yaml", "--from", tiny_model, "--data", clips, "--out", "run", "--steps", 0)

    return go


def test_fine_tuning_applies_the_files_model_settings_and_keeps_every_weight(fine_tune, tiny_model):
    assert fine_tune("{picture: {size: [70, 56]}, temporal: {future: 0}}").status == 0
    config, source = read_config(Path("run/model")), read_config(tiny_model)
    assert (config.picture.size, config.temporal.future) == ((70, 56), 0)
    assert (config.backbone, config.spatial) == (source.backbone, source.spatial)
    torch.testing.assert_close(load_file("run/model/model.safetensors"), load_file(tiny_model / "model.safetensors"))


def test_fine_tuning_says_which_parts_start_afresh(fine_tune):
    assert "these have new weights: temporal" in fine_tune("{temporal: {streams: relation}}").err


@pytest.mark.parametrize("key", ["heads", "width", "queries", "feedforward"])
def test_fine_tuning_refuses_a_setting_that_the_weights_cannot_take(fine_tune, key):
    result = fine_tune(f"{{spatial: {{{key}: 16}}}}")
    assert result.status == 1 and key in result.err and not Path("run").exists()
