"""The frozen backbones. transformers takes seconds to import, so it is imported on use."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtaformer.core.config import BackboneConfig, ModelConfig, SpatialConfig
from rtaformer.modeling.geometry import coverage, within
from rtaformer.modeling.layers import Pretrained
from rtaformer.modeling.tensors import Features, GivenPairs
from rtaformer.modeling.transformer import AlreadyEncoded, CropEncoder, Encoder

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalise(pixels: Tensor) -> Tensor:
    channels = zip(pixels.unbind(1), MEAN, DEVIATION, strict=True)
    return torch.stack([(channel / 255 - mean) / deviation for channel, mean, deviation in channels], 1)


class Backbone(Pretrained):
    model: Any
    """From transformers."""
    width: int
    stride: int
    """Pixels from one token to the next."""

    def grid(self, pixels: Tensor) -> Tensor:
        """RGB bytes [B, 3, H, W] to tokens [B, h, w, width]."""
        raise NotImplementedError

    def make_encoder(self, config: SpatialConfig) -> nn.Module:
        """What is trained between this backbone and the decoders."""
        return Encoder(self.width, config)

    def forward(self, pixels: Tensor, aspect: Tensor, given: GivenPairs | None = None) -> Features:
        grid = self.grid(pixels)
        frames, rows, columns, _ = grid.shape
        axes = [torch.arange(1, count + 1, device=grid.device).float() / count for count in (rows, columns)]
        places = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1).flatten(0, 1).expand(frames, -1, -1)
        return Features(grid.flatten(1, 2), places, aspect)


class Dinov2(Backbone):
    def __init__(self, config: BackboneConfig) -> None:
        from transformers import Dinov2Config, Dinov2Model

        super().__init__()
        self.layers, self.stride = config.layers, config.multiple
        self.width = config.width * max(1, len(self.layers))
        self.model = Dinov2Model(
            Dinov2Config(
                hidden_size=config.width,
                num_hidden_layers=config.depth,
                num_attention_heads=config.width // 64,
                image_size=518,
            )
        )

    def grid(self, pixels: Tensor) -> Tensor:
        out = self.model(normalise(pixels), output_hidden_states=bool(self.layers))
        # The hidden states come without the final norm, and token 0 is the class token.
        states = [self.model.layernorm(out.hidden_states[layer]) for layer in self.layers] or [out.last_hidden_state]
        patches = torch.cat(states, -1)[:, 1:]
        return patches.reshape(pixels.shape[0], pixels.shape[2] // self.stride, -1, self.width)


class Detr(Backbone):
    """Its ResNet-50 and its encoder."""

    width, stride = 2048, 32

    def __init__(self, config: SpatialConfig) -> None:
        from transformers import ResNetConfig, ResNetModel

        super().__init__()
        self.model = ResNetModel(ResNetConfig())
        self.encoder = Encoder(self.width, config)

    def grid(self, pixels: Tensor) -> Tensor:
        grid = self.model(normalise(pixels).contiguous(memory_format=torch.channels_last)).last_hidden_state
        return grid.permute(0, 2, 3, 1)

    def make_encoder(self, config: SpatialConfig) -> nn.Module:
        return AlreadyEncoded()

    def forward(self, pixels: Tensor, aspect: Tensor, given: GivenPairs | None = None) -> Features:
        features = super().forward(pixels, aspect)
        return replace(features, tokens=self.encoder(features, padded=False).tokens)


class OfCrops(Backbone):
    """Reads K crops a frame, [B, K, 3, H, W]."""

    def make_encoder(self, config: SpatialConfig) -> nn.Module:
        return CropEncoder(self.width, config)

    def forward(self, pixels: Tensor, aspect: Tensor, given: GivenPairs | None = None) -> Features:
        assert given is not None
        crops = super().forward(pixels.flatten(0, 1), aspect)
        tokens, places = (x.reshape(pixels.shape[0], -1, *x.shape[1:]) for x in (crops.tokens, crops.places))
        return Features(tokens, places, aspect, None, given.boxes, given.hints)


class Dinov2OfCrops(OfCrops, Dinov2):
    """It embeds no box; `pairs.student` does."""


class Siglip(OfCrops):
    """Embeds each crop, and the boxes in it, beside its texts."""

    stride = 16

    def __init__(self, config: BackboneConfig) -> None:
        from transformers import SiglipVisionConfig, SiglipVisionModel

        super().__init__()
        self.width, self.heads = config.width, config.width // 64
        sizes = {"intermediate_size": 4 * self.width, "num_attention_heads": self.heads}
        model = SiglipVisionModel(SiglipVisionConfig(hidden_size=self.width, num_hidden_layers=config.depth, **sizes))
        self.model = getattr(model, "vision_model", model)
        del self.model.embeddings.position_ids  # No checkpoint holds it, and `grid` has no need of it.

    def grid(self, pixels: Tensor) -> Tensor:
        embeddings = self.model.embeddings
        tokens = (
            embeddings.patch_embedding(pixels / 127.5 - 1).flatten(2).transpose(1, 2)
            + embeddings.position_embedding.weight
        )
        tokens = self.model.post_layernorm(self.model.encoder(tokens).last_hidden_state)
        return tokens.reshape(-1, 14, 14, self.width)

    def forward(self, pixels: Tensor, aspect: Tensor, given: GivenPairs | None = None) -> Features:
        features = super().forward(pixels, aspect, given)
        assert features.boxes is not None
        tokens, places, boxes = (x.flatten(0, 1) for x in (features.tokens, features.places, features.boxes))
        embeddings = self.embed(tokens, coverage(places, within(boxes, boxes[:, :1])))
        return replace(features, detections=embeddings.reshape(pixels.shape[0], -1, *embeddings.shape[1:]))

    def embed(self, tokens: Tensor, covered: Tensor) -> Tensor:
        """[B, M, width] its attention pooling, over the tokens under each box. A box costs no pass of its own."""
        head = self.model.head
        weights, biases = head.attention.in_proj_weight.chunk(3), head.attention.in_proj_bias.chunk(3)
        query, key, value = (
            functional.linear(x, weight, bias).reshape(x.shape[0], -1, self.heads, 64).transpose(1, 2)
            for x, weight, bias in zip((head.probe, tokens, tokens), weights, biases, strict=True)
        )
        attention = (query @ key.transpose(2, 3) / 8 + (covered + 1e-6).log()[:, None]).softmax(-1)
        pooled = head.attention.out_proj((attention @ value).transpose(1, 2).flatten(2))
        return functional.normalize((pooled + head.mlp(head.layernorm(pooled))).float(), dim=-1)


def empty_backbone(config: ModelConfig) -> Backbone:
    """The backbone's shape, with no memory behind it until `load_pretrained` gives it weights."""
    with torch.device("meta"):
        if config.backbone.kind == "detr":
            return Detr(config.spatial)
        if config.backbone.kind == "siglip":
            return Siglip(config.backbone)
        return (Dinov2OfCrops if config.detector else Dinov2)(config.backbone)
