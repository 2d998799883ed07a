"""A model with a detector: its crops, any object by name, and the user's own boxes."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
import supervision
import torch
from helpers import graph, line, read, true_pair, write
from PIL import Image, ImageDraw
from test_stream import assert_same

from rtaformer import InputError, Predictor
from rtaformer.core.boxes import from_corners
from rtaformer.core.config import AugmentConfig, LossConfig
from rtaformer.core.crops import crop_people
from rtaformer.core.detections import detect
from rtaformer.core.phrases import TEMPLATES
from rtaformer.io import hub
from rtaformer.io.recipes import load_recipe
from rtaformer.io.video_writer import video_writer
from rtaformer.modeling.checkpoint import load_model
from rtaformer.modeling.engine import TorchEngine
from rtaformer.modeling.pairs.adapter import Adapter
from rtaformer.modeling.pretrained import from_pretrained
from rtaformer.training.balance import handicaps
from rtaformer.training.targets import Targets
from rtaformer.training.trainer import train
from rtaformer.training.views import View

SIZE, PERSON, OTHER, CUP, BED = (
    (320, 240),
    [100, 20, 180, 220],
    [210, 30, 290, 230],
    [150, 80, 180, 110],
    [60, 150, 300, 235],
)
CONFIG = load_recipe("starter").model


def drawn(*boxes, size=SIZE):
    picture = Image.new("RGB", size, (90, 90, 90))
    for box, colour in boxes:
        ImageDraw.Draw(picture).rectangle([box[0], box[1], box[2] - 1, box[3] - 1], colour)
    return picture


def sees_colours(inputs):
    """Stands in for DETR: blue is a person if it is upright, red a cup, and green a bed."""
    pixels = inputs["pixels"][0].astype(int)
    probabilities, boxes = np.zeros((1, 4, 92), np.float32), np.zeros((1, 4, 4), np.float32)
    probabilities[..., -1] = 1
    for channel, category in enumerate((47, 65, 1)):
        rows, columns = np.nonzero(pixels[channel] - pixels[channel - 1] > 127)
        if len(rows) and (category != 1 or np.ptp(rows) > np.ptp(columns)):
            corners = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
            boxes[0, channel] = from_corners(corners / (pixels.shape[:0:-1] * 2))
            probabilities[0, channel, [category, -1]] = 0.99, 0.01
    return {"probabilities": probabilities, "boxes": boxes}


def scene(cup=True):
    return drawn((BED, "#00ff00"), (PERSON, "blue"), *[(CUP, "red")] * cup)


@pytest.fixture(scope="module")
def model(tiny_siglip, tmp_path_factory):
    """Trained on two pictures: leaning on a bed with a cup, and without one."""
    folder = tmp_path_factory.mktemp("proposed")
    bed = true_pair("bed", BED, PERSON, contacting=["leaning_on"], attention=["unsure"])
    for name, cup in (("with", True), ("without", False)):
        scene(cup).save(folder / f"{name}.png")
    pairs = {"with": [true_pair(box=CUP, person=PERSON), bed], "without": [bed]}
    write(
        folder / "train.jsonl",
        [line(*some, video=name, source=f"{name}.png", size=SIZE) for name, some in pairs.items()],
    )
    settings = [
        f"model.backbone={{id: {tiny_siglip}, width: 64, depth: 1}}",
        f"model.text_encoder={{id: {tiny_siglip}, width: 64}}",
        "model={spatial: {width: 32, queries: 48}, detector: {people: 3, size: [128, 96]}}",
        "train={half: false, spatial: {steps: 150, views: 3, learning_rate: 0.01}, temporal: {steps: 2, views: 1}}",
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TorchEngine, "detect", lambda _, inputs: sees_colours(inputs))
        return train(load_recipe("starter", settings), [folder], folder / "run")


@pytest.fixture
def predictor(model):
    loaded = Predictor.load(model)
    loaded.engine.detect = sees_colours
    return loaded


@pytest.fixture
def no_detr(monkeypatch):
    fetch = hub.fetch
    monkeypatch.setattr(hub, "fetch", lambda name, *more: pytest.fail(name) if "detr" in name else fetch(name, *more))


def said(predictor, picture, detections=None, threshold=0.5):
    stream = predictor.stream(threshold=threshold)
    (graph,) = stream.push(picture, detections=detections) + stream.close()
    return graph


def found(*rows, ids=None):
    names, boxes = zip(*rows, strict=True)
    return supervision.Detections(
        np.array(boxes, float),
        confidence=np.full(len(rows), 0.9),
        class_id=np.zeros(len(rows), int),
        tracker_id=None if ids is None else np.array(ids),
        data={"class_name": np.array(names)},
    )


def test_it_learns_what_is_in_use_and_nobody_in_view_means_no_pair(predictor):
    assert [triplet[1:3] for triplet in said(predictor, scene()).triplets(active=True) if triplet[1] == "holding"] == [
        ("holding", "cup/glass/bottle")
    ]
    assert said(predictor, scene(cup=False)).object_names == ["bed"]
    assert len(said(predictor, drawn((BED, "#00ff00"), (CUP, "red")), threshold=0)) == 0


def test_a_whole_crop_is_embedded_as_siglip_embeds_it(model, tiny_siglip):
    from transformers import SiglipVisionModel

    backbone, pixels = load_model(model).backbone, torch.randint(256, (2, 3, 224, 224), dtype=torch.uint8)
    with torch.no_grad():
        expected = from_pretrained(SiglipVisionModel, tiny_siglip)(pixels / 127.5 - 1).pooler_output
        ours = backbone.embed(backbone.grid(pixels).flatten(1, 2), torch.full((2, 1, 196), 1 / 196))[:, 0]
    torch.testing.assert_close(ours, torch.nn.functional.normalize(expected), atol=1e-5, rtol=0)


@pytest.mark.parametrize("offset", [(50, 0), (0, 70), (33, 21)])
def test_black_bars_change_nothing_but_the_offset(predictor, offset):
    barred = Image.new("RGB", tuple(side + 2 * bar for side, bar in zip(SIZE, offset, strict=True)), (3, 2, 5))
    barred.paste(scene(), offset)
    plain, moved = (said(predictor, picture, threshold=0) for picture in (scene(), barred))
    np.testing.assert_allclose(moved.pair_boxes - offset * 2, plain.pair_boxes, atol=1e-3)
    np.testing.assert_allclose(moved.scores, plain.scores, atol=1e-3)
    named = plain.scores > 0.01  # The others' names are a toss-up, which rounding decides.
    assert named.sum() > 1
    np.testing.assert_allclose(moved.predicates[named], plain.predicates[named], atol=1e-3)


def test_somebody_lying_down_is_found_in_a_turned_picture():
    lying = [40, 150, 240, 200]
    people = detect(drawn((lying, "blue")), (640, 480), CONFIG, sees_colours).people
    np.testing.assert_allclose(people.boxes, [np.multiply(lying, 2)], atol=2)
    assert not len(detect(drawn(([40, 150, 100, 170], "blue")), SIZE, CONFIG, sees_colours).people)


def test_a_speck_is_no_person():
    found = [detect(drawn(([40, 40, 50, 40 + tall], "blue")), SIZE, CONFIG, sees_colours) for tall in (20, 30)]
    assert [len(one.people) for one in found] == [0, 1]


def test_a_crop_shows_the_part_of_the_picture_that_its_box_says():
    picture = scene()
    inputs, given = crop_people(picture, (640, 480), detect(picture, (640, 480), CONFIG, sees_colours), CONFIG)
    (crop, _, *things), pixels = inputs["boxes"][0, 0], inputs["pixels"][0, 0]
    cup = inputs["hints"][0, 0, :, 9].argmax()
    x, y = (224 * ((things[cup][:2] - crop[:2]) / crop[2:] + 0.5)).astype(int)
    assert pixels[:, y, x].tolist() == [255, 0, 0]
    np.testing.assert_allclose(given.entities.boxes[given.ends[cup, 1]], np.multiply(CUP, 2), atol=2)


def test_the_users_boxes_keep_their_ids_and_two_people_share_a_bed(model, no_detr):
    rows = ("Person", PERSON), ("person", OTHER), ("cup", CUP), ("bed", BED), ("dog", [0, 0, 9, 9])
    graph = said(Predictor.load(model), scene(), found(*rows, ids=[7, 8, 20, 21, 22]), threshold=0)
    assert sorted(zip(graph.entity_ids.tolist(), graph.object_names, strict=True)) == [
        ([person, thing], name) for person in (7, 8) for thing, name in ((20, "cup/glass/bottle"), (21, "bed"))
    ]
    assert graph.entities.boxes[graph.entities.ids == 20].tolist() == [CUP]
    assert len(said(Predictor.load(model), scene(), supervision.Detections.empty(), threshold=0)) == 0
    assert said(Predictor.load(model), scene(), found(*rows[::2])).entity_ids.tolist() == [[0, 1]]


def test_people_are_read_alone_however_many_there_are_and_an_export_agrees(cli, model):
    assert cli("export", model, "--out", "onnx").status == 0
    eager, exported = Predictor.load(model), Predictor.load("onnx")
    rows = ("cup", CUP), ("bed", BED), ("person", PERSON), ("person", OTHER), ("person", [0, 0, 60, 200])
    alone = said(eager, scene(), found(*rows[:3]), threshold=0)
    for count in (3, 4, 5):
        first, second = (said(one, scene(), found(*rows[:count]), threshold=0) for one in (eager, exported))
        assert_same(first, second, 1e-3)
        assert_same(first.select([0, 1]), alone, 1e-3)
    pixels = {"pixels": np.array(scene()).transpose(2, 0, 1)[None]}
    for name, value in eager.engine.detect(pixels).items():
        np.testing.assert_allclose(exported.engine.detect(pixels)[name], value, atol=1e-3)
    with pytest.raises(InputError, match="give --objects to `rtaformer export`"):
        Predictor.load("onnx", objects=["kettle"])


def test_a_new_name_needs_no_training_and_moves_no_other(model, tiny_siglip, no_detr, tmp_path):
    boxes = found(("person", PERSON), ("bed", BED), ("kettle", CUP))
    plain, more = (said(Predictor.load(model, objects=names), scene(), boxes, 0) for names in ([], "seat, kettle,Bed"))
    assert (plain.object_names, sorted(more.object_names)) == (["bed"], ["bed", "kettle"])
    assert more.vocabulary.objects[35:] == ("seat", "kettle")
    assert_same(more.select([more.object_names.index("bed")]), plain, 1e-2)
    phrases = load_model(model, ["seat"]).pairs.evidence.phrases.embeddings
    assert phrases.shape[2] == len(TEMPLATES)
    torch.testing.assert_close(phrases[35], phrases[1], atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("names", "message"), [("kettle,", "name 2 is empty"), ("", "name 1 is empty"), ("a b,A_b", "'A_b' is named twice")]
)
def test_bad_names(cli, model, names, message):
    scene().save("one.png")
    result = cli("predict", "one.png", "--out", "out", "--model", model, "--objects", names)
    assert (result.status, result.err.count("\n")) == (1, 1) and message in result.err


@pytest.mark.parametrize("task", ["predcls", "sgcls"])
def test_one_model_serves_every_task(cli, model, no_detr, task):
    labels = model.parents[1] / "train.jsonl"
    assert cli("evaluate", labels, "--model", model, "--task", task, "--json", "scores.json").status == 0
    assert json.loads(Path("scores.json").read_text())["all"]["with"]["R@10"] == 100


def result(frame, category, box, **more):
    return {"image_id": frame, "category_id": category, "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]], **more}


@pytest.fixture
def run(cli, model, no_detr):
    with video_writer(Path("clip.mp4")) as write_frame:
        for n in range(40):
            write_frame(n / 10, scene())

    def go(detections, input="clip.mp4", model=model):
        shutil.rmtree("out", ignore_errors=True)
        Path("boxes.json").write_text(detections if isinstance(detections, str) else json.dumps(detections))
        return cli("predict", input, "--out", "out", "--model", model, "--detections", "boxes.json")

    return go


def results(frames, person=1, cup=47):
    ends = (person, PERSON, 5), (cup, CUP, 6)
    return [result(n, category, box, score=0.9, track_id=id, area=1) for n in frames for category, box, id in ends]


def test_coco_results_and_our_own_lines_give_the_same_timeline(run):
    frames = range(2, 20, 3)
    pair = true_pair(box=CUP, person=PERSON) | {"subject_id": 5, "object_id": 6}
    own = "".join(json.dumps(line(pair, video="clip", frame=n, size=SIZE)) + "\n" for n in frames)
    named = {
        "categories": [{"id": 0, "name": "person"}, {"id": 1, "name": "cup"}],
        "annotations": results(frames, 0, 1),
    }
    for detections in (results(frames), named, own):
        assert run(detections).status == 0
        lines = read(Path("out/clip.jsonl"))
        assert [(one["frame"], len(one["pairs"])) for one in lines] == [
            *((n, 1) for n in (2, 8, 11, 17)),
            *((n, 0) for n in (23, 27, 32, 37)),
        ]
        rows = pandas.read_csv("out/clip.timeline.csv").query("predicate == 'holding'")
        assert rows[["start", "end", "subject_id", "object_id"]].values.tolist() == [[0.2, 2.2, 5, 6]]


def test_an_image_id_may_name_a_folders_picture(run):
    Path("frames").mkdir()
    for name in ("000139", "000285"):
        scene().save(f"frames/{name}.png")
    for id in (285, "000285.png", 1):
        assert run(results([id]), "frames").status == 0
        assert [len(one["pairs"]) for one in read(Path("out/frames.jsonl"))] == [0, 1]


@pytest.mark.parametrize(
    ("detections", "message"),
    [
        (results([0, 40]), "has boxes for frame 40, but the input has 40 frames"),
        (results(["other.jpg"]), "neither a frame's number nor a picture"),
        (results([0], person=0), "category_id 0 is not one of COCO's 91 ids"),
        (results([0], person=47), "has no person, only cup"),
        ([result(0, 1, [900, 500, 1200, 900])], "frame 0: the person at [900.0, 500.0, 1200.0, 900.0] lies outside"),
        ([result(0, 1, [0.1, 0.1, 0.5, 0.9])], "in shares of the picture"),
        ([result(n, 1, [n, 10, 60, 90]) for n in range(20)], "in percent of the picture"),
        ([result(0, 1, [100, 100, 50, 50])], "needs corners"),
        ([{"image_id": 0}], "category_id is missing"),
        (json.dumps(line(true_pair(), video="other")), "has boxes for other, and none for clip"),
        (json.dumps(line(true_pair(), video="clip")), "size is [480, 270], but the picture is [320, 240]"),
        ("[{", "not valid JSON"),
    ],
)
def test_bad_detections_get_one_message_and_no_result(run, detections, message):
    outcome = run(detections)
    assert (
        (outcome.status, outcome.err.count("\n")) == (1, 1) and message in outcome.err and "boxes.json" in outcome.err
    )
    assert not list(Path().glob("out/*.*l"))


def test_other_models_say_that_they_take_neither_boxes_nor_names(run, cli, tiny_model):
    assert "cannot take yours" in run(results([0]), model=tiny_model).err
    assert (
        "starter takes any name"
        in cli("predict", "clip.mp4", "--out", "o", "--model", tiny_model, "--objects", "a").err
    )


def test_detections_without_names_are_refused(predictor):
    with pytest.raises(InputError, match="class_name"):
        said(predictor, scene(), supervision.Detections(np.array([PERSON], float), class_id=np.array([0])))


def test_a_stream_trails_by_its_delay_and_equals_a_file(predictor):
    Path("frames").mkdir()
    stream, graphs, pictures = predictor.stream(threshold=0), [], [scene(n != 3) for n in range(8)]
    for n, picture in enumerate(pictures):
        picture.save(f"frames/{n}.png")
        graphs += stream.push(picture)
        assert len(graphs) == max(0, n + 1 - stream.delay)
    for live, whole in zip(graphs + stream.close(), predictor.predict("frames", threshold=0), strict=True):
        assert_same(live, whole, 1e-5)
    assert "cup/glass/bottle" in graphs[3].select(graphs[3].scores > 0.5).object_names  # though that frame hides it


def test_only_rare_names_are_handicapped_and_only_in_training(model):
    lines = [graph(true_pair())] * 9 + [graph(true_pair("bed", contacting=["lying_on"]))]
    objects, predicates = handicaps(lines, LossConfig(object_balance=1, predicate_balance=1))
    names = CONFIG.vocabulary
    assert objects[[names.objects.index(name) for name in ("cup/glass/bottle", "bed", "towel")]].exp() == pytest.approx(
        [9.03, 1.03, 0.03]
    )
    said = dict(zip(names.predicates, predicates.exp().tolist(), strict=True))
    assert (said["holding"], said["lying_on"], said["above"]) == pytest.approx((1, 0.103 / 0.903, 1), rel=0.11)
    engine = TorchEngine(load_model(model))
    inputs = crop_people(scene(), SIZE, detect(scene(), SIZE, engine.config, sees_colours), engine.config)[0]
    before, engine.network.pairs.handicaps = engine.parse(inputs), (objects, predicates)
    np.testing.assert_array_equal(engine.parse(inputs), before)


def test_the_benchmark_times_the_detector_too(cli, model, monkeypatch):
    monkeypatch.setattr("rtaformer.experiments.benchmark.RESNET_INPUT", (1, 3, 32, 32))
    monkeypatch.setattr(TorchEngine, "detect", lambda _, inputs: sees_colours(inputs))
    with video_writer(Path("clip.mp4")) as write_frame:
        for n in range(8):
            write_frame(n / 2, scene())
    assert cli("benchmark", "--model", model, "--video", "clip.mp4", "--json", "speed.json").status == 0
    results = json.loads(Path("speed.json").read_text())
    assert all(one["detect"] > 0 and one["backbone"] > 0 for one in results["stages_ms"].values())


def test_only_a_view_with_given_boxes_teaches_idle_pairs():
    label = graph(true_pair(), true_pair("bed", attention=None, contacting=["not_contacting"]))
    unknown = graph(true_pair(attention=None, contacting=None))
    views = [View.numbered("v", number, AugmentConfig(given=True)) for number in range(3)]
    assert [(view.given, len(view.label(label)), len(view.label(unknown))) for view in views] == [
        (False, 1, 1),
        (False, 1, 1),
        (True, 2, 1),
    ]
    assert Targets.of([label]).in_use.tolist() == [[True, False]]


@pytest.fixture
def tune(cli, model, monkeypatch):
    """On a picture in which the bed is touched, and the red thing is a kettle that is `using`. No cup is spoken of."""
    monkeypatch.setattr(TorchEngine, "detect", lambda _, inputs: sees_colours(inputs))
    scene().save("room.png")
    pairs = [
        {"subject_box": PERSON, "object_box": box, "object": name, "predicates": {"verbs": [verb]}}
        for box, name, verb in ((BED, "bed", "touching"), (CUP, "kettle", "using"))
    ]
    write(
        Path("data/train.jsonl"), [line(*pairs, source="../room.png", size=SIZE, frame=n, time=7 * n) for n in (0, 1)]
    )
    families = [{"name": "verbs", "predicates": ["touching", "using", "leaning_on"]}]
    write(Path("data/vocabulary.json"), [{"objects": ["kettle", "bed", "door"], "families": families}])
    return lambda *more: cli("train", "rtaformer-s", "--from", model, "--data", "data", "--out", "run", *more)


def test_fine_tuning_learns_new_names_keeps_the_rest_and_says_what_changed(cli, tune, model):
    result = tune("--steps", 60, "--set=train.spatial.views=1")
    assert re.search(r"\nkettle +\d → 2 .* → 0 +better", result.out) and "flatter" in result.out
    old, new = (load_model(folder) for folder in (model, "run"))
    assert new.config.vocabulary.objects == (*old.config.vocabulary.objects, "kettle")
    assert (new.config.vocabulary.predicates[-1], new.config.interval) == ("using", old.config.interval)
    for name, value in old.own_parameters().items():
        assert torch.allclose(new.get_parameter(name)[: len(value)], value, atol=2e-3, rtol=1e-3), name
    adapter, known = new.pairs.adapter, old.config.vocabulary
    assert adapter.objects.weight[:-1].any(1).nonzero().tolist() == [[known.objects.index("bed")]]
    assert adapter.predicates.weight[:-1].any(1).nonzero().tolist() == [[known.predicates.index("touching")]]
    for eager in (True, False):
        tuned = Predictor.load("run", eager=eager)
        tuned.engine.detect = sees_colours
        triplets = {triplet[1:3] for triplet in said(tuned, scene()).triplets(active=True)}
        assert {("using", "kettle"), ("touching", "bed")} <= triplets and ("using", "bed") not in triplets
    assert cli("evaluate", "data/train.jsonl", "--model", "run", "--eager").status == 0


def test_a_known_name_is_corrected_only_in_scenes_like_the_labels():
    vocabulary = CONFIG.with_objects(["kettle"]).vocabulary
    adapter, (here, elsewhere) = Adapter(vocabulary, 4, 8), torch.eye(8)[:2, None, None]
    with torch.no_grad():
        adapter.open(torch.arange(36) == 1, here[0].repeat(500, 1))
    assert [adapter.reach(crop)[0, 0].nonzero()[:, 0].tolist() for crop in (here, elsewhere)] == [[1, 35], [35]]
