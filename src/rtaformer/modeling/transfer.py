"""Carries a network's weights over to one with another vocabulary or layout."""

from collections.abc import Iterator

import torch
from torch import nn

from rtaformer.core.config import ModelConfig
from rtaformer.core.errors import InputError
from rtaformer.modeling.classifier import Inherits, NamedByText
from rtaformer.modeling.layers import Pretrained
from rtaformer.modeling.network import Network
from rtaformer.modeling.text_encoder import TextEncoder

ADVICE = "use --from to take its layout, and leave that setting out of the recipe"


def copy_weights(ours: nn.Module, theirs: nn.Module | None, path: str = "") -> Iterator[str]:
    """Walks the two networks together. Yields the weights that have no counterpart."""
    if isinstance(ours, Pretrained):
        return
    if isinstance(ours, Inherits) and isinstance(theirs, type(ours)):
        try:
            ours.inherit(theirs)
        except RuntimeError:
            raise InputError(f"its {path.rstrip('.')} has another width; {ADVICE}") from None
        return
    for name, parameter in ours.named_parameters(recurse=False):
        if (value := getattr(theirs, name, None)) is None:
            yield path + name
        elif value.shape != parameter.shape:
            raise InputError(f"its {path}{name} is {list(value.shape)}, not {list(parameter.shape)}; {ADVICE}")
        else:
            parameter.copy_(value)
    for name, child in ours.named_children():
        yield from copy_weights(child, getattr(theirs, name, None), f"{path}{name}.")


@torch.no_grad()
def embed_names(network: Network) -> None:
    """Those that have no embedding yet. If there are none, the text encoder is not loaded."""
    if network.config.text_encoder:
        encoder = TextEncoder(network.config.text_encoder)
        for module in network.modules():
            if isinstance(module, NamedByText):
                module.embed_names(encoder)


@torch.no_grad()
def with_vocabulary(network: Network, config: ModelConfig) -> Network:
    """The same model for the names of `config`, with no training."""
    renamed = Network(config)
    list(copy_weights(renamed, network))
    embed_names(renamed)
    return renamed
