"""Does memory grow with the length of a video, or with the size of a data set?"""

from pathlib import Path
from tempfile import TemporaryDirectory

from measure import run

from rtaformer.datasets.simulator.clips import Clip

with TemporaryDirectory() as name:
    folder = Path(name)
    for seconds in (5, 20, 200):  # The first prepares the model.
        Clip(0, 0, seconds).film(video := folder / f"{seconds}.mp4")
        _, memory = run("predict", video, "--model", "starter-detr", "--out", folder / "out")
        print(f"predict, {seconds} s of video: {memory:.0f} MB")
    for videos in (3, 30):
        run("data", "simulate", "--out", data := folder / f"data-{videos}", "--videos", videos)
        settings = "--steps", 40, "--set", "train.validations=0"
        _, memory = run("train", "sim", "--data", data, "--out", folder / f"run-{videos}", *settings)
        print(f"train, {videos} clips: {memory:.0f} MB")
