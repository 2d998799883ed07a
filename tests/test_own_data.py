"""From raw clips and a vocabulary of one's own to predictions."""

import json
import re
import shutil
from itertools import product

import numpy as np
import pytest
import torch
from helpers import graph, guessed_pair, line, read, tracked, true_pair, write
from PIL import Image
from safetensors.torch import load_file

from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.io.jsonl import read_labels, read_splits
from rtaformer.modeling.checkpoint import load_trained_parts
from rtaformer.runtime.choice import choose
from rtaformer.training.targets import Targets

VOCABULARY = {
    "subject": "cuisinière",
    "objects": ["crème brûlée", "Table", "théière"],
    "families": [
        {"name": "prise en main", "predicates": ["lâché", "holding"], "exclusive": True, "idle": ["lâché"]},
        {"name": "où", "predicates": ["à côté de", "au-dessus"], "reversed": True},
    ],
}


@pytest.fixture
def kitchen(tmp_path):
    """Pictures of two shapes, an empty frame, an unlabelled family and a boxes-only line."""
    folder, lines = tmp_path / "cuisine", []
    folder.mkdir()
    for frame, size in enumerate([(80, 40), (40, 80)] * 2):
        Image.effect_noise(size, 60).save(folder / f"{frame}.png")
        predicates = {"prise en main": ["lâché"]} | ({"où": ["à côté de"]} if frame else {})
        pair = {
            "subject_box": [0, 0, 20, 30],
            "object_box": [15, 10, 35, 35],
            "object": "crème brûlée",
            "predicates": predicates,
        }
        lines.append({"video": "été", "frame": frame, "source": f"{frame}.png", "pairs": [pair] * (frame != 3)})
    write(folder / "train.jsonl", [*lines, {"video": "boxes", "frame": 0, "pairs": lines[1]["pairs"]}])
    write(folder / "test.jsonl", [one | {"video": "hiver"} for one in lines])
    (folder / "Vocabulary.JSON").write_text(json.dumps(VOCABULARY, ensure_ascii=False), encoding="utf-8")
    return folder


def test_a_vocabulary_of_ones_own_goes_through_check_train_evaluate_and_predict(cli, tiny_recipe, kitchen, tmp_path):
    checked = cli("data", "check", kitchen)
    assert checked.status == 0 and "crème brûlée" in checked.out and "Never used: Table, théière" in checked.out
    settings = [
        "model.picture.keep_aspect=true",
        "model.prior={}",
        "model.spatial={pre_norm: true, learned_queries: true, add_positions: true}",
        "train.augment.flip=false",
    ]
    settings += [
        "train.spatial.learning_rate=0.01",
        "train.spatial.views=1",
        "train.spatial.steps=60",
        "train.prior_batch=4",
    ]
    assert (
        cli(
            "train", tiny_recipe, "--data", kitchen, "--out", "run", *(f"--set={setting}" for setting in settings)
        ).status
        == 0
    )
    assert (
        cli(
            "evaluate", kitchen / "test.jsonl", "--model", "run", "--json", "scores.json", "--report", "report.html"
        ).status
        == 0
    )
    scores = json.loads((tmp_path / "scores.json").read_text(encoding="utf-8"))
    assert [row["predicate"] for row in scores["predicates"]] == ["lâché", "holding", "à côté de", "au-dessus"]
    assert cli("predict", kitchen / "1.png", "--out", "out", "--model", "run", "--threshold", 0).status == 0
    best = max(read(tmp_path / "out/1.jsonl")[0]["pairs"], key=lambda pair: pair["score"])
    assert best["object"] == "crème brûlée"
    assert {family: max(said, key=said.get) for family, said in best["predicates"].items()} == {
        "prise en main": "lâché",
        "où": "à côté de",
    }


def test_fine_tuning_keeps_the_rows_whose_names_match_and_says_so(cli, tiny_model, kitchen, tmp_path):
    result = cli("train", "rtaformer-s", "--from", tiny_model, "--data", kitchen, "--out", "run", "--steps", 0)
    assert result.status == 0
    assert (
        "Kept 1 of 3 objects (Table); new: crème brûlée, théière" in result.err
        and "Kept 1 of 4 predicates (holding)" in result.err
    )
    old, new = (load_file(folder / "model.safetensors") for folder in (tiny_model, tmp_path / "run/model"))
    for objects, predicates in (
        ("pairs.heads.classifier.weight", "predicate_classifier.weight"),
        ("temporal.heads.classifier.weight", "temporal.predicate_classifier.weight"),
    ):
        torch.testing.assert_close(new[objects][[1, 3]], old[objects][[30, 35]])
        torch.testing.assert_close(new[predicates][1], old[predicates][14])
    torch.testing.assert_close(new["temporal.predicate_classifier.weight"][0], new["predicate_classifier.weight"][0])
    for name in ("pairs.decoder.positions", "temporal.tadi.strength"):
        assert torch.equal(new[name], old[name])


def test_vocabularies_that_do_not_agree_are_refused(cli, tiny_recipe, tiny_model, kitchen, clips):
    assert "different vocabularies" in cli("train", tiny_recipe, "--data", kitchen, "--data", clips, "--out", "run").err
    assert "no name for crème brûlée" in cli("evaluate", kitchen / "test.jsonl", "--model", tiny_model).err
    (kitchen / "Vocabulary.JSON").write_text(json.dumps(VOCABULARY | {"objects": ["crème brûlée"]}))
    assert "vocabulary does not fit" in cli("evaluate", kitchen / "test.jsonl", "--model", tiny_model).err


def test_a_draft_is_a_data_set_that_says_it_is_model_labelled(cli, clips, tmp_path):
    command = (
        "data",
        "draft",
        *sorted((clips / "videos").iterdir())[:3],
        "gone.mp4",
        "--out",
        "draft",
        "--model",
        "sim",
    )
    result = cli(*command)
    assert result.status == 1 and "gone.mp4" in result.err
    assert "Model-labelled" in (tmp_path / "draft/README.md").read_text()
    assert [len(read(tmp_path / f"draft/{split}.jsonl")) for split in ("train", "val", "test")] == [12] * 3
    assert cli("data", "check", "draft").status == 0
    labels = read_labels(tmp_path / "draft/test.jsonl")
    assert sum(map(len, labels)) and all(one.in_use().all() and (one.entity_ids >= 0).all() for one in labels)
    assert cli(*command, "--out", "few", "--budget", 5).status == 1
    assert sum(map(len, read_splits(tmp_path / "few").values())) == 5
    assert "is not an empty folder" in cli(*command).err  # It may hold corrections by now.


def test_a_draft_takes_every_video_and_every_doing_and_prefers_doubts():
    def frames(*pairs):
        return tracked([[pair] * bool(pair) for pair in pairs])

    def doing(predicate, score=0.99):
        return guessed_pair(score=score, attention={"not_looking_at": 1}, contacting={predicate: 1})

    busy = frames(*[doing("holding")] * 12, *[doing("drinking_from")] * 6, *[None] * 12)
    calm = frames(*[doing("touching")] * 9, doing("touching", 0.6), *[doing("touching")] * 20)
    of_busy, of_calm = choose([busy, calm], 4)
    assert {triplet.predicate for one in of_busy for triplet in one.triplets(active=True)} == {
        "holding",
        "drinking_from",
    }
    assert [one.frame for one in choose([calm[1:]], 1)[0]] == [9] and of_calm
    assert choose([busy, calm], 99) == [busy, calm]


def test_check_lists_every_problem_with_its_line(cli, clip, tmp_path):
    shutil.copy(clip, tmp_path / "clip.mp4")

    def at(frame, *pairs, **more):
        return line(*pairs, **{"frame": frame, "source": "clip.mp4", "size": [448, 336]} | more)

    lines = [
        at(0, true_pair()),
        at(1, true_pair("yacht")),
        at(2, true_pair(), size=[100, 100]),
        at(3, true_pair(box=[0.1, 0.1, 0.5, 0.5])),
        at(4, true_pair(), true_pair()),
        at(0, true_pair()),
        at(6, true_pair(), source="gone.mp4"),
        at(900, true_pair()),
    ]
    write(tmp_path / "train.jsonl", lines)
    write(tmp_path / "test.jsonl", [at(50, true_pair())])
    result = cli("data", "check", tmp_path, "--sheet", "sheet.png")
    assert result.status == 1
    problems = {
        2: "unknown object",
        3: "size is",
        4: "not shares",
        5: "repeats",
        6: "listed twice",
        7: "does not exist",
        8: "no frame 900",
    }
    for number, cause in problems.items():
        assert any(f"train.jsonl, line {number}:" in row and cause in row for row in result.err.splitlines()), cause
    assert "test.jsonl, line 1: 'v' is in train too" in result.err
    assert Image.open(tmp_path / "sheet.png").width > 640


def test_starter_detr_learns_from_boxes_alone_and_refuses_objects_that_it_cannot_see(cli, kitchen, tmp_path):
    assert "will never find crème brûlée" in cli("train", "starter-detr", "--data", kitchen, "--out", "run").err
    write(tmp_path / "boxes/train.jsonl", [line(true_pair(contacting=["wiping"], spatial=None)) | {"size": None}])
    assert (
        cli(
            "train", "starter-detr", "--data", "boxes", "--out", "run", "--steps", 40, "--set=train.prior_batch=4"
        ).status
        == 0
    )
    network, targets = load_trained_parts(tmp_path / "run/model").eval(), Targets.of([graph(true_pair(), size=None)])
    logits = network.pairs.prior(
        targets.subject_boxes, targets.object_boxes, targets.objects, targets.aspect[:, None]
    ).predicate_logits
    assert ACTION_GENOME.predicates[9 + logits[0, 0, 9:].argmax()] == "wiping"


def rescaled(clips, folder, whole, size=True):
    lines = [one | {"source": str(clips / one["source"])} for one in read(clips / "test.jsonl")]
    for one in lines:
        for pair, key in product(one["pairs"], ("subject_box", "object_box")):
            pair[key] = (np.array(pair[key]) / (one["size"] * 2) * whole).tolist()
    return write(folder / "train.jsonl", lines if size else [one | {"size": None} for one in lines])


@pytest.mark.parametrize("size", [True, False], ids=["sized", "unsized"])
@pytest.mark.parametrize(("whole", "unit"), [(100, "percent"), (1, "shares")])
def test_boxes_in_other_units_are_named_and_never_scored(cli, clips, tiny_recipe, tmp_path, whole, unit, size):
    wrong, right = rescaled(clips, tmp_path / "data", whole, size), clips / "test.jsonl"
    for command, where in (
        (("data", "check", "data"), "train.jsonl: "),
        (("train", tiny_recipe, "--data", "data", "--out", "run"), "train.jsonl: "),
        (("evaluate", wrong, "--predictions", right), "in the labels"),
        (("evaluate", right, "--predictions", wrong), "in the predictions"),
        (("compare", right, right, wrong), "in the predictions"),
    ):
        result = cli(*command)
        assert result.status == 1 and where in result.err and f"in {unit} of the picture" in result.err, command


def test_a_few_boxes_in_the_corner_are_only_doubted(cli, tmp_path):
    write(tmp_path / "train.jsonl", [line(true_pair(person=[5, 5, 40, 90], box=[30, 30, 60, 60]))])
    checked = cli("data", "check", ".")
    scored = cli("evaluate", "train.jsonl", "--predictions", write(tmp_path / "guesses.jsonl", [line(true_pair())]))
    assert (checked.status, scored.status) == (0, 0) and "in percent" in checked.err and "in percent of" in scored.out


@pytest.mark.parametrize(
    ("frames", "start", "status", "said"),
    [((0, 10, 20), 0, 0, ""), ((0, 30, 60), 0, 1, "Error: .*line 2"), ((0, 10, 20), 600, 0, "Warning: .*line 1")],
    ids=["right", "another-rate", "another-start"],
)
def test_frames_that_disagree_with_their_times_are_named(cli, clip, tiny_model, tmp_path, frames, start, status, said):
    lines = [line(true_pair(), frame=f, time=start + t, source=str(clip), size=None) for t, f in enumerate(frames)]
    write(tmp_path / "train.jsonl", lines)
    result = cli("data", "check", ".")
    assert result.status == status and re.fullmatch(said and f"{said}: frame and time disagree.*\n", result.err)
    assert ("frame and time disagree" in cli("evaluate", "train.jsonl", "--model", tiny_model).err) == bool(status)
