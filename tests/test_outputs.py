"""A command replaces only what it wrote itself, from the same input, and only if nobody has changed it since."""

import json
import ntpath
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path, PureWindowsPath
from random import Random
from types import SimpleNamespace

import pytest
from helpers import guessed_pair, line, read, true_pair, write
from PIL import Image
from test_action_genome import official

from rtaformer.io import files
from rtaformer.io.outputs.claims import Origin, Taken, claim, new_folder
from rtaformer.io.outputs.ledger import LEDGER
from rtaformer.io.outputs.scratch import atomic, scratch
from rtaformer.io.video_writer import video_writer
from rtaformer.runtime import results


def film(path, shade=90):
    path.unlink(missing_ok=True)
    with video_writer(path) as write_frame:
        for frame in range(3):
            write_frame(frame / 2, Image.new("RGB", (64, 48), (shade, 60 * frame, 0)))
    return path


def snapshot(folder=Path()):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != LEDGER}


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir() if path.name != LEDGER)


@pytest.fixture
def work(tmp_path, tiny_recipe):
    """A clip, a data set of it, two prediction files and a recipe, in the working folder."""
    film(tmp_path / "data/clip.mp4")
    pair = true_pair(person=[2, 2, 30, 40], box=[30, 10, 60, 30])
    for split in ("train", "test"):
        lines = [line(pair, video=split, frame=frame, source="clip.mp4", size=[64, 48]) for frame in range(2)]
        write(tmp_path / f"data/{split}.jsonl", lines)
    for name, score in (("a", 0.9), ("b", 0.8)):
        write(tmp_path / f"{name}.jsonl", [line(guessed_pair(score=score), video="test", size=[64, 48])])
    shutil.copy(tiny_recipe, "x.yaml")


@pytest.fixture
def run(cli, work, tiny_model):
    return lambda command: cli(*command.replace("MODEL", str(tiny_model)).split())


PREDICT = "predict data/clip.mp4 --out out --model MODEL"
FRAMES = "predict --frames data/test.jsonl --out out --model MODEL"
EVALUATE = "evaluate data/test.jsonl --predictions a.jsonl"
TRAIN = "train x.yaml --data data --steps 0 --out"


def test_a_plain_rerun_replaces_its_own_results_and_removes_a_stale_render(run):
    assert run(f"{PREDICT} --render").status == 0
    before = Path("out/clip.jsonl").read_text()
    os.utime("data/clip.mp4", (0, 0))  # as a copy or a restore does
    assert run(f"{PREDICT} --threshold 0").status == 0
    assert names("out") == ["clip.events.csv", "clip.html", "clip.jsonl", "clip.timeline.csv"]
    assert Path("out/clip.jsonl").read_text() != before


@pytest.mark.parametrize(
    "command",
    [
        FRAMES,
        f"{EVALUATE} --json s.json --report r.html",
        "compare data/test.jsonl a.jsonl b.jsonl --json s.json",
        "info x.yaml --json s.json",
        "data check data",
        "data check data --sheet s.png",
        f"{TRAIN} run",
    ],
)
def test_every_command_can_be_given_again_even_after_the_project_has_moved(run, command, tmp_path, monkeypatch):
    assert run(command).status == 0
    before = snapshot()
    monkeypatch.chdir(shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved")))
    assert run(command).status == 0
    assert snapshot().keys() == before.keys()


@pytest.mark.parametrize(
    "change",
    [
        lambda: film(Path("data/clip.mp4"), shade=200),
        lambda: Path("out/clip.events.csv").write_text("my notes"),
        lambda: Path("out/clip.preview.mp4").write_text("mine"),
        lambda: Path("out/clip.render.mp4").symlink_to("../data/clip.mp4"),
        lambda: Path("out", LEDGER).write_bytes(b"\xff\x00 damaged"),
    ],
    ids=["new-footage", "edited", "own-preview", "link", "damaged-ledger"],
)
def test_predict_takes_the_next_name_where_it_may_not_replace(run, change):
    run(PREDICT)
    change()
    before = snapshot()
    for _ in range(2):
        result = run(PREDICT)
        assert result.status == 0 and "out/clip-2.jsonl" in result.out
    assert before.items() <= snapshot().items()
    assert sorted(path.name for path in snapshot().keys() - before) == [
        "clip-2.events.csv",
        "clip-2.html",
        "clip-2.jsonl",
        "clip-2.timeline.csv",
    ]


def test_an_earlier_result_that_is_now_an_input_stays(run):
    run(f"{PREDICT} --render")
    before = snapshot()
    assert run(f"{PREDICT} out/clip.render.mp4").status == 0
    assert before.items() <= snapshot().items()


def test_results_inside_a_folder_of_footage_are_not_taken_for_footage(run):
    for _ in range(2):
        assert run("predict data --out data --model MODEL --render").status == 0
    assert [name for name in names("data") if name.endswith(".html")] == ["clip.html"]


@pytest.mark.parametrize(
    ("mine", "command", "cause"),
    [
        ("out/predictions.jsonl", FRAMES, "is yours"),
        ("run/validation.json", f"{TRAIN} run", "is yours"),
        ("run/checkpoint.safetensors", f"{TRAIN} run", "is yours"),
        ("s.json", "benchmark --model MODEL --json s.json", "is yours"),
        ("r.html", f"{EVALUATE} --json s.json --report r.html", "is yours"),
        ("set/missing-videos.txt", "data import action-genome data --out set", "is yours"),
        (None, "info x.yaml --json x.yaml", "input"),
        (None, "data check data --sheet data/train.jsonl", "input"),
        (None, "data check data --sheet data/clip.mp4", "input"),
        (None, f"{EVALUATE} --json data/vocabulary.json", "input"),
        (None, f"{EVALUATE} --report data/../data/VAL.jsonl", "input"),
        (None, "compare data/test.jsonl a.jsonl b.jsonl --json b.jsonl", "input"),
        (None, f"{EVALUATE} --json s --report s", "two outputs"),
        (None, f"{EVALUATE} --json data", "is a folder"),
    ],
)
def test_a_name_that_is_not_ours_is_refused_and_nothing_changes(run, mine, command, cause):
    if mine:
        write(Path(mine), ["mine"])
    before, result = snapshot(), run(command)
    assert result.status == 1 and cause in result.err.splitlines()[-1]
    assert snapshot() == before


def test_scores_of_another_input_stay_and_those_of_an_earlier_version_are_kept(run):
    run(f"{EVALUATE} --json s.json")
    first = Path("s.json").read_text()
    assert "result of another input" in run("evaluate data/test.jsonl --predictions b.jsonl --json s.json").err
    assert Path("s.json").read_text() == first

    shutil.copy("data/test.jsonl", "a.jsonl")
    assert run(f"{EVALUATE} --json s.json").status == 0
    assert Path("s.earlier.json").read_text() == first
    assert json.loads(Path("s.json").read_text())["all"]["with"]["R@10"] == pytest.approx(100)


def test_an_empty_file_as_mktemp_makes_is_filled(run):
    Path("s.json").touch()
    assert run(f"{EVALUATE} --json s.json").status == 0 and Path("s.json").stat().st_size


def test_corrections_outlive_a_second_import(cli, tmp_path):
    command = "data", "import", "action-genome", official(tmp_path / "ag"), "--out", "set"
    assert cli(*command).status == cli(*command).status == 0
    write(tmp_path / "set/train.jsonl", read(tmp_path / "set/train.jsonl")[1:])
    before, result = snapshot(), cli(*command)
    assert result.status == 1 and "train.jsonl is yours, or has been changed" in result.err
    assert snapshot() == before


def test_a_file_that_is_edited_during_the_work_stays_and_so_does_the_work(run, monkeypatch):
    run(PREDICT)
    write_events = results.write_events
    monkeypatch.setattr(
        results, "write_events", lambda *a: (Path("out/clip.html").write_text("mine"), write_events(*a))
    )
    result = run(PREDICT)
    assert result.status == 1 and "out/rtaformer-results" in result.err
    assert Path("out/clip.html").read_text() == "mine"
    assert names("out/rtaformer-results") == ["clip.events.csv", "clip.html", "clip.jsonl", "clip.timeline.csv"]


def test_the_demo_spares_a_file_with_its_clips_name(cli, monkeypatch):
    monkeypatch.setattr("rtaformer.cli.predict.DEMO_SECONDS", 1)
    mine = write(Path("out/sim-2026-0029.mp4"), ["mine"])
    assert cli("demo").status == cli("demo").status == 0
    assert read(mine) == ["mine"] and len(list(Path("out").glob("*.html"))) == 1


def test_a_run_clears_only_its_own_entries_from_its_cache(run, monkeypatch):
    monkeypatch.setattr(
        "rtaformer.training.trainer.model_card", lambda *_: str(write(Path("run/cache/frames/a.png"), []))
    )
    assert run(f"{TRAIN} run").status == 0
    assert list(snapshot(Path("run/cache"))) == [Path("run/cache/frames/a.png")]


def test_an_empty_mount_point_is_filled_and_not_replaced(run, monkeypatch):
    Path("disk/lost+found").mkdir(parents=True)
    monkeypatch.chdir("disk")
    inode = Path().stat().st_ino
    assert run("data draft ../data/clip.mp4 --model MODEL --out .").status == 0
    assert Path("../disk").stat().st_ino == inode and len(names(".")) == 4


def test_a_folder_that_is_filled_meanwhile_loses_nothing():
    with pytest.raises(Taken, match="rtaformer-results"), new_folder(Path("new")) as folder:
        write(folder / "a", ["ours"])
        write(Path("new/a"), ["theirs"])
    assert (read(Path("new/a")), read(Path("rtaformer-results/a"))) == (["theirs"], ["ours"])


KILLED = """
import os
from pathlib import Path
from rtaformer.io.outputs.claims import Origin, claim, new_folder
from rtaformer.io.outputs.scratch import atomic
with {} as draft:
    (draft[Path("out/a")] if isinstance(draft, dict) else draft / "x" if draft.is_dir() else draft).write_text("half")
    os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize(
    "writing",
    [
        'claim(Origin("x"), Path("out/a")).writing()',
        'new_folder(Path("out/a"))',
        'new_folder(Path("out"))',
        'atomic(Path("out/a"))',
    ],
)
def test_what_a_killed_process_left_goes_with_the_next_write(writing):
    Path("out").mkdir()
    assert subprocess.run([sys.executable, "-c", KILLED.format(writing)]).returncode == -signal.SIGKILL
    assert len(names("out")) == 1
    with eval(
        writing, {"claim": claim, "Origin": Origin, "Path": Path, "new_folder": new_folder, "atomic": atomic}
    ) as draft:
        if isinstance(draft, Path) and not draft.exists():
            draft.touch()
    assert not list(Path().rglob("*.part"))


def test_a_live_writers_scratch_and_the_users_part_files_are_left_alone():
    mine = write(Path("out/.download.part"), ["mine"])
    with scratch(Path("out")) as first:
        with scratch(Path("out")):
            pass
        assert first.is_dir()
    assert names("out") == [mine.name]


def test_a_source_on_another_windows_drive_is_named_in_full(monkeypatch):
    class Windows(PureWindowsPath):
        def resolve(self):
            return self

    monkeypatch.setattr(files, "os", SimpleNamespace(path=ntpath))
    monkeypatch.setattr(files, "Path", Windows)
    assert files.relative_path(Windows(r"D:\clips\a.mp4"), Windows(r"C:\out")) == "D:/clips/a.mp4"
    assert files.relative_path(Windows(r"c:\clips\a.mp4"), Windows(r"C:\out")) == "../clips/a.mp4"


NAMES = [
    *(f"clip{number}{suffix}" for number in ("", "-2") for suffix in results.SUFFIXES),
    *("predictions.jsonl", "s.json", "s.earlier.json", "r.html", "samples.jpg", "validation.json", "run.json"),
    *(
        "train.jsonl",
        "test.jsonl",
        "import.json",
        "missing-videos.txt",
        "README.md",
        ".mine.part",
        "cache/frames/a.png",
    ),
]
COMMANDS = [
    "predict data/clip.mp4 --out {folder} --model MODEL",
    "predict data/clip.mp4 --out {folder} --model MODEL --render",
    "predict {folder} --out {folder} --model MODEL",
    "predict --frames data/test.jsonl --out {folder} --model MODEL",
    EVALUATE + " --json {file} --report {folder}/r.html",
    "evaluate data/test.jsonl --model MODEL --json {file}",
    "compare data/test.jsonl a.jsonl b.jsonl --json {file}",
    "info x.yaml --json {file}",
    "data check data",
    "data check data --sheet {file}",
    "data draft data/clip.mp4 --model MODEL --out {folder}",
    "data import action-genome ag --out {folder}",
    TRAIN + " {folder}",
]


@pytest.mark.parametrize("seed", range(6))
def test_whatever_commands_are_given_every_file_of_the_users_is_intact(run, tmp_path, seed):
    """Between commands the user adds files under names that we use, and edits results, which makes them theirs."""
    official(tmp_path / "ag")
    random, mine, done = Random(seed), snapshot(), 0
    folders = ["out", "other", "data", ".", "new-1", "new-2"]
    for step in range(30):
        results = sorted(snapshot().keys() - mine.keys())
        path = Path(random.choice(folders[:2]), random.choice(NAMES))
        path = random.choice(results) if results and random.random() < 0.4 else path
        if random.random() < 0.5:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(b"\n" * (step + 1))
            mine[path] = path.read_bytes()
        file = random.choice([random.choice(sorted(mine)), Path(random.choice(folders), random.choice(NAMES))])
        command = random.choice(COMMANDS).format(folder=random.choice(folders), file=file)
        done += run(command).status == 0
        assert mine.items() <= snapshot().items(), command
    assert done >= 8
