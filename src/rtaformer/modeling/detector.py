"""DETR's frozen decoder and heads, which find COCO's things in the tokens of the `Detr` backbone, and DETR whole."""

import torch
from torch import Tensor, nn

from rtaformer.core.coco import COCO_CLASSES
from rtaformer.core.config import SpatialConfig
from rtaformer.modeling.backbones import Detr
from rtaformer.modeling.layers import Pretrained, mlp
from rtaformer.modeling.transformer import Memory, QueryDecoder


class Detector(Pretrained):
    def __init__(self, config: SpatialConfig) -> None:
        super().__init__()
        self.decoder = QueryDecoder(config)
        self.classifier = nn.Linear(config.width, COCO_CLASSES)
        self.box = mlp(config.width, config.width, config.width, 4)

    def forward(self, detections: Tensor) -> tuple[Tensor, Tensor]:
        """The decoder's queries [B, Q, D] to the probabilities of COCO's classes, and boxes [B, Q, 4]."""
        return self.classifier(detections).softmax(-1), self.box(detections).sigmoid()


class WholeDetr(nn.Module):
    """Built with no memory behind it; `load_detr` gives it weights."""

    def __init__(self) -> None:
        super().__init__()
        with torch.device("meta"):
            self.backbone, self.detector = Detr(SpatialConfig()), Detector(SpatialConfig())

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone(pixels, pixels.new_ones(1))
        memory = Memory.at(features.tokens, features.places, padded=False)
        return self.detector(self.detector.decoder(memory)[-1])
