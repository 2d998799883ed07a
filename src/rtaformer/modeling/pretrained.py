"""Loads the `Pretrained` parts of a network from their published checkpoints."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from rtaformer.core.config import DetectorConfig, PretrainedConfig
from rtaformer.core.errors import InputError, located
from rtaformer.io import hub
from rtaformer.modeling.detector import WholeDetr
from rtaformer.modeling.network import Network

Weights = dict[str, Tensor]

# From the keys of facebook/detr-resnet-50 to ours, applied in order. transformers' own loader needs timm.
_DETR_KEYS = [
    (r"^model\.backbone\.conv_encoder\.model\.", "backbone.model."),
    (r"model\.conv1", "model.embedder.embedder.convolution"),
    (r"model\.bn1", "model.embedder.embedder.normalization"),
    *((rf"model\.layer{n + 1}\.", f"model.encoder.stages.{n}.layers.") for n in range(4)),
    *((rf"\.conv{n + 1}\.", f".layer.{n}.convolution.") for n in range(3)),
    *((rf"\.bn{n + 1}\.", f".layer.{n}.normalization.") for n in range(3)),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
    (r"^model\.input_projection", "backbone.encoder.projection"),
    (r"^model\.encoder", "backbone.encoder"),
    (r"^model\.decoder\.layernorm", "detector.decoder.norm"),
    (r"^model\.decoder", "detector.decoder"),
    (r"^model\.query_position_embeddings\.weight", "detector.decoder.positions"),
    ("encoder_attn", "cross_attn"),
    ("final_layer_norm", "feedforward_norm"),
    ("_layer_norm", "_norm"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "feedforward.0"),
    ("fc2", "feedforward.3"),
    ("class_labels_classifier", "detector.classifier"),
    *((rf"bbox_predictor\.layers\.{n}", f"detector.box.{3 * n}") for n in range(3)),
]


def load_pretrained(network: Network) -> Network:
    """Fill in the frozen weights, downloading them on first use."""
    backbone = network.config.backbone
    readers: dict[str, Callable[[Path], Weights]] = {
        "dinov2": _dinov2,
        "siglip": _siglip,
        "detr": partial(_detr, decoder="pairs.detector"),
    }
    with located("backbone"):
        _fill(network, tuple(network.pretrained_parts()), backbone, backbone.kind, readers[backbone.kind])
    return network


def load_detr(config: DetectorConfig) -> WholeDetr:
    detr = WholeDetr()
    with located("detector"):
        _fill(detr, ("backbone", "detector"), config, "detr", _detr)
    return detr.requires_grad_(False).eval()


def _fill(
    module: nn.Module, parts: tuple[str, ...], source: PretrainedConfig, kind: str, read: Callable[[Path], Weights]
) -> None:
    folder = hub.fetch(source.id, source.revision)
    with read_as(source.id, kind):
        published = read(folder)
    wanted, weights = (
        {name: value for name, value in side.items() if name.startswith(parts)}
        for side in (module.state_dict(), published)
    )
    weights |= {name: torch.tensor(0) for name in wanted if name.endswith("num_batches_tracked")}
    if fault := mismatch(wanted, weights):
        raise InputError(f"{source.id} does not fit the configuration: {fault}")
    module.load_state_dict(weights, strict=False, assign=True)


@contextmanager
def read_as(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise
    except Exception as error:  # The loaders' errors share no base class.
        raise InputError(f"{name} cannot be read as {kind}: {error}") from None


def mismatch(wanted: Weights, found: Weights) -> str | None:
    """The first way in which stored weights differ from a network's, if any."""
    for name, value in wanted.items():
        if name not in found:
            return f"{name} is missing"
        if found[name].shape != value.shape:
            return f"{name} has shape {list(found[name].shape)}, where {list(value.shape)} is needed"
    return next((f"{name} has no place in the network" for name in found if name not in wanted), None)


def _detr(folder: Path, decoder: str = "detector") -> Weights:
    weights = {}
    for name, value in load_file(folder / hub.WEIGHTS).items():
        for pattern, replacement in _DETR_KEYS:
            name = re.sub(pattern, replacement, name)
        if name == "backbone.encoder.projection.weight":
            value = value.flatten(1)
        name = re.sub(r"^detector", decoder, name)
        weights[name] = value.contiguous(memory_format=torch.channels_last) if value.ndim == 4 else value
    return weights


def _dinov2(folder: Path) -> Weights:
    from transformers import Dinov2Model

    weights = from_pretrained(Dinov2Model, folder).state_dict()
    return {f"backbone.model.{name}": value for name, value in weights.items()}


def _siglip(folder: Path) -> Weights:
    from transformers import SiglipVisionModel

    model = from_pretrained(SiglipVisionModel, folder)
    weights = getattr(model, "vision_model", model).state_dict()
    return {f"backbone.model.{name}": value for name, value in weights.items()}


def from_pretrained(kind: Any, folder: Path) -> Any:
    """Through transformers' loader, which knows how its own keys have been renamed."""
    from transformers.utils import logging

    shown, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()  # It would write to pipes too.
    logging.set_verbosity_error()  # It would list the weights of a checkpoint's other tower.
    try:
        model, report = kind.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
    finally:
        logging.set_verbosity(verbosity)
        if shown:
            logging.enable_progress_bar()
    if report["missing_keys"]:
        raise ValueError(f"{min(report['missing_keys'])} is missing")
    return model
