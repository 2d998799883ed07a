"""Storing a timeline, and asking it questions."""

import csv
import io
import json
from pathlib import Path

import pytest
from helpers import guessed_pair, tracked
from hypothesis import given
from hypothesis import strategies as st

from rtaformer import Event, InputError, Predictor, Timeline
from rtaformer.io.csv_files import read_events, write_events, write_intervals
from rtaformer.io.inputs import read_frames

IDLE = {"attention": {"not_looking_at": 0.9}}


@pytest.fixture(scope="module")
def timeline():
    """Person 0 holds a cup from 2 to 5 s, and a book from 8 to 11. Person 1 holds a cup throughout."""

    def pair(name, x, held, person=(100, 20, 200, 260)):
        contact = {"holding" if held else "not_contacting": 0.9}
        return guessed_pair(name, [x, 100, x + 20, 120], list(person), contacting=contact, **IDLE)

    other = pair("cup/glass/bottle", 400, True, (380, 20, 470, 260))
    frames = [[pair("cup/glass/bottle", 150, 4 <= n < 10), pair("book", 60, 16 <= n < 22), other] for n in range(28)]
    return Timeline.of(tracked(frames))


def store(timeline, stem):
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    write_intervals(Path(f"{stem}.timeline.csv"), timeline.intervals)
    write_events(Path(f"{stem}.events.csv"), timeline.events)


@pytest.mark.parametrize(
    ("question", "starts", "actions"),
    [
        ({}, [0, 2, 8], [2, 5, 8, 11]),
        ({"person": 1}, [0], []),
        ({"object": "Cup"}, [0, 2], [2, 5]),
        ({"object": 3}, [8], [8, 11]),
        ({"action": "picks up"}, [2, 8], [2, 8]),
        ({"action": "sits_down"}, [], []),
        ({"predicate": "holding", "after": 5, "before": "0:09"}, [0, 8], [8]),
        ({"person": 0, "after": "puts_down cup"}, [8], [8, 11]),
        ({"person": 0, "after": "holding cup"}, [8], [8, 11]),
        ({"person": 0, "before": "picks up book"}, [2], [2, 5]),
        ({"after": "sits_down"}, [], []),
    ],
)
def test_questions(timeline, question, starts, actions):
    answer = timeline.filter(**question)
    assert ([one.start for one in answer.intervals], [one.time for one in answer.actions]) == (starts, actions)


def test_a_row_is_a_moment(timeline):
    cup = timeline.filter(person=0, object="cup").intervals[0]
    assert timeline.filter(action="picks_up", after=cup).actions[0].object == "book"
    assert timeline.filter(person=0, before=timeline.actions[0]).intervals == []


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"object": "cupp"}, "unknown object 'cupp'; did you mean 'cup/glass/bottle'"),
        ({"predicate": "holds"}, "unknown predicate 'holds'; did you mean 'holding'"),
        ({"action": "pick"}, "unknown action 'pick'; did you mean 'picks_up'"),
        ({"after": "pick up"}, "is no time, and starts with no action or predicate; did you mean 'picks_up'"),
        ({"before": "picks_up bok"}, "unknown object 'bok'; did you mean 'book' or 'box'"),
    ],
)
def test_an_unknown_name_lists_the_nearest(timeline, question, message):
    with pytest.raises(InputError, match=message):
        timeline.filter(**question)


def test_as_text_and_as_a_table(timeline):
    assert timeline.filter(after=6).to_text().splitlines() == [
        "v: times in seconds, confidence in brackets.",
        "person #0:",
        "8 picks up book #3 (0.8)",
        "8-11 holding book #3 (0.8)",
        "11 puts down book #3 (0.8)",
        "person #1:",
        "0-14 holding cup/glass/bottle #4 (0.8)",
    ]
    assert timeline.lines(5)[0] == "   0.0 to  14.0 s  person #1 holding cup/glass/bottle #4"
    assert sum("_up" in line or "_down" in line for line in timeline.lines(4)) == 4
    assert timeline.to_pandas()["end"].tolist() == [14, 5, 11]
    assert timeline.to_pandas("actions")["to"].tolist() == ["holding", "not_contacting"] * 2


def test_query_reads_one_result_or_a_folder(cli, timeline):
    store(timeline, "out/a.b")
    store(timeline.filter(person=1), "out/day 2/c")
    for path in ("out/a.b", "out/a.b.timeline.csv", "out"):
        assert cli("query", path, "--action", "picks_up", "--after", "3").out.split() == (
            ["a.b", "8.0", "s", "person", "#0", "picks_up", "book", "#3"]
        )
    rows = list(csv.DictReader(io.StringIO(cli("query", "out", "--person", 1, "--format", "csv").out)))
    assert [(row["result"], row["end"]) for row in rows] == [("a.b", "14.0"), ("day 2/c", "14.0")]
    assert json.loads(cli("query", "out/day 2", "--format", "json").out)["object_id"] == 4
    assert cli("query", "out", "--object", "broom") == (0, "", "Nothing matches.\n")
    assert cli("query", "out", "--object", "brom").status == cli("query", "elsewhere").status == 1
    with pytest.raises(InputError, match="holds 2 results"):
        Timeline.load("out")


def test_files_as_a_spreadsheet_saves_them_and_broken_ones(timeline):
    store(timeline, "v")
    path = Path("v.timeline.csv")
    rows = [[*row[::-1], "note"] for row in csv.reader(path.read_text().splitlines())]
    path.write_text("".join(", ".join(row) + "\r\n" for row in [*rows, [""] * 10]), encoding="utf-8-sig", newline="")
    assert Timeline.load("v") == timeline
    for old, new, message in (
        ("14.0", "soon", "line 2: end cannot be 'soon'"),
        ("14.0", "14,0", "line 2: has 11 cells, and the first line 10"),
        (",", ";", "line 1: has no column 'start'"),
    ):
        path.write_text("".join(",".join(row) + "\n" for row in rows).replace(old, new))
        with pytest.raises(InputError, match=f"v.timeline.csv, {message}"):
            Timeline.load("v")


@given(st.text("'=+-@ \t\r\n,\"aé", min_size=1, max_size=6).filter(lambda name: name[0] != " "))
def test_any_name_comes_back_and_none_is_a_formula(tmp_path_factory, name):
    path, event = tmp_path_factory.mktemp("csv") / "e.csv", Event(0, 1, name, name, name, name, 0.5, -2, 3, name)
    write_events(path, [event])
    with path.open(newline="", encoding="utf-8") as file:
        assert not list(csv.reader(file))[1][2].lstrip().startswith(("=", "+", "-", "@"))
    assert read_events(path) == [event]


def test_the_files_the_library_and_a_live_stream_agree(cli, clip):
    assert cli("predict", clip, "--out", "out", "--model", "sim").status == 0
    predictor = Predictor.load("sim")
    stream = predictor.stream(clip.stem)
    live = [graph for frame in read_frames(clip) for graph in stream.push(frame.picture(), frame.time)]
    stored = Timeline.load(f"out/{clip.stem}")
    assert stored.intervals and stored == predictor.timeline(clip) == Timeline.of(live + stream.close())


def test_no_viewer_leaves_no_copy_of_the_video(cli, clip, tiny_model):
    assert "Open" in cli("predict", clip, "--out", "out", "--model", tiny_model).out
    assert "Open" not in cli("predict", clip, "--out", "out", "--model", tiny_model, "--no-viewer").out
    assert sorted(path.suffix for path in Path("out").glob(f"{clip.stem}*")) == [".csv", ".csv", ".jsonl"]
