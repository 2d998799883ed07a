"""The warm start: give a DINOv2 network DETR's transformer and heads, and teach it to read DINOv2 in one solve."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rtaformer.core.coco import class_map
from rtaformer.core.config import DetectorConfig, ModelConfig, SpatialConfig
from rtaformer.core.graph import SceneGraph
from rtaformer.core.preprocess import input_size, pixels_at
from rtaformer.io.progress import track
from rtaformer.modeling.backbones import Detr
from rtaformer.modeling.pretrained import load_detr
from rtaformer.modeling.transformer import Encoder
from rtaformer.training.frames import Frames
from rtaformer.training.views import View

RIDGE = 0.01
"""As a share of a token channel's mean square."""


def fits_detr(config: ModelConfig) -> bool:
    free = {"dropout", "relation_layers", "relation_feedforward"}
    fits = config.spatial.model_dump(exclude=free) == SpatialConfig().model_dump(exclude=free)
    return fits and config.backbone.kind == "dinov2"


@torch.no_grad()
def warm_start(frames: Frames, lines: Sequence[SceneGraph], count: int) -> str:
    network, spatial, vocabulary = frames.network, frames.config.spatial, frames.config.vocabulary
    detr = load_detr(DetectorConfig()).to(network.device)
    backbone, detector = detr.backbone, detr.detector
    assert isinstance(network.encoder, Encoder)
    network.encoder.layers.load_state_dict(backbone.encoder.layers.state_dict())
    if spatial.relation_layers and spatial.relation_feedforward == spatial.feedforward:
        network.relation_decoder.load_state_dict(detector.decoder.state_dict(), strict=False)
    counts = np.bincount(np.concatenate([line.objects for line in lines]), minlength=len(vocabulary.objects))
    network.pairs.warm_start(detector, torch.from_numpy(counts).float().to(network.device))

    chosen = [lines[index] for index in np.unique(np.linspace(0, len(lines) - 1, count).astype(int))]
    solution = _fit_projection(frames, backbone, chosen)
    network.encoder.projection.weight.copy_(solution[:-1].T)
    network.encoder.projection.bias.copy_(solution[-1])
    classes = f"{int(class_map(vocabulary).any(0).sum())} of {len(vocabulary.objects)} objects have a COCO class"
    return f"Warm start from DETR, fitted on {len(chosen)} frames. {classes}."


def _fit_projection(frames: Frames, detr: Detr, lines: Sequence[SceneGraph]) -> Tensor:
    """Ridge regression from the backbone's tokens, and a constant, to what DETR's encoder reads at each place."""
    network, width = frames.network, frames.network.backbone.width + 1
    gram, cross = torch.zeros(width, width).double(), torch.zeros(width, SpatialConfig().width).double()
    for line in track(lines, "Warm start", len(lines)):
        picture = frames.pictures.read(line)
        columns, rows = (side // network.backbone.stride for side in input_size(picture.size, network.config))
        pixels = torch.from_numpy(pixels_at(picture, 640 * 480)["pixels"])
        grid = detr.encoder.projection(detr.grid(pixels.to(network.device)))
        wanted = functional.interpolate(grid.permute(0, 3, 1, 2), (rows, columns), mode="bilinear")[0].flatten(1).T
        tokens = functional.pad(frames.features([(line, View())]).tokens[0], (0, 1), value=1).cpu().double()
        gram += tokens.T @ tokens
        cross += tokens.T @ wanted.cpu().double()
    return torch.linalg.solve(gram + RIDGE * gram.diagonal().mean() * torch.eye(width), cross)
