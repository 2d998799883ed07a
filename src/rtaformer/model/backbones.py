"""The frozen backbones. Each turns normalised pixels [B, 3, H, W] into a grid of tokens [B, h, w, width].

transformers takes seconds to import, and a prepared model never needs it, so it is imported on use.
"""

import torch
from torch import Tensor, nn

from rtaformer.config import BackboneConfig


class Dinov2(nn.Module):
    multiple = 14
    """Each side of a picture must be a multiple of this; the model would drop the rest unseen."""

    def __init__(self, config: BackboneConfig) -> None:
        from transformers import Dinov2Config, Dinov2Model

        super().__init__()
        self.layers = config.layers
        self.width = config.width * max(1, len(self.layers))
        self.model = Dinov2Model(
            Dinov2Config(
                hidden_size=config.width,
                num_hidden_layers=config.depth,
                num_attention_heads=config.width // 64,
                image_size=518,
            )
        )

    def forward(self, pixels: Tensor) -> Tensor:
        out = self.model(pixels, output_hidden_states=bool(self.layers))
        # The hidden states come without the final norm, and token 0 is the class token.
        states = [self.model.layernorm(out.hidden_states[layer]) for layer in self.layers] or [out.last_hidden_state]
        patches = torch.cat(states, -1)[:, 1:]
        return patches.reshape(pixels.shape[0], pixels.shape[2] // self.multiple, -1, self.width)


class ResNet50(nn.Module):
    multiple = 1
    width = 2048

    def __init__(self) -> None:
        from transformers import ResNetConfig, ResNetModel

        super().__init__()
        self.model = ResNetModel(ResNetConfig())

    def forward(self, pixels: Tensor) -> Tensor:
        grid = self.model(pixels.contiguous(memory_format=torch.channels_last)).last_hidden_state
        return grid.permute(0, 2, 3, 1)


def empty_backbone(config: BackboneConfig) -> Dinov2 | ResNet50:
    """The backbone's shape, with no memory behind it until `pretrained.borrow` gives it weights."""
    with torch.device("meta"):
        return Dinov2(config) if config.kind == "dinov2" else ResNet50()
