"""Classes by the text embeddings of their names, and backbones that are pinned."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import read, write
from safetensors.torch import load_file
from torch.nn.functional import normalize

from rtaformer import Predictor
from rtaformer.core.config import TextEncoderConfig
from rtaformer.core.phrases import synonyms
from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.io.model_store import read_config
from rtaformer.modeling.checkpoint import load_trained_parts
from rtaformer.modeling.classifier import Rows, TextClassifier
from rtaformer.modeling.text_encoder import TextEncoder


@pytest.fixture
def siglip(tiny_siglip):
    shutil.copytree(tiny_siglip, "siglip")
    return "--set=model.text_encoder={id: siglip, width: 64}"


def test_a_name_that_training_never_met_gets_its_row_from_its_meaning(cli, tiny_recipe, clips, clip, siglip):
    assert cli("train", tiny_recipe, "--data", clips, "--out", "first", siglip).status == 0
    stored, encoder = load_file("first/model/model.safetensors"), TextEncoder(TextEncoderConfig(id="siglip", width=64))
    embedded = normalize(torch.stack([encoder(synonyms(name)).mean(0) for name in ACTION_GENOME.objects]))
    torch.testing.assert_close(stored["pairs.heads.classifier.embeddings"], normalize(embedded - embedded.mean(0)))

    vocabulary = ACTION_GENOME.model_dump() | {"objects": ["seat", "bag"]}
    frame = read(clips / "test.jsonl")[0] | {"source": str(clip)}
    write(Path("seats/train.jsonl"), [frame | {"pairs": [frame["pairs"][0] | {"object": "seat"}]}])
    Path("seats/vocabulary.json").write_text(json.dumps(vocabulary))
    assert cli("train", tiny_recipe, "--from", "first", "--data", "seats", "--out", "second", "--steps", 0).status == 0

    shutil.rmtree("siglip")  # A trained model has no more need of it.
    first, second = (load_trained_parts(Path(name, "model")) for name in ("first", "second"))
    queries = torch.randn(5, 32)
    for part in ("pairs", "temporal"):
        old, new = (getattr(network, part).heads.classifier(queries) for network in (first, second))
        torch.testing.assert_close(new, old[:, [1, 0, 35]], atol=1e-4, rtol=0)
    assert cli("export", "second", "--out", "onnx").status == 0
    exported, eager = (next(Predictor.load(name).predict(clip, threshold=0)) for name in ("onnx", "second"))
    torch.testing.assert_close(exported.scores, eager.scores, atol=1e-3, rtol=0)


def test_a_text_encoder_of_another_width_is_named(cli, tiny_recipe, clips, siglip):
    result = cli("train", tiny_recipe, "--data", clips, "--out", "run", siglip, "--set=model.text_encoder.width=8")
    assert result.status == 1 and "has width 64" in result.err and not Path("run").exists()


@torch.no_grad()
def test_a_text_classifier_can_take_a_linear_ones_rows():
    classifier, linear = TextClassifier(8, Rows(ACTION_GENOME, "objects", 1), 64), torch.nn.Linear(8, 36)
    classifier.embeddings.normal_()
    classifier.assign(linear.weight, linear.bias)
    queries = torch.randn(5, 8)
    torch.testing.assert_close(classifier(queries), linear(queries), atol=1e-4, rtol=0)


def test_a_model_keeps_the_commit_that_it_was_trained_on(cli, tiny_recipe, tiny_model, clips, monkeypatch):
    head, asked = ["a" * 40], []

    def download(name, file, revision):
        commit = head[0] if revision in (None, "main") else revision
        asked.append(commit)
        return shutil.copytree(read_config(tiny_model).backbone.id, Path("hub", commit), dirs_exist_ok=True) / file

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    command = "train", tiny_recipe, "--data", clips, "--out", "run", "--steps", 1, "--set=model.backbone.id=some/dino"
    assert cli(*command).status == 0
    head[0] = "b" * 40
    shutil.rmtree("run/model")
    assert cli(*command).status == 0
    Predictor.load("run", eager=True)
    assert json.loads(Path("run/model/config.json").read_text())["backbone"]["revision"] == "a" * 40
    assert set(asked) == {"a" * 40}
