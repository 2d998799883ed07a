"""DETR's frozen decoder and heads, which find COCO's things in the tokens of the `Detr` backbone."""

from torch import Tensor, nn

from rtaformer.core.config import SpatialConfig
from rtaformer.modeling.coco import COCO_CLASSES
from rtaformer.modeling.layers import Pretrained, mlp
from rtaformer.modeling.transformer import QueryDecoder


class Detector(Pretrained):
    def __init__(self, config: SpatialConfig) -> None:
        super().__init__()
        self.decoder = QueryDecoder(config)
        self.classifier = nn.Linear(config.width, COCO_CLASSES)
        self.box = mlp(config.width, config.width, config.width, 4)

    def forward(self, detections: Tensor) -> tuple[Tensor, Tensor]:
        """The decoder's queries [B, Q, D] to the probabilities of COCO's classes, and boxes [B, Q, 4]."""
        return self.classifier(detections).softmax(-1), self.box(detections).sigmoid()
