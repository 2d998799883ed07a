"""The shipped models and the real backbones; where it is at hand, on real footage."""

import shutil

import numpy as np
import pytest
from helpers import SHARED, needs_real_data, read, write
from PIL import Image

from rtaformer import Predictor, Timeline
from rtaformer.core.boxes import iou
from rtaformer.datasets.simulator.clips import simulate
from rtaformer.datasets.sources import read_pictures
from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.io.inputs import read_frames
from rtaformer.io.jsonl import read_labels

HOMES = SHARED / "homes"


@pytest.fixture(scope="module")
def starter():
    return Predictor.load("starter")


def results(predictor, path):
    labels = read_labels(path)
    return Evaluation(labels).add(predictor.predict_labelled(labels)).results()


def frames_of(video, split, folder, count=None):
    lines = [
        one | {"source": str(HOMES / one["source"])} for one in read(HOMES / f"{split}.jsonl") if one["video"] == video
    ]
    return write(folder / "train.jsonl", lines[:count])


def test_sim_on_a_seed_that_it_never_saw(tmp_path):
    simulate(tmp_path / "new", videos=12, seed=777)
    assert results(Predictor.load("sim"), tmp_path / "new/train.jsonl")["all"]["with"]["R@20"] >= 75


def test_the_starter_finds_nothing_with_nobody_in_view(starter):
    stream = starter.stream()
    pictures = [np.full((90, 120, 3), shade, np.uint8) for shade in (0, 255)]
    assert [len(graph) for graphs in (*map(stream.push, pictures), stream.close()) for graph in graphs] == [0, 0]


@needs_real_data
def test_the_starter_finds_nothing_in_an_empty_room(starter, tmp_path):
    label = next(
        label for label in read_labels(HOMES / "val.jsonl") if label.subject_boxes[0, 1] > 330
    )  # lying below the bed
    _, picture = next(read_pictures([label]))
    picture.crop((0, 0, picture.width, label.subject_boxes[0, 1] - 5)).save("room.png")
    assert [len(graph) for graph in starter.predict("room.png")] == [0]


@needs_real_data
def test_the_starter_pairs_each_of_two_people_with_the_things_beside_them(starter):
    _, picture = next(read_pictures(one for one in read_labels(HOMES / "val.jsonl") if one.key == ("s3-adl-20", 30)))
    half, both = picture.crop((100, 0, 540, picture.height)), Image.new("RGB", (900, picture.height))
    both.paste(half, (0, 0))
    both.paste(half.transpose(Image.Transpose.FLIP_LEFT_RIGHT), (460, 0))
    both.save("two.png")
    (graph,) = starter.predict("two.png")
    used = graph.select((graph.holding() & graph.vocabulary.active).any(1))
    left = [boxes[:, 0] + boxes[:, 2] < 900 for boxes in (used.subject_boxes, used.object_boxes)]
    things = np.array(used.object_names) != "floor"
    assert set(left[0]) == {False, True} and things.any() and (left[0] == left[1])[things].all()


@needs_real_data
@pytest.mark.parametrize(("model", "recall", "contact"), [("starter-detr", 57.8, 80), ("starter", 46.0, 70)])
def test_the_starters_in_homes_that_they_never_saw(model, recall, contact):
    scores = results(Predictor.load(model), HOMES / "test.jsonl")
    assert scores["all"]["with"]["R@20"] == pytest.approx(recall, abs=3)  # int8 rounds by the CPU
    assert scores["pairs"]["accuracy"]["contacting"]["accuracy"] >= contact


@needs_real_data
def test_the_starter_reports_a_floor_only_where_it_sees_one(starter):
    def has_floor(picture):
        picture.save("one.png")
        return "floor" in next(starter.predict("one.png")).object_names

    labels = read_labels(HOMES / "test.jsonl")
    standing = [one for one in labels if ("standing_on", "floor") in {said[1:3] for said in one.triplets()}][::5]
    whole, to_the_waist = [], []
    for label, picture in read_pictures(standing):
        whole.append(has_floor(picture))
        to_the_waist.append(has_floor(picture.crop((0, 0, picture.width, label.subject_boxes[0, 1::2].mean()))))
    assert np.mean(whole) > 0.6 and not any(to_the_waist)


@needs_real_data
def test_the_starter_finds_a_chair_by_the_name_seat():
    label = next(one for one in read_labels(HOMES / "test.jsonl") if one.video == "s1-fall-15")
    graph = next(Predictor.load("starter", objects=["seat"], eager=True).predict(label.source))
    true, found = (
        one.object_boxes[[one.object_names.index(name)]] for one, name in ((label, "chair"), (graph, "seat"))
    )
    assert iou(true, found) > 0.5


@needs_real_data
def test_someone_beside_a_door_is_seldom_said_to_stand_on_it(starter):
    graphs = starter.predict_labelled(read_labels(HOMES / "test.jsonl"), threshold=0.5)
    doors = [graph.select(np.isin(graph.object_names, ("door", "doorway"))) for graph in graphs]
    standing = sum(said.predicate == "standing_on" for graph in doors for said in graph.triplets())
    assert standing < 0.2 * sum(map(len, doors))


@needs_real_data
@pytest.mark.parametrize("model", ["starter", "starter-fast"])
def test_a_starter_sees_someone_sit_on_a_chair_and_then_not(model):
    graphs = list(Predictor.load(model, eager=model != "starter").predict(HOMES / "videos/s1-fall-15.mp4"))
    sitting = [("sitting_on", "chair") in {triplet[1:3] for triplet in graph.triplets()} for graph in graphs]
    assert all(sitting[:2]) and not any(sitting[-3:])


@needs_real_data
def test_two_real_clips_side_by_side_are_two_people_with_one_id_each(starter):
    stream, graphs = starter.stream(), []
    for halves in zip(
        *(read_frames(HOMES / f"videos/{name}.mp4") for name in ("s1-fall-15", "s3-adl-20")), strict=False
    ):
        both = Image.new("RGB", (1280, 480))
        for left, frame in zip((0, 640), halves, strict=True):
            both.paste(frame.picture(), (left, 0))
        graphs += stream.push(both, halves[0].time)
    graphs += stream.close()
    seen = {
        (box[0] + box[2] < 1280, id)
        for one in graphs
        for box, id in zip(one.subject_boxes, one.entity_ids[:, 0], strict=True)
    }
    assert len(seen) == len(dict(seen)) == len({id for _, id in seen}) == 2
    assert Timeline.of(graphs).filter(person=dict(seen)[True], predicate="sitting_on", object="chair").intervals


@needs_real_data
def test_unrelated_photos_share_no_id(starter, tmp_path):
    (tmp_path / "photos").mkdir()
    for photo in sorted((SHARED / "photos/images").glob("*.jpg"))[:12]:
        shutil.copy(photo, "photos")
    ids = [id for graph in starter.predict("photos") for id in graph.entities.ids.tolist()]
    assert len(set(ids)) == len(ids) > 12


@needs_real_data
def test_the_starter_can_say_of_a_given_box_that_it_is_not_in_use(starter):
    labels = read_labels(HOMES / "test.jsonl")
    scores = Evaluation(labels).add(starter.predict_labelled(labels, task="predcls")).results()
    recall = {row["predicate"]: row["with"]["R@50"] for row in scores["predicates"]}
    assert recall["not_contacting"] > 60 and recall["holding"] > 60


@needs_real_data
def test_rtaformer_s_starts_warm_and_goes_through_both_phases(cli, tmp_path):
    labels = frames_of("s2-adl-23", "train", tmp_path / "data", 3)
    settings = ["model.picture.size=[280, 196]", "train.spatial.batch=1", "train.temporal.batch=1"]
    result = cli(
        "train", "rtaformer-s", "--data", "data", "--out", "run", "--steps", 1, *(f"--set={one}" for one in settings)
    )
    assert result.status == 0 and "Warm start from DETR" in result.err
    truth = read_labels(labels)
    for label, graph in zip(truth, Predictor.load("run", eager=True).predict_labelled(truth), strict=True):
        assert iou(label.subject_boxes[:1], graph.subject_boxes[np.argsort(-graph.scores)[:10]]).max() > 0.5


@needs_real_data
def test_a_shrunken_model_memorises_one_real_clip(cli, tmp_path):
    labels = frames_of("s3-fall-01", "train", tmp_path / "data")
    settings = [
        "model.spatial={width: 64, heads: 4, feedforward: 128, relation_feedforward: 128, queries: 10, dropout: 0}",
        "model.spatial={encoder_layers: 1, pair_layers: 2, relation_layers: 2}",
        "model={picture: {size: [168, 98]}, temporal: {feedforward: 128}}",
        "train.spatial={steps: 500, batch: 4, views: 1, learning_rate: 0.001}",
        "train.temporal.steps=20",
    ]
    assert (
        cli("train", "rtaformer-s", "--data", "data", "--out", "run", *(f"--set={one}" for one in settings)).status == 0
    )
    truth = read_labels(labels)
    perfect = Evaluation(truth).add(truth).results()["all"]["with"]["R@20"]
    assert results(Predictor.load("run", eager=True), labels)["all"]["with"]["R@20"] >= 0.9 * perfect
