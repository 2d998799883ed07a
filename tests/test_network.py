import json
import re
import shutil

import pytest
import torch
from helpers import random_frames, stirred
from safetensors.torch import load_file, save_file

from rtaformer.core.coco import class_map
from rtaformer.core.config import DetectorConfig
from rtaformer.core.errors import InputError
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.io import hub
from rtaformer.io.recipes import PRESETS, load_recipe
from rtaformer.modeling.backbones import normalise
from rtaformer.modeling.checkpoint import load_model, save_model
from rtaformer.modeling.network import Network
from rtaformer.modeling.pretrained import load_detr, load_pretrained
from rtaformer.modeling.tensors import Features

DETR = load_recipe("starter-detr").model


@pytest.mark.parametrize(("preset", "millions"), [("rtaformer-b", 123.8), ("oed-b", 126.8)])
def test_published_parameter_counts(cli, tmp_path, preset, millions):
    assert cli("info", preset, "--json", "info.json").status == 0
    assert json.loads((tmp_path / "info.json").read_text())["parameters"] / 1e6 == pytest.approx(millions, abs=0.3)


def test_every_preset_builds_and_no_two_are_the_same():
    recipes = [load_recipe(name) for name in PRESETS]
    with torch.device("meta"):
        assert all(Network(recipe.model).own_parameters() for recipe in recipes)
    assert len({recipe.model_dump_json() for recipe in recipes}) == len(PRESETS)


def test_our_encoder_decoder_and_heads_reproduce_transformers_detr():
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    ours = load_pretrained(Network(DETR)).eval()
    config = DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), num_labels=91)
    # transformers renames the checkpoint's transformer keys itself. Its ResNet would need timm, so that is ours.
    theirs = DetrForObjectDetection.from_pretrained(hub.fetch(DETR.backbone.id), config=config).eval()
    assert not theirs.model.backbone.model.load_state_dict(ours.backbone.model.state_dict(), strict=False).missing_keys
    pixels = torch.randint(256, (2, 3, 12, 20)).float()
    pixels = torch.nn.functional.interpolate(pixels, (190, 320), mode="bilinear").to(torch.uint8)
    with torch.no_grad():
        expected, found = theirs(normalise(pixels)), ours.encode(pixels, torch.ones(2))
        torch.testing.assert_close(found.tokens, expected.encoder_last_hidden_state, atol=1e-3, rtol=0)
        torch.testing.assert_close(found.detections, expected.last_hidden_state, atol=1e-3, rtol=0)
        torch.testing.assert_close(ours.pairs.detector.classifier(found.detections), expected.logits, atol=1e-3, rtol=0)
        torch.testing.assert_close(ours.pairs.detector(found.detections)[1], expected.pred_boxes, atol=1e-4, rtol=0)
        whole = load_detr(DetectorConfig())(pixels)
        torch.testing.assert_close(whole, (expected.logits.softmax(-1), expected.pred_boxes), atol=1e-4, rtol=0)


def test_a_frame_is_read_the_same_beside_one_of_another_shape(tiny_network):
    network = stirred(tiny_network("model.picture.keep_aspect=true"))
    frames = [network.encode(*random_frames(1, 3, *shape)) for shape in ((28, 42), (70, 56))]
    together = network.decode(Features.pad([frame[0] for frame in frames]))[-1]
    for index, frame in enumerate(frames):
        torch.testing.assert_close(together[index].items(), network.decode(frame)[-1][0].items())


def test_a_saved_model_holds_only_what_was_trained_and_loads_the_same(tiny_network, tmp_path):
    network, frames = stirred(tiny_network()), random_frames(1, 3, 42, 56)
    save_model(network, tmp_path / "model", "card")
    assert not any(name.startswith("backbone") for name in load_file(tmp_path / "model" / hub.WEIGHTS))
    torch.testing.assert_close(
        load_model(tmp_path / "model").parse(*frames).items(), network.parse(*frames).items(), atol=0, rtol=0
    )


def edit_config(change):
    def edit(folder):
        config = json.loads((folder / hub.CONFIG).read_text())
        change(config)
        (folder / hub.CONFIG).write_text(json.dumps(config))

    return edit


def spoil_weights(folder):
    weights = {name: value * torch.nan for name, value in load_file(folder / hub.WEIGHTS).items()}
    save_file(weights, folder / hub.WEIGHTS)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            edit_config(lambda c: c["spatial"].update(pair_layers=3)),
            "does not match config.json: pairs.decoder.layers.2",
        ),
        (edit_config(lambda c: c.update(temporal=None)), "has no place in the network"),
        (edit_config(lambda c: c["vocabulary"]["objects"].pop()), "has shape [36, 32], where [35, 32] is needed"),
        (edit_config(lambda c: c.update(colour=1)), "unknown key 'colour'"),
        (edit_config(lambda c: c.update(format=99)), "format 99"),
        (lambda folder: save_file({}, folder / hub.WEIGHTS, {"rtaformer_format": "99"}), "format 99"),
        (edit_config(lambda c: c["backbone"].update(depth=2)), "does not fit the configuration"),
        (lambda folder: (folder / hub.CONFIG).write_text("{"), "not valid JSON"),
        (lambda folder: (folder / hub.WEIGHTS).write_bytes(b"\x80\x04."), "not a safetensors file"),
        (lambda folder: (folder / hub.WEIGHTS).unlink(), "has no model.safetensors"),
        (spoil_weights, "is not finite"),
    ],
)
def test_a_damaged_model_is_refused_with_the_cause(tiny_model, tmp_path, damage, message):
    damage(folder := shutil.copytree(tiny_model, tmp_path / "model"))
    with pytest.raises(InputError, match=re.escape(message)):
        load_model(folder)


def test_a_backbone_that_cannot_be_downloaded_is_named_and_leaves_nothing(cli, clips, tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError("no route to the hub")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    result = cli("train", "rtaformer-s", "--data", clips, "--out", "run")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert "facebook/dinov2-small" in result.err and "no route to the hub" in result.err
    assert not list(tmp_path.iterdir())


def test_coco_classes_map_by_the_checkpoints_own_names():
    names = json.loads((hub.fetch(DETR.backbone.id) / hub.CONFIG).read_text())["id2label"]
    objects = ["Toothbrush", "hot dog", "food", "cell phone", "table", "bicycle", "window"]
    table = class_map(Vocabulary(objects=objects, families=[{"name": "f", "predicates": ["p"]}]))
    found = {name: [names[str(index)] for index in table[:, n].nonzero()[0].tolist()] for n, name in enumerate(objects)}
    foods = ["banana", "apple", "orange", "broccoli", "carrot", "pizza", "donut", "cake"]
    assert list(found.values()) == [
        ["toothbrush"],
        ["hot dog"],
        foods,
        ["cell phone"],
        ["dining table"],
        ["bicycle"],
        [],
    ]
