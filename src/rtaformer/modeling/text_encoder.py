"""SigLIP's text tower, which embeds a vocabulary's names for a `TextClassifier`."""

from collections.abc import Sequence

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from rtaformer.core.config import TextEncoderConfig
from rtaformer.core.errors import InputError, located
from rtaformer.io import hub
from rtaformer.modeling.pretrained import from_pretrained, read_as

TOKENIZER = "tokenizer.json"


class TextEncoder:
    def __init__(self, config: TextEncoderConfig) -> None:
        from transformers import SiglipTextModel

        with located("text_encoder"):
            folder = hub.fetch(config.id, config.revision, (hub.CONFIG, hub.WEIGHTS, TOKENIZER))
            with read_as(config.id, "siglip"):
                self.model = from_pretrained(SiglipTextModel, folder)
                self.tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
            if (width := self.model.config.projection_size) != config.width:
                raise InputError(f"{config.id} has width {width}; set model.text_encoder.width to that")
        # As SigLIP was trained: it reads the last position, which is nearly always padding.
        length = self.model.config.max_position_embeddings
        self.tokenizer.enable_truncation(length)
        self.tokenizer.enable_padding(length=length, pad_id=self.model.config.pad_token_id)

    @torch.no_grad()
    def __call__(self, names: Sequence[str]) -> Tensor:
        """[names, width] unit vectors. `sofa/couch` is the mean of its two words."""
        return functional.normalize(torch.stack([self._embed(name.split("/")).mean(0) for name in names]))

    def _embed(self, phrases: Sequence[str]) -> Tensor:
        tokens = self.tokenizer.encode_batch([phrase.replace("_", " ") for phrase in phrases])
        return functional.normalize(self.model(torch.tensor([one.ids for one in tokens])).pooler_output)
