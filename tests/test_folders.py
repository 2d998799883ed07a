"""Nothing in a folder is skipped without a word, and no one input stops a batch."""

import os
from pathlib import Path

import pytest
from helpers import read
from test_outputs import film, names
from test_pictures import PLAIN, cut, heic, saved

from rtaformer import PartlyRead, Predictor
from rtaformer.runtime.stream import Stream


@pytest.fixture
def predict(cli, tiny_model):
    Path("in").mkdir()
    return lambda *more: cli("predict", "in", "--out", "out", "--model", tiny_model, *more)


def results():
    return {path.stem: [one["frame"] for one in read(path)] for path in Path("out").glob("*.jsonl")}


def test_each_video_is_an_input_and_a_thumbnail_is_named(predict, cli, tiny_model):
    for name in ("a.mp4", "a.MOV", "b.mp4"):
        film(Path("in", name))
    PLAIN.save("in/folder.jpg")
    result = predict()
    assert (result.status, result.err) == (0, "in: skipped folder.jpg\n")
    assert results() == {"a": [0, 2], "a-2": [0, 2], "b": [0, 2]}
    assert [graph.video for graph in Predictor.load(tiny_model).predict("in")] == ["a", "a", "a-2", "a-2", "b", "b"]
    assert cli("data", "draft", "in", "--out", "draft", "--model", tiny_model).status == 0
    assert read(Path("draft/test.jsonl"))[0]["source"] == "../in/b.mp4"


def test_frames_beside_their_video_are_read_too(predict):
    film(Path("in/a.mp4"))
    for number in range(2):
        PLAIN.save(f"in/{number}.png")
    assert predict().status == 0 and results() == {"in": [0, 1], "a": [0, 2]}


def test_pictures_of_mixed_types_are_all_read_and_the_rest_is_named(predict):
    PLAIN.save("in/1.jpg")
    PLAIN.save("in/2.jfif")
    heic()(Path("in/3.HEIC"))
    for name in ("1.jpg.bak", ".hidden.png"):
        PLAIN.save(f"in/{name}", "PNG")
    for name in ("notes.txt", "README", ".DS_Store", "._1.jpg"):
        Path("in", name).write_text("words")
    Path("in/more").mkdir()
    os.mkfifo("in/pipe")
    result = predict()
    assert (result.status, result.err) == (0, "in: skipped 1.jpg.bak, .hidden.png, more, notes.txt, pipe, README\n")
    assert results() == {"in": [0, 1, 2]}


@pytest.mark.parametrize("spoil", [Path.touch, cut(saved(), 1200), lambda path: path.symlink_to("gone")])
@pytest.mark.parametrize(
    ("bad", "options", "frames"),
    [(3, [], [0, 1, 2, 4]), (0, [], [1, 2, 3, 4]), (2, ["--folder-fps", 2], [0, 3, 4])],
)
def test_a_bad_frame_is_named_and_the_others_keep_their_numbers(predict, spoil, bad, options, frames):
    for number in range(5):
        (spoil if number == bad else PLAIN.save)(Path(f"in/{number}.jpg"))
    result = predict("--render", *options)
    assert result.status == 1 and f"in/{bad}.jpg: not a readable picture" in result.err
    assert results() == {"in": frames} and "in.render.mp4" in names("out")


def test_a_folder_with_no_good_picture_gives_nothing(predict):
    Path("in/1.jpg").touch()
    assert "no picture could be read: in/1.jpg" in predict().err and not Path("out").exists()


def test_the_library_reads_a_folders_other_videos_before_it_raises(tiny_model):
    film(Path("in/b.mp4"))
    Path("in/a.mp4").write_text("an expired link")
    graphs = []
    with pytest.raises(PartlyRead, match=r"a\.mp4: not a readable video"):
        graphs += Predictor.load(tiny_model).predict("in")
    assert [graph.video for graph in graphs] == ["b", "b"]


@pytest.mark.parametrize("error", [KeyError(1), MemoryError(), PermissionError(13, "Permission denied", "x")])
def test_no_input_stops_a_batch_whatever_it_raises(predict, cli, tiny_model, monkeypatch, error):
    for name in "abc":
        film(Path(f"in/{name}.mp4"))
    take = Stream.take

    def failing(stream, *arguments):
        if stream._video == "b":
            raise error
        return take(stream, *arguments)

    monkeypatch.setattr(Stream, "take", failing)
    for result in (predict(), cli("data", "draft", "in", "--out", "draft", "--model", tiny_model)):
        assert result.status == 1 and result.err.startswith("Error: in/b.mp4: ") and result.err.count("\n") == 1
    assert set(results()) == {one["video"] for one in read(Path("draft/train.jsonl"))} == {"a", "c"}


def test_a_pipe_or_a_missing_file_is_named_wherever_it_comes_in_a_batch(predict):
    film(Path("in/a.mp4"))
    for name in ("in/b.mp4", "c.mp4", "d.jpg"):
        os.mkfifo(name)
    Path("frames").mkdir()
    PLAIN.save("frames/1.jpg")
    os.mkfifo("frames/2.jpg")
    result = predict("c.mp4", "d.jpg", "gone.mp4", "frames")
    assert result.status == 1 and results() == {"a": [0, 2], "frames": [0]}
    for name in ("in/b.mp4", "c.mp4", "d.jpg", "frames/2.jpg"):
        assert f"{name}: not a regular file" in result.err
    assert "gone.mp4: no such file" in result.err
