"""SGCLS and PredCLS: pairs from given boxes."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CUP, PERSON, graph, line, read, stirred, true_pair, write
from test_stream import assert_same

from rtaformer import InputError, Predictor
from rtaformer.core.preprocess import Given, no_pairs
from rtaformer.export.exporter import export
from rtaformer.io.jsonl import read_labels
from rtaformer.io.recipes import PRESETS, load_recipe
from rtaformer.modeling.engine import TorchEngine
from rtaformer.modeling.network import Network
from rtaformer.modeling.pairs.given import pool
from rtaformer.modeling.tensors import GivenPairs
from rtaformer.training.trainer import train

TASKS = "sgcls", "predcls"
DESIGN = "model.temporal={change_head: true, track: true}"
OTHER, BED = [0, 20, 80, 260], [0, 100, 400, 260]


@pytest.fixture(scope="module")
def labels(clips):
    return read_labels(clips / "test.jsonl")[:5]


@pytest.fixture(scope="module")
def predcls(tiny_recipe, clips, tmp_path_factory):
    recipe = load_recipe(tiny_recipe, ["model.task=predcls", DESIGN])
    return train(recipe, [clips], tmp_path_factory.mktemp("runs") / "predcls")


def predictions(network, labels):
    return list(Predictor(TorchEngine(network)).predict_labelled(labels, task=network.config.task))


def scores(cli, labels, *options):
    Path("scores.json").unlink(missing_ok=True)
    assert cli("evaluate", labels, *options, "--json", "scores.json").status == 0
    return json.loads(Path("scores.json").read_text())


@pytest.mark.parametrize("task", TASKS)
def test_a_model_memorises_a_clip_and_scores_as_its_file_does(cli, tiny_recipe, clips, task):
    lines = [one | {"source": str(clips / one["source"])} for one in read(clips / "test.jsonl")[:4]]
    labels = write(Path("data/train.jsonl"), lines)
    phase = "train.spatial={steps: 80, views: 1, batch: 2, learning_rate: 0.01}"
    settings = [f"--set={one}" for one in (phase, "model.spatial={dropout: 0, pre_norm: true}", DESIGN)]
    assert cli("train", tiny_recipe, "--task", task, "--data", "data", "--out", "run", *settings).status == 0
    assert cli("predict", "--frames", labels, "--model", "run", "--task", task, "--out", "out").status == 0
    of_model = scores(cli, labels, "--model", "run", "--task", task)
    of_file = scores(cli, labels, "--predictions", "out/predictions.jsonl", "--task", task)
    perfect = scores(cli, labels, "--predictions", labels)["all"]["with"]["R@20"]
    assert of_file.items() < of_model.items() and of_model["task"] == task
    assert of_model["pairs"]["found"] == 100 and of_model["all"]["with"]["R@20"] >= 0.9 * perfect


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("preset", sorted(set(PRESETS) - {"starter", "starter-tuning"}))
def test_every_preset_takes_either_task(preset, task):
    with torch.device("meta"):
        network = Network(load_recipe(preset, [f"model.task={task}"]).model)
    assert (network.pairs.learns_boxes, network.pairs.learns_classes) == (False, task == "sgcls")


@pytest.mark.parametrize(("preset", "task"), [("starter-detr", "predcls"), ("rtaformer-s", "sgcls")])
def test_the_real_backbones_train_for_a_task(cli, clip, preset, task):
    labels = write(Path("data/train.jsonl"), [line(true_pair("floor"), source=str(clip), size=[448, 336])])
    settings = "--set=model.picture.size=[112, 84]", "--steps=1"
    assert cli("train", preset, "--task", task, "--data", "data", "--out", "run", *settings).status == 0
    assert scores(cli, labels, "--model", "run", "--task", task, "--eager")["frames"] == 1


@pytest.mark.parametrize("task", TASKS)
def test_a_model_is_told_no_more_than_its_task_gives(tiny_network, labels, task):
    def relabelled(label, classes):
        entities = replace(label.entities, classes=np.where(label.entities.classes < 35, classes, 35))
        return replace(label, entities=entities, predicates=label.predicates[::-1])

    network = stirred(tiny_network(f"model.task={task}", DESIGN))
    plain = predictions(network, labels)
    other_predicates = predictions(network, [relabelled(label, label.entities.classes) for label in labels])
    other_classes = predictions(network, [relabelled(label, 0) for label in labels])
    reordered = predictions(
        network, [label.select(np.arange(len(label))[::-1]).with_entity_ids(None) for label in labels]
    )
    for label, first, second, third, fourth in zip(
        labels, plain, other_predicates, other_classes, reordered, strict=True
    ):
        assert np.array_equal(first.pair_boxes, label.pair_boxes)
        assert np.array_equal(first.predicates, second.predicates)
        assert np.array_equal(first.predicates, third.predicates) == (task == "sgcls")
        assert (first.object_names == label.object_names) == (first.scores == 1).all() == (task == "predcls")
        assert_same(first, fourth.select(np.arange(len(label))[::-1]))


def test_every_subject_is_paired_with_every_object():
    config = load_recipe("sim", ["model.task=predcls"]).model
    given = Given.of(graph(true_pair(), true_pair("bed", BED, OTHER)), config)
    assert given.entities.boxes[given.ends].tolist() == [[PERSON, CUP], [PERSON, BED], [OTHER, CUP], [OTHER, BED]]
    arrays = given.arrays((400, 260), config)
    assert arrays["objects"].tolist() == [[9, 1, 9, 1] + [-1] * 12]
    assert arrays["boxes"][0, 1, 1].tolist() == pytest.approx([0.5, 180 / 260, 1, 160 / 260])


def test_pooling_weighs_tokens_by_how_much_of_each_is_covered():
    places = torch.tensor([[[0.5, 0.5], [0.5, 1], [1, 0.5], [1, 1], [0, 0]]])  # The last is padding.
    boxes = torch.tensor([[[0.75, 0.25, 0.1, 0.1], [0.375, 0.75, 0.75, 0.5], [0, 0, 0, 0]]])
    expected = [[0, 1, 0, 0, 0], [0, 0, 2 / 3, 1 / 3, 0], [0] * 5]
    np.testing.assert_allclose(pool(torch.eye(5)[None], places, boxes)[0], expected, atol=1e-5)


def test_a_pair_is_compared_with_itself_wherever_it_was_in_the_frame_before(tiny_network):
    network = stirred(tiny_network("model.task=predcls"))
    first, second = (GivenPairs.from_arrays(no_pairs(network.config)) for _ in range(2))
    first.boxes[0, :2], first.objects[0, :2] = torch.rand(2, 2, 4), torch.tensor([3, 5])
    second.boxes[0, :2], second.objects[0, :2] = first.boxes[0, [1, 0]], first.objects[0, [1, 0]]
    pixels = torch.zeros(1, 3, 42, 56, dtype=torch.uint8), torch.ones(1)
    frames = (network.parse(*pixels, given)[None, [0, 0, 0]] for given in (second, first))
    refined = network.refine(*frames)
    assert refined.previous[0, :2].tolist() == [1, 0] and refined.rho[0, :2].max() < 1e-3


def test_an_export_equals_its_model(tiny_network, labels, task="sgcls"):
    network = stirred(tiny_network(f"model.task={task}", DESIGN))
    export(network, Path("onnx"))
    some = [labels[0], labels[1].select([]), *labels[2:]]
    exported = Predictor.load("onnx").predict_labelled(some, task=task)
    for first, second in zip(exported, predictions(network, some), strict=True):
        assert_same(first, second, 1e-3)


@pytest.mark.parametrize("protocol", ["oed", "sttran"])
def test_given_boxes_keep_their_ids_and_classes_and_always_match(cli, predcls, clip, protocol):
    ids = {"subject_id": 7, "object_id": 8}
    pairs = [
        true_pair(box=[400, 100, 900, 140]) | ids,  # mostly outside the picture
        true_pair(box=[401, 100, 900, 141]) | ids | {"object_id": 9},  # and all but the same as that
        true_pair("bed", BED, OTHER) | {"subject": "vacuum"},
    ]
    labels = write(Path("labels.jsonl"), [line(*pairs, source=str(clip), size=[448, 336])])
    assert cli("predict", "--frames", labels, "--model", predcls, "--task", "predcls", "--out", "out").status == 0
    found = read(Path("out/predictions.jsonl"))[0]["pairs"]
    assert [(pair.get("subject"), pair.get("subject_id"), pair.get("object_id")) for pair in found] == [
        (subject, subject_id, object_id)
        for subject, subject_id in ((None, 7), ("vacuum", None))
        for object_id in (8, 9, None)
    ]
    options = "--predictions", "out/predictions.jsonl", "--task", "predcls", "--protocol", protocol
    assert scores(cli, labels, *options)["pairs"]["found"] == 100


def test_a_task_that_the_model_was_not_trained_for_gets_one_message(cli, predcls, tiny_model, clips, clip):
    labels = clips / "test.jsonl"
    for command, advice in (
        (("evaluate", labels, "--model", tiny_model, "--task", "sgcls"), "train one with --task sgcls"),
        (
            ("predict", "--frames", labels, "--out", "out", "--model", "sim", "--task", "predcls"),
            "sim: this model was trained for sgdet",
        ),
        (("evaluate", labels, "--model", predcls), "Give --task predcls"),
        (("predict", clip, clip, "--model", predcls, "--out", "out"), "Give --task predcls"),
        (("data", "draft", clip, "--model", predcls, "--out", "out"), "Give --task predcls"),
        (("benchmark", "--model", predcls, "--video", clip), "Give --task predcls"),
    ):
        result = cli(*command)
        assert (result.status, result.err.count("\n")) == (1, 1) and advice in result.err, command
    assert cli("predict", clip, "--model", predcls, "--task", "predcls", "--out", "out").status == 2
    assert not Path("out").exists()
    with pytest.raises(InputError, match="trained for predcls, not sgdet"):
        Predictor.load(predcls).stream()


def test_more_pairs_than_queries_are_refused_with_the_line(cli, tiny_recipe, predcls, clip):
    crowd = [true_pair(box=[n, 0, 50, 50], person=[n, 0, 99, 99]) for n in range(3)]
    labels = write(Path("data/train.jsonl"), [line(*crowd, source=str(clip), size=[448, 336])])
    for command in (("train", tiny_recipe, "--data", "data", "--out", "run"), ("evaluate", labels, "--model", predcls)):
        assert "line 1: its boxes make 9 pairs, and this model takes 8" in cli(*command, "--task", "predcls").err
    assert not Path("run").exists()


def test_corrected_boxes_are_not_read_from_a_cache_of_the_old_ones(tiny_recipe, clip):
    recipe, counts = (
        load_recipe(tiny_recipe, ["model.task=predcls", "train.spatial.steps=0", "train.temporal.views=1"]),
        [],
    )
    for number, box in enumerate((CUP, CUP, BED)):
        write(Path("data/train.jsonl"), [line(true_pair(box=box), source=str(clip), size=[448, 336])])
        train(recipe, [Path("data")], Path(f"run-{number}"), cache=Path("cache"))
        counts.append(len(list(Path("cache").glob("queries-*/*"))))
    assert counts == [1, 1, 2]


def test_a_detecting_model_can_be_fine_tuned_for_a_task(cli, tiny_model, clips):
    result = cli("train", "sim", "--from", tiny_model, "--task", "sgcls", "--data", clips, "--out", "run", "--steps", 0)
    assert result.status == 0 and "these have new weights: pairs, temporal" in result.err
