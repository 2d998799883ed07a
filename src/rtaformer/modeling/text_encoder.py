"""SigLIP's text tower, which embeds a vocabulary's names for the layers in `classifier`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from rtaformer.core.config import TextEncoderConfig
from rtaformer.core.errors import InputError, located
from rtaformer.io import hub
from rtaformer.modeling.pretrained import from_pretrained, read_as

TOKENIZER = "tokenizer.json"
BATCH = 32


class TextEncoder:
    """It is downloaded and loaded when it is first asked for a phrase."""

    def __init__(self, config: TextEncoderConfig) -> None:
        self.config = config
        self._known: dict[str, Tensor] = {}

    @torch.no_grad()
    def __call__(self, phrases: Sequence[str]) -> Tensor:
        """[phrases, width] unit vectors."""
        new = [phrase for phrase in dict.fromkeys(phrases) if phrase not in self._known]
        for start in range(0, len(new), BATCH):
            batch, (model, tokenizer) = new[start : start + BATCH], self._loaded
            tokens = torch.tensor([one.ids for one in tokenizer.encode_batch(batch)])
            self._known |= zip(batch, functional.normalize(model(tokens).pooler_output), strict=True)
        return torch.stack([self._known[phrase] for phrase in phrases])

    @cached_property
    def _loaded(self) -> tuple[Any, Tokenizer]:
        from transformers import SiglipTextModel

        config = self.config
        with located("text_encoder"):
            folder = hub.fetch(config.id, config.revision, (hub.CONFIG, hub.WEIGHTS, TOKENIZER))
            with read_as(config.id, "siglip"):
                model, tokenizer = (
                    from_pretrained(SiglipTextModel, folder),
                    Tokenizer.from_file(str(folder / TOKENIZER)),
                )
            if (width := model.config.projection_size) != config.width:
                raise InputError(f"{config.id} has width {width}; set model.text_encoder.width to that")
        # As SigLIP was trained: it reads the last position, which is nearly always padding.
        length = model.config.max_position_embeddings
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(length=length, pad_id=model.config.pad_token_id)
        return model, tokenizer
