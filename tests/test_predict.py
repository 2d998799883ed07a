import json
import shutil

import av
import numpy as np
import pandas
import pytest
from helpers import line, read, true_pair, write

from rtaformer.io.inputs import read_frames
from rtaformer.io.outputs.ledger import LEDGER


def test_what_predict_writes(cli, clip, tmp_path):
    result = cli("predict", clip, "--out", "out", "--model", "sim", "--render")
    assert (result.status, result.err) == (0, "")
    suffixes = sorted(path.name.removeprefix(clip.stem) for path in (tmp_path / "out").iterdir())
    assert suffixes == [".events.csv", ".html", ".jsonl", ".render.mp4", LEDGER, ".timeline.csv"]
    assert " s  person " in result.out

    frames = pandas.read_json(tmp_path / f"out/{clip.stem}.jsonl", lines=True)
    assert frames["time"].tolist() == list(range(12)) and frames["frame"].tolist() == list(range(0, 111, 10))
    assert all(pair["score"] >= 0.5 and "id" in pair for pairs in frames["pairs"] for pair in pairs)

    events = pandas.read_csv(tmp_path / f"out/{clip.stem}.events.csv")
    assert " ".join(events) == "time id object family from to confidence subject_id object_id action"

    timeline = pandas.read_csv(tmp_path / f"out/{clip.stem}.timeline.csv")
    assert " ".join(timeline) == "start end subject subject_id predicate object object_id family confidence"
    assert len(timeline) > 1 and all(
        f"{row.start:6.1f} to {row.end:5.1f} s  person #0 {row.predicate} {row.object} #{row.object_id}" in result.out
        for row in timeline.itertuples()
    )

    rendered = tmp_path / f"out/{clip.stem}.render.mp4"
    with av.open(rendered) as file:
        assert (file.streams.video[0].codec.name, file.streams.video[0].pix_fmt) == ("h264", "yuv420p")
    for drawn, source in zip(read_frames(rendered), read_frames(clip), strict=True):
        assert drawn.time == source.time
        changed = np.abs(np.asarray(drawn.picture(), float) - source.picture()).max(-1) > 40
        assert 0.005 < changed.mean() < 0.3


def test_inputs_with_one_stem_never_overwrite_each_other_or_a_file_of_the_users(cli, tiny_model, clip, tmp_path):
    for folder in "abc":
        (tmp_path / folder).mkdir()
        shutil.copy(clip, tmp_path / folder / "train.mp4")
    labels = write(tmp_path / "out/train.jsonl", [line(true_pair(), source="../a/train.mp4")]).read_text()
    for inputs in (["a/train.mp4", "b/train.mp4"], ["c/train.mp4"], ["b/train.mp4"]):
        assert cli("predict", *inputs, "--out", "out", "--model", tiny_model).status == 0
    sources = {path.stem: read(path)[0]["source"] for path in (tmp_path / "out").glob("train-*.jsonl")}
    assert sources == {"train-2": "../a/train.mp4", "train-3": "../b/train.mp4", "train-4": "../c/train.mp4"}
    assert (tmp_path / "out/train.jsonl").read_text() == labels


def test_a_failure_midway_leaves_the_earlier_result_as_it_was(cli, tiny_model, clip, tmp_path, monkeypatch):
    command = "predict", clip, "--out", "out", "--model", tiny_model
    assert cli(*command).status == 0
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    monkeypatch.setattr("rtaformer.runtime.results.render", lambda *_: 1 / 0)
    assert cli(*command, "--threshold", 0, "--render").status == 1
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_scoring_a_model_equals_scoring_its_file(cli, clips, tmp_path):
    labels = clips / "test.jsonl"
    assert cli("predict", "--frames", labels, "--out", "out", "--model", "sim", "--threshold", 0).status == 0
    predictions = read(tmp_path / "out/predictions.jsonl")
    assert [(one["video"], one["frame"], len(one["pairs"])) for one in predictions] == [
        (one["video"], one["frame"], 16) for one in read(labels)
    ]
    assert cli("evaluate", labels, "--predictions", "out/predictions.jsonl", "--json", "file.json").status == 0
    assert cli("evaluate", labels, "--model", "sim", "--json", "model.json", "--report", "report.html").status == 0
    of_file, of_model = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("file", "model"))
    assert of_file.items() < of_model.items() and set(of_model) - set(of_file) == {"signals", "events"}
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == 8 and "by decile of rho" in page and 'src="http' not in page


@pytest.mark.parametrize(
    "arguments",
    [
        ["predict", "--out", "o"],
        ["predict", "a", "--frames", "b", "--out", "o"],
        ["predict", "a", "--out", "o", "--fps", "0"],
        ["evaluate", "a"],
    ],
)
def test_bad_usage_exits_with_2(cli, arguments):
    assert cli(*arguments).status == 2


def test_boxes_only_lines_get_no_prediction_and_are_counted(cli, tiny_model, clip, tmp_path):
    boxes_only, pictured = line(true_pair(), frame=1), line(true_pair(), source=str(clip), size=[448, 336])
    result = cli("evaluate", write(tmp_path / "some.jsonl", [boxes_only, pictured]), "--model", tiny_model)
    assert result.status == 0 and "1 labelled frames have no prediction" in result.out
    result = cli("evaluate", write(tmp_path / "none.jsonl", [boxes_only]), "--model", tiny_model)
    assert result.status == 1 and "line 1: has no source" in result.err
