"""The warm start: give a DINOv2 network DETR's transformer and heads, and teach it to read DINOv2 in one solve."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rtaformer.config import BackboneConfig, ModelConfig, PictureConfig, PriorConfig, SpatialConfig
from rtaformer.graph import SceneGraph
from rtaformer.model.coco import COCO_PERSON, class_map
from rtaformer.model.detector import DetectorHeads
from rtaformer.model.heads import PairHeads
from rtaformer.model.network import Network, normalise
from rtaformer.model.pictures import input_size, to_pixels
from rtaformer.model.pretrained import borrow
from rtaformer.progress import track
from rtaformer.training.frames import Frames
from rtaformer.training.views import View

RIDGE = 0.01
"""As a share of a token channel's mean square."""

DETR = ModelConfig(
    backbone=BackboneConfig(kind="detr", id="facebook/detr-resnet-50"),
    picture=PictureConfig(size=(640, 480), keep_aspect=True),
    spatial=SpatialConfig(relation_layers=0),
    prior=PriorConfig(),
    temporal=None,
)


def fits_detr(config: ModelConfig) -> bool:
    layout = {"width", "heads", "feedforward", "queries", "encoder_layers", "pair_layers", "quick"}
    return not config.borrows_detector and config.spatial.model_dump(include=layout) == DETR.spatial.model_dump(
        include=layout
    )


@torch.no_grad()
def warm_start(frames: Frames, lines: Sequence[SceneGraph], count: int) -> str:
    network, detr = frames.network, borrow(Network(DETR)).to(frames.network.device).eval()
    assert isinstance(detr.pair_heads, DetectorHeads) and isinstance(network.pair_heads, PairHeads)
    network.encoder.layers.load_state_dict(detr.encoder.layers.state_dict())
    network.pair_decoder.load_state_dict(detr.pair_decoder.state_dict())
    spatial = network.config.spatial
    if spatial.relation_layers and spatial.relation_feedforward == spatial.feedforward:
        network.relation_decoder.load_state_dict(detr.pair_decoder.state_dict(), strict=False)
    for head in (network.pair_heads.subject_box, network.pair_heads.object_box):
        head.load_state_dict(detr.pair_heads.box.state_dict())

    # A class starts as the mean of its COCO namesakes. Those with none share out "person" by how common they
    # are, so the queries that already know where people are take on what COCO lacks.
    mix = class_map(network.config.vocabulary).T.to(network.device)
    known = mix.any(1)
    mix[~known, COCO_PERSON] = 1
    mix = functional.pad(mix / mix.sum(1, keepdim=True), (0, 0, 0, 1))
    mix[-1, -1] = 1
    network.pair_heads.object.weight.copy_(mix @ detr.pair_heads.category.weight)
    counts = np.bincount(np.concatenate([line.objects for line in lines]), minlength=len(known)) + 0.1
    lacking = torch.from_numpy(counts).float().to(network.device) * ~known
    share = functional.pad(torch.where(known, 1, lacking / lacking.sum()), (0, 1), value=1)
    network.pair_heads.object.bias.copy_(mix @ detr.pair_heads.category.bias + share.log())

    chosen = [lines[index] for index in np.unique(np.linspace(0, len(lines) - 1, count).astype(int))]
    solution = _fit_projection(frames, detr, chosen)
    network.encoder.projection.weight.copy_(solution[:-1].T)
    network.encoder.projection.bias.copy_(solution[-1])
    classes = f"{int(known.sum())} of {len(known)} objects have a COCO class"
    return f"Warm start from DETR, fitted on {len(chosen)} frames. {classes}."


def _fit_projection(frames: Frames, detr: Network, lines: Sequence[SceneGraph]) -> Tensor:
    """Ridge regression from the backbone's tokens, and a constant, to what DETR's encoder reads at each place."""
    network, width = frames.network, frames.network.backbone.width + 1
    gram, cross = torch.zeros(width, width).double(), torch.zeros(width, DETR.spatial.width).double()
    for line in track(lines, "Warm start", len(lines)):
        picture = frames.pictures.read(line)
        columns, rows = (side // network.backbone.multiple for side in input_size(picture.size, network.config))
        grid = detr.encoder.projection(detr.backbone(normalise(to_pixels(picture, DETR)[0].to(network.device))))
        wanted = functional.interpolate(grid.permute(0, 3, 1, 2), (rows, columns), mode="bilinear")[0].flatten(1).T
        tokens = functional.pad(frames.features([(line, View())]).tokens[0], (0, 1), value=1).cpu().double()
        gram += tokens.T @ tokens
        cross += tokens.T @ wanted.cpu().double()
    return torch.linalg.solve(gram + RIDGE * gram.diagonal().mean() * torch.eye(width), cross)
