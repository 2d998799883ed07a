"""Where a run's first weights come from."""

from collections.abc import Sequence

import torch

from rtaformer.core.config import TrainConfig
from rtaformer.core.errors import InputError, located
from rtaformer.core.graph import SceneGraph
from rtaformer.io.model_store import find_model
from rtaformer.io.progress import console
from rtaformer.modeling.checkpoint import load_trained_parts
from rtaformer.modeling.transfer import embed_names
from rtaformer.training.fine_tuning import inherit, open_adapter
from rtaformer.training.frames import Frames
from rtaformer.training.warm_start import fits_detr, warm_start


@torch.no_grad()
def first_weights(frames: Frames, lines: Sequence[SceneGraph], config: TrainConfig) -> None:
    fits = fits_detr(frames.network.config)
    if config.start == "detr" and not fits:
        raise InputError("train.start=detr needs a DINOv2 backbone, and DETR's sizes in model.spatial")
    if config.fine_tunes:
        source = load_trained_parts(find_model(config.start))
        with located(config.start):
            console.print(f"Starting from {config.start}. {inherit(frames.network, source)}")
    embed_names(frames.network)
    if frames.config.adapter:
        open_adapter(frames, lines)
    if fits and config.start in ("auto", "detr"):
        console.print(warm_start(frames, lines, config.warm_frames))
