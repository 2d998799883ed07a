"""VidOR and VidVRD. Their videos are not at hand, so these are drawn, and labelled in the official layout."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import SHARED, needs_real_data, read, write
from PIL import Image, ImageDraw

from rtaformer import Predictor
from rtaformer.core.relations import Relation
from rtaformer.datasets.vidvrd import LAYOUTS, import_relations
from rtaformer.evaluation.relations import overlap, score_video
from rtaformer.io.video_writer import video_writer

COLOURS = {"adult": "red", "dog": "yellow", "ball": "blue"}
SPANS = [(0, "watch", 1, 0, 120), (1, "chase", 2, 0, 45), (1, "chase", 2, 90, 120), (2, "next_to", 1, 30, 90)]


def box(tid, frame):
    left = 4 + 50 * tid + frame // 10
    return [left, 10 + 20 * tid, left + 39, 69 + 20 * tid]


def annotation(name="7", frames=120, spans=SPANS):
    keys = "subject_tid", "predicate", "object_tid", "begin_fid", "end_fid"
    return {
        "video_id": name,
        "frame_count": frames,
        "fps": 30,
        "width": 160,
        "height": 120,
        "subject/objects": [{"tid": tid, "category": name} for tid, name in enumerate(COLOURS)],
        "trajectories": [
            [
                {
                    "tid": tid,
                    "bbox": dict(zip(("xmin", "ymin", "xmax", "ymax"), box(tid, n), strict=True)),
                    "generated": 0,
                }
                for tid in range(3)
            ]
            for n in range(frames)
        ],
        "relation_instances": [dict(zip(keys, span, strict=True)) for span in spans],
    }


def entry(subject, predicate, thing, begin, end, score=1.0):
    names = list(COLOURS)
    ends = {key: [box(tid, n) for n in range(begin, end)] for key, tid in (("sub_traj", subject), ("obj_traj", thing))}
    return {"triplet": [names[subject], predicate, names[thing]], "score": score, "duration": [begin, end], **ends}


def save(path, data):
    return write(Path(path), [data])


def film(path):
    with video_writer(path) as add:
        for frame in range(120):
            pen = ImageDraw.Draw(picture := Image.new("RGB", (160, 120), "grey"))
            for tid, colour in enumerate(COLOURS.values()):
                pen.rectangle(box(tid, frame), colour)
            add(frame / 30, picture)


@pytest.fixture
def data(cli):
    for split, name in (("training", "7"), ("validation", "8")):
        more = {"version": "VERSION 1.0", "video_path": f"0001/{name}.mp4"}
        save(f"vidor/annotation/{split}/0001/{name}.json", annotation(name) | more)
        film(Path(f"vidor/video/0001/{name}.mp4"))
    assert cli("data", "import", "vidor", "vidor", "--out", "data").status == 0
    return Path("data")


def scores(cli, *source, labels="data/test.jsonl"):
    Path("scores.json").unlink(missing_ok=True)
    result = cli("evaluate", labels, "--protocol", "vidvrd", *source, "--json", "scores.json")
    assert result.status == 0, result.err
    return json.loads(Path("scores.json").read_text())["relations"]


@needs_real_data
def test_the_official_figures_and_what_key_frames_cost(cli):
    folder = SHARED / "vidor"
    assert "3 videos were not found" in cli("data", "import", "vidor", folder, "--out", "data").out
    expected = json.loads((folder / "expected.json").read_text())
    assert scores(cli, "--predictions", folder / "submission.json") == pytest.approx(expected, abs=1e-4)
    assert scores(cli, "--predictions", "data/test.jsonl")["mAP"] > 90


def test_an_import_has_key_frames_with_any_subject_and_passes_the_check(cli, data):
    lines = read(data / "test.jsonl")
    assert [(one["frame"], one["time"]) for one in lines] == [(15 * n, n / 2) for n in range(8)]
    said = [(pair["subject"], *pair["predicates"]["relation"], pair["object"]) for pair in lines[3]["pairs"]]
    assert said == [("adult", "watch", "dog"), ("ball", "next_to", "dog")]  # The chase ends before its `end_fid`.
    assert lines[0]["pairs"][0]["subject_box"] == [4, 10, 44, 70]
    assert "0 errors, 0 warnings" in cli("data", "check", data).out


def test_vidvrd_trains_only_on_the_stretches_that_are_labelled(cli):
    for split, name in (("train", "7"), ("test", "8")):
        save(f"vidvrd/{split}/{name}.json", annotation(name, spans=SPANS[3:]))
    film(Path("vidvrd/videos/7.mp4"))
    assert "1 videos were not found: 8." in cli("data", "import", "vidvrd", "vidvrd", "--out", "data").out
    train, test = read(Path("data/train.jsonl")), read(Path("data/test.jsonl"))
    assert ([one["frame"] for one in train], len(test)) == ([30, 45, 60, 75], 8)
    assert train[0]["source"] == "../vidvrd/videos/7.mp4"


def test_a_submission_is_scored_as_worked_by_hand(cli, data):
    found = [
        entry(*SPANS[0], 0.9),
        entry(*SPANS[0], 0.8),
        entry(1, "bite", 2, 0, 45, 0.7),
        entry(1, "chase", 2, 0, 23, 0.6),
    ]
    found += [entry(2, "next_to", 1, 30, 59, 0.5)]  # A repeat, an unknown name, just over half, and just under.
    save("found.json", {"version": "VERSION 1.0", "results": {"8": found[::-1], "other": []}, "external_data": {}})
    assert scores(cli, "--predictions", "found.json") == pytest.approx(
        {"mAP": 100 * (1 + 2 / 4) / 4, "R@50": 50, "R@100": 50, "P@1": 100, "P@5": 75, "P@10": 75}
    )


def test_overlap_counts_an_extra_pixel_and_a_prediction_takes_the_closest_truth():
    def still(begin, end, right=9):
        return Relation(("a", "b", "c"), begin, *np.tile([0.0, 0, right, 9], (2, end - begin, 1)))

    assert overlap(still(0, 10), still(5, 10, right=4)) == 0.25
    assert overlap(still(0, 5), still(5, 10)) == 0
    assert score_video([still(0, 10), still(3, 13)], [still(3, 12), still(0, 6)])[0, :2].tolist() == [1, 2]
    assert not score_video([still(0, 10)], [])[0].any()


@pytest.mark.parametrize("kept", [("subject_id", "object_id"), ()])
def test_predictions_and_their_submission_score_alike_by_way_of_their_timeline(cli, data, kept):
    lines = read(data / "test.jsonl")
    for pair in (pair for one in lines for pair in one["pairs"]):
        for key in {"subject_id", "object_id"} - set(kept):
            del pair[key]
    write(Path("lines.jsonl"), lines[::-1])
    assert cli("submit", "lines.jsonl", "--data", data, "--out", "mine.json").status == 0
    assert set(scores(cli, "--predictions", "lines.jsonl").values()) == {100}
    assert set(scores(cli, "--predictions", "mine.json").values()) == {100}
    mine = json.loads(Path("mine.json").read_text())
    chases = [one for one in mine["results"]["8"] if one["triplet"] == ["dog", "chase", "ball"]]
    assert sorted(one["duration"] for one in chases) == [[0, 38], [83, 113]] and mine["version"] == "VERSION 1.0"
    assert min(chases, key=lambda one: one["duration"])["sub_traj"][30] == box(1, 30)
    save("none.json", {"results": {"8": []}})
    assert "+100.0" in cli("compare", data / "test.jsonl", "none.json", "mine.json", "--protocol", "vidvrd").out


@pytest.mark.parametrize("task", ["sgdet", "sgcls"])
def test_a_preset_learns_any_subject(cli, data, tiny_recipe, task):
    quick = "{steps: 250, batch: 2, learning_rate: 1.0e-2, views: 1}"
    settings = f"--set=train={{spatial: {quick}, temporal: {{steps: 2}}, validations: 0, clip_norm: 1}}"
    layout = "--set=model.spatial={dropout: 0, pre_norm: true, learned_queries: true, add_positions: true}"
    assert cli("train", tiny_recipe, "--data", data, "--out", "run", "--task", task, settings, layout).status == 0
    options = "--model", "run", "--task", task
    assert scores(cli, *options)["P@1"] == 100
    assert cli("predict", "--frames", data / "test.jsonl", *options, "--threshold", 0, "--out", "out").status == 0
    assert scores(cli, "--predictions", "out/predictions.jsonl") == scores(cli, *options)
    if task == "sgdet":
        assert cli("export", "run", "--out", "export").status == 0
        for model in ("run", "export"):
            intervals = Predictor.load(model).timeline("vidor/video/0001/8.mp4").intervals
            assert {("adult", "watch", "dog"), ("dog", "chase", "ball")} <= {
                (i.subject, i.predicate, i.object) for i in intervals
            }


def test_a_model_that_finds_only_people_says_so(cli, data):
    assert (
        "as a subject, and this model calls every subject"
        in cli("train", "starter", "--data", data, "--out", "run").err
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda a: a["relation_instances"][1].update(object_tid=9), "relation_instances.1: unknown tid 9"),
        (lambda a: a["relation_instances"][0].update(end_fid=121), "disagrees with the trajectory of tid 0"),
        (lambda a: a["relation_instances"][0].update(end_fid=0), "relation_instances.0: its duration"),
        (lambda a: a["trajectories"][40].pop(), "tid 2, which has a box in 44 of those frames"),
        (lambda a: a["trajectories"][3][0].update(tid=5), "trajectories.3: tid 5 is not in subject/objects"),
        (lambda a: a["trajectories"][3][0].update(tid=1), "trajectories.3: tid 1 has two boxes"),
        (lambda a: a["trajectories"][3][0]["bbox"].pop("xmax"), "trajectories.3.0.bbox.xmax is missing"),
    ],
)
def test_a_bad_annotation_is_named_and_nothing_is_written(cli, spoil, cause):
    spoil(bad := annotation())
    save("vidvrd/test/7.json", bad)
    result = cli("data", "import", "vidvrd", "vidvrd", "--out", "data")
    assert result.status == 1 and "7.json: " in result.err and cause in result.err and not Path("data").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"results": {"8": [entry(*SPANS[1]) | {"duration": [0, 44]}]}}, "results.8.0: its duration, [0, 44], is 44"),
        ({"results": {"8": [entry(*SPANS[1]) | {"obj_traj": [[1, 2, 3]]}]}}, "obj_traj must be a list of boxes"),
        ({"results": {"8": [entry(*SPANS[1]) | {"score": None}]}}, "results.8.0: score"),
        ({"results": {"8.mp4": []}}, "they are for 8.mp4, and the labels for 8"),
        ({"8": []}, "not a submission"),
    ],
)
def test_a_bad_submission_is_named(cli, data, content, cause):
    result = cli("evaluate", data / "test.jsonl", "--protocol", "vidvrd", "--predictions", save("bad.json", content))
    assert result.status == 1 and "bad.json" in result.err and cause in result.err


def test_an_imports_memory_does_not_grow_with_its_videos():
    peaks = []
    for count in (2, 20):
        for number in range(count):
            save(f"{count}/test/{number}.json", annotation(str(number), 300))
        tracemalloc.start()
        import_relations(LAYOUTS["vidvrd"], Path(str(count)), Path(f"out-{count}"), None, 2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
