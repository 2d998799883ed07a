import os
import sys
from typing import NamedTuple

import pytest
import torch
import yaml
from filelock import FileLock
from hypothesis import settings

from rtaformer import cli as commands
from rtaformer.core.phrases import OTHER_THINGS, TEMPLATES, synonyms
from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.datasets.simulator.clips import simulate
from rtaformer.export.exporter import export
from rtaformer.io.recipes import load_recipe
from rtaformer.io.workers import collect_seldom
from rtaformer.modeling.checkpoint import load_model
from rtaformer.modeling.network import Network
from rtaformer.modeling.pretrained import load_pretrained
from rtaformer.training.trainer import train

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
collect_seldom()  # The exporter makes millions of objects.


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _own_folder_and_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process. Anything that would be a traceback fails the test."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rtaformer", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            commands.main()
        return Result(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def tiny_recipe(tmp_path_factory):
    """Every part of the published model, shrunk, on a one-layer DINOv2 with random weights."""
    from transformers import Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("tiny")
    torch.manual_seed(0)
    Dinov2Model(
        Dinov2Config(hidden_size=64, num_hidden_layers=1, num_attention_heads=1, image_size=518)
    ).save_pretrained(folder / "backbone")
    spatial = {"width": 32, "heads": 2, "feedforward": 32, "relation_feedforward": 32, "queries": 8}
    phase = {"steps": 6, "batch": 3, "learning_rate": 1e-3}
    recipe = {
        "extends": "rtaformer-s",
        "model": {
            "backbone": {"id": str(folder / "backbone"), "width": 64, "depth": 1},
            "picture": {"size": [56, 42]},
            "spatial": spatial | {"encoder_layers": 1, "pair_layers": 2, "relation_layers": 2},
            "temporal": {"feedforward": 32},
        },
        "train": {"spatial": phase, "temporal": phase | {"views": 2}, "validations": 2},
    }
    (folder / "tiny.yaml").write_text(yaml.safe_dump(recipe))
    return str(folder / "tiny.yaml")


@pytest.fixture(scope="session")
def tiny_network(tiny_recipe):
    return lambda *overrides: load_pretrained(Network(load_recipe(tiny_recipe, overrides).model)).eval()


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """Seven simulated clips: four to train on, one in val and two in test."""
    folder = tmp_path_factory.mktemp("data") / "clips"
    simulate(folder, videos=7, seed=5)
    return folder


@pytest.fixture(scope="session")
def clip(clips):
    return clips / "videos" / "sim-5-0001.mp4"


@pytest.fixture(scope="session")
def tiny_model(tiny_recipe, clips, tmp_path_factory):
    return train(load_recipe(tiny_recipe), [clips], tmp_path_factory.mktemp("runs") / "tiny")


@pytest.fixture(scope="session")
def sim_export(tmp_path_factory):
    """Made once, by whichever of xdist's workers asks first."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "sim-export"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            export(load_model("sim"), folder)
    return folder


@pytest.fixture(scope="session")
def tiny_siglip(tmp_path_factory):
    """Two one-layer towers with random weights, to which a seat is a bed."""
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
    from transformers import SiglipConfig, SiglipModel

    folder = tmp_path_factory.mktemp("siglip")
    names = *ACTION_GENOME.objects, *ACTION_GENOME.predicates, *OTHER_THINGS, "kettle"
    text = " ".join((*TEMPLATES, *(word for name in names for word in synonyms(name))))
    words = {word: index for index, word in enumerate(dict.fromkeys(["<unk>", "</s>", *text.split()]))}
    tokenizer = Tokenizer(models.WordLevel(words, "<unk>"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Replace("seat", "bed"), pre_tokenizers.Whitespace()
    sizes = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 1, "num_attention_heads": 1}
    tokens = {"vocab_size": len(words), "max_position_embeddings": 10, "bos_token_id": 0, "eos_token_id": 1}
    torch.manual_seed(0)
    SiglipModel(SiglipConfig(text_config=sizes | tokens, vision_config=sizes)).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
