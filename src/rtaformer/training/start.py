"""Where a run's first weights come from."""

from collections.abc import Sequence

from rtaformer.checkpoint import load_own_parts
from rtaformer.config import TrainConfig
from rtaformer.errors import InputError, located
from rtaformer.folders import find_model
from rtaformer.graph import SceneGraph
from rtaformer.progress import console
from rtaformer.training.frames import Frames
from rtaformer.training.inherit import inherit
from rtaformer.training.warm import fits_detr, warm_start


def first_weights(frames: Frames, lines: Sequence[SceneGraph], config: TrainConfig) -> None:
    fits = fits_detr(frames.network.config)
    if config.start == "detr" and not fits:
        raise InputError("train.start=detr needs a DINOv2 backbone, and DETR's sizes in model.spatial")
    if config.fine_tunes:
        source = load_own_parts(find_model(config.start))
        with located(config.start):
            console.print(f"Starting from {config.start}. {inherit(frames.network, source)}")
    elif fits and config.start != "random":
        console.print(warm_start(frames, lines, config.warm_frames))
