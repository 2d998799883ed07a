"""Many inputs at once, and large files on several cores."""

import json
import threading
from pathlib import Path

import pytest
from helpers import guessed_pair, line, write
from test_outputs import film, snapshot

from rtaformer import InputError
from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.io import jsonl
from rtaformer.io.lines import format_line
from rtaformer.runtime import batch


@pytest.fixture
def predict(cli, monkeypatch):
    """Predicts a folder of four videos, and gives the names of those that were worked on."""
    for shade, name in enumerate("abcd"):
        film(Path(f"videos/{name}.mp4"), 60 * shade)
    work = batch.predict_to_files

    def run(*options, out="out", dies_at=None, status=0):
        begun = []

        def counted(predictor, job, *more):
            if dies_at and job.name >= dies_at:
                raise KeyboardInterrupt
            begun.append(job.name)
            return work(predictor, job, *more)

        monkeypatch.setattr(batch, "predict_to_files", counted)
        assert cli("predict", "videos", "--model", "sim", "--out", out, *options).status == status
        return "".join(sorted(begun))

    return run


def contents(folder):
    return {path.name: data for path, data in snapshot(Path(folder)).items()}


def test_a_stopped_batch_goes_on_where_it_stopped_and_ends_as_an_uninterrupted_one(predict):
    assert [predict(dies_at="c", status=130), predict(), predict(), predict(out="whole")] == ["ab", "cd", "", "abcd"]
    assert contents("out") == contents("whole")


def test_whatever_may_no_longer_be_the_result_is_made_again(predict):
    predict()
    Path("out/a.html").unlink()
    film(Path("videos/c.mp4"), 7)
    assert [predict(), predict("--threshold", 0.4), predict("--threshold", 0.4, "--render")] == [
        "ac-2",
        *["abc-2d"] * 2,
    ]


def test_a_damaged_video_is_reported_again(predict, clip):
    Path("videos/e.mp4").write_bytes(clip.read_bytes()[: clip.stat().st_size * 3 // 4])
    assert [predict(status=1), predict(status=1)] == ["abcde", "e"]


def test_videos_run_side_by_side_and_give_what_they_give_in_turn(predict, monkeypatch):
    predict(out="in-turn")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    meeting, stream = threading.Barrier(2, timeout=60), batch.Predictor.stream

    def meet(*arguments, **options):
        meeting.wait()
        return stream(*arguments, **options)

    monkeypatch.setattr(batch.Predictor, "stream", meet)
    assert predict() == "abcd" and contents("out") == contents("in-turn")


def test_a_file_read_by_several_processes_gives_the_same_graphs_and_faults(monkeypatch):
    path = write(Path("guesses.jsonl"), [line(*[guessed_pair()] * (n % 4), frame=n) for n in range(40)])
    path.write_text(path.read_text() + "\r\n\nspoilt\n" + json.dumps(line(frame=3)) + "\n" + json.dumps(line(frame=50)))
    monkeypatch.setattr(jsonl, "LARGE", 0)
    monkeypatch.setattr(jsonl, "PIECE", 700)

    def read(workers):
        faults = []
        graphs = jsonl.read_graphs(path, ACTION_GENOME, labels=False, on_fault=faults.append, workers=workers)
        return [(graph.origin, format_line(graph)) for graph in graphs], list(map(str, faults))

    graphs, faults = read(2)
    assert (graphs, faults) == read(1) and len(graphs) == 41 and "line 44: frame 3" in faults[1]
    with pytest.raises(InputError, match="line 43: not valid JSON Lines"):
        list(jsonl.read_graphs(path, ACTION_GENOME, labels=False, workers=2))
