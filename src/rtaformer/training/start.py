"""Where a run's first weights come from."""

from collections.abc import Sequence
from functools import cache

import torch

from rtaformer.core.config import TrainConfig
from rtaformer.core.errors import InputError, located
from rtaformer.core.graph import SceneGraph
from rtaformer.io.model_store import find_model
from rtaformer.io.progress import console
from rtaformer.modeling.checkpoint import load_trained_parts
from rtaformer.modeling.classifier import TextClassifier
from rtaformer.modeling.text_encoder import TextEncoder
from rtaformer.training.fine_tuning import inherit
from rtaformer.training.frames import Frames
from rtaformer.training.warm_start import fits_detr, warm_start


@torch.no_grad()
def first_weights(frames: Frames, lines: Sequence[SceneGraph], config: TrainConfig) -> None:
    fits = fits_detr(frames.network.config)
    if config.start == "detr" and not fits:
        raise InputError("train.start=detr needs a DINOv2 backbone, and DETR's sizes in model.spatial")
    if frames.config.text_encoder:
        encoder = cache(TextEncoder(frames.config.text_encoder))
        for module in frames.network.modules():
            if isinstance(module, TextClassifier):
                module.embed_names(encoder)
    if config.fine_tunes:
        source = load_trained_parts(find_model(config.start))
        with located(config.start):
            console.print(f"Starting from {config.start}. {inherit(frames.network, source)}")
    elif fits and config.start != "random":
        console.print(warm_start(frames, lines, config.warm_frames))
