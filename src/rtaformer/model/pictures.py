"""The two ends of the network: pictures to pixels, and predictions to scene graphs."""

import math
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from rtaformer.boxes import clip
from rtaformer.config import ModelConfig
from rtaformer.graph import SceneGraph, Signals
from rtaformer.model.backbones import Dinov2
from rtaformer.model.geometry import to_corners
from rtaformer.model.tensors import Prediction, Refined, best_objects, predicate_probabilities
from rtaformer.vocabulary import Vocabulary

MAX_ASPECT = 8


def input_size(size: tuple[int, int], config: ModelConfig) -> tuple[int, int]:
    if not config.picture.keep_aspect:
        return config.picture.size
    aspect = min(max(size[0] / size[1], 1 / MAX_ASPECT), MAX_ASPECT)
    height = math.sqrt(math.prod(config.picture.size) / aspect)
    step = 1 if config.borrows_detector else Dinov2.multiple
    return max(1, round(height * aspect / step)) * step, max(1, round(height / step)) * step


def to_pixels(picture: Image.Image, config: ModelConfig) -> tuple[Tensor, Tensor]:
    """The arguments of `Network.parse` for one RGB picture: bytes [1, 3, H, W] and its aspect [1]."""
    resized = picture.resize(input_size(picture.size, config), Image.Resampling.BILINEAR)
    pixels = torch.from_numpy(np.array(resized)).permute(2, 0, 1)
    return pixels[None], torch.tensor([picture.width / picture.height])


def to_graph(prediction: Prediction, vocabulary: Vocabulary, size: tuple[int, int], **frame: Any) -> SceneGraph:
    """One frame's prediction [Q, ...] in pixels of a picture of this size. `frame` says which frame it is."""
    prediction = prediction.map(lambda value: value.detach().float().cpu())
    signals = None
    if isinstance(prediction, Refined):
        change = None if prediction.change_logits is None else prediction.change_logits.sigmoid().numpy()
        signals = Signals(prediction.previous.long().numpy(), prediction.rho.numpy(), prediction.trust.numpy(), change)
    scores, objects = best_objects(prediction.object_logits)
    subject_boxes, object_boxes = (
        clip(to_corners(boxes).double().numpy() * (size * 2), size)
        for boxes in (prediction.subject_boxes, prediction.object_boxes)
    )
    return SceneGraph(
        size=size,
        vocabulary=vocabulary,
        subject_boxes=subject_boxes,
        object_boxes=object_boxes,
        objects=objects.numpy(),
        scores=scores.double().numpy(),
        predicates=predicate_probabilities(prediction.predicate_logits, vocabulary).double().numpy(),
        labelled=np.ones((len(scores), len(vocabulary.families)), bool),
        signals=signals,
        **frame,
    )
