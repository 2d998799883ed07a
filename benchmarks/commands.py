"""Times each command and library call: python benchmarks/commands.py VIDEOS DATA. Needs ffmpeg, on Linux.

VIDEOS is a folder of real videos, and DATA a small data set. The first use of each model is cold: it finds
the downloads, and nothing prepared.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import run


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], check=True)


def row(name: str, *commands: tuple[object, ...]) -> None:
    cells = ("{:.1f} s, {:.0f} MB".format(*run(*command)) for command in commands)
    print(f"| {name} |", " | ".join(cells), "|", flush=True)


def call(name: str, work, repeats: int = 1):
    start = time.perf_counter()
    result = [work() for _ in range(repeats)][-1]
    print(f"| `{name}` | {1000 * (time.perf_counter() - start) / repeats:.1f} ms |", flush=True)
    return result


def library(short: Path) -> None:
    package = call("from rtaformer import Predictor", lambda: __import__("rtaformer", fromlist=["Predictor"]))
    predictor = call("Predictor.load", package.Predictor.load)
    call("predictor.timeline", lambda: predictor.timeline(short))
    timeline = call("Timeline.load", lambda: package.Timeline.load("long/long"))
    call("timeline.filter", lambda: timeline.filter(predicate="holding"), 10)


def main(videos: list[Path], data: Path) -> None:
    short = max(videos[:5], key=lambda path: path.stat().st_size)
    ffmpeg("-i", short, "-frames:v", 1, "-ss", 5, "photo.jpg")
    ffmpeg("-stream_loop", 9, "-i", short, "-an", "-c", "copy", "long.mp4")
    tiles = "scale=256:-2,split=10,xstack=grid=5x2"
    ffmpeg("-i", short, "-an", "-filter_complex", tiles, "crowd.mp4")
    for count in (3, 30):
        Path(f"{count}").mkdir()
        for number in range(count):
            shutil.copy(videos[number % 3], f"{count}/{number}.mp4")
    print(f"short is {short.name}")

    for model in ("starter", "starter-fast"):
        os.environ["RTAFORMER_CACHE"] = f"cache-{model}"
        row(f"{model}, a picture: cold, warm", *[("predict", "photo.jpg", "--model", model, "--out", model)] * 2)
        row(f"{model}, short", ("predict", short, "--model", model, "--out", model))
    os.environ["RTAFORMER_CACHE"] = "cache-starter"
    row("demo: cold, warm", *[("demo", "--out", "demo")] * 2)
    row("10 times as long", ("predict", "long.mp4", "--out", "long"))
    row("10 times the people", ("predict", "crowd.mp4", "--out", "crowd"))
    row("3 and 30 videos, and again", *(("predict", count, "--out", f"out-{count}") for count in (3, 30, 30)))
    row("--render", ("predict", short, "--render", "--out", "render"))
    row("watch", ("watch", short))
    row("query: 1 and 30", *(("query", out, "--predicate", "holding") for out in ("long", "out-30")))
    labels, guesses = data / "test.jsonl", "frames/predictions.jsonl"
    row("predict --frames", ("predict", "--frames", labels, "--threshold", 0, "--out", "frames"))
    row("evaluate --model", ("evaluate", labels, "--model", "starter"))
    scoring = "evaluate", labels, "--predictions", guesses
    row("evaluate, and with --report", scoring, (*scoring, "--report", "report.html"))
    row("compare", ("compare", labels, guesses, guesses))
    row("data check", ("data", "check", data))
    row("data draft", ("data", "draft", short, "--out", "draft"))
    row(
        "data export, import",
        ("data", "export", "cvat", data, "--out", "cvat"),
        ("data", "import", "cvat", "cvat", "--out", "back"),
    )
    row("data simulate", ("data", "simulate", "--videos", 10, "--out", "simulated"))
    row("info", ("info", "starter"))
    row("export", ("export", "starter", "--out", "export"))
    row("--help", ("--help",))
    library(short)


if __name__ == "__main__":
    given, data_set = (Path(argument).resolve() for argument in sys.argv[1:])
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(sorted(given.iterdir()), data_set)
