"""Exports a model for this CPU, with its ResNet or its SigLIP in 8-bit integers.

Weights get 7 bits, because with 8 the sums overflow on x86 CPUs that lack VNNI.
"""

import gc
import logging
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from rtaformer.core.config import DetectorConfig
from rtaformer.core.frontend import example_inputs
from rtaformer.core.preprocess import Arrays
from rtaformer.datasets.simulator.clips import Clip
from rtaformer.export.exporter import write_detector, write_network
from rtaformer.io.model_store import DETECT, PARSE
from rtaformer.modeling.backbones import Backbone
from rtaformer.modeling.checkpoint import load_model
from rtaformer.modeling.pretrained import load_detr

CALIBRATION_FRAMES = 6
LEVELS = 64


def calibration_pixels() -> np.ndarray:
    """Simulated frames with grain. They set the activations' ranges as well as photos do, and need no download."""
    frames = np.array([Clip(0, number).picture(5).resize((320, 240)) for number in range(CALIBRATION_FRAMES)])
    grain = np.random.default_rng(0).normal(size=frames.shape) * 2 * np.arange(len(frames))[:, None, None, None]
    return np.ascontiguousarray((frames + grain).clip(0, 255).astype(np.uint8).transpose(0, 3, 1, 2))


@torch.no_grad()
def round_weights(backbone: Backbone, pixels: Tensor) -> None:
    """Round each convolution as the quantiser will, and cancel the mean of the error, which is most of it."""

    def correct(layer: nn.Module, inputs: tuple[Tensor], convolution: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        assert norm.running_mean is not None
        step = convolution.weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12) / LEVELS
        error = (convolution.weight / step).round() * step - convolution.weight
        convolution.weight += error
        norm.running_mean += error.sum((2, 3)) @ inputs[0].mean((0, 2, 3))

    hooks = [
        layer.register_forward_pre_hook(partial(correct, convolution=parts["convolution"], norm=parts["normalization"]))
        for name, layer in backbone.named_modules()
        if ".stages." in name and "convolution" in (parts := dict(layer.named_children()))
    ]
    backbone.grid(pixels)
    for hook in hooks:
        hook.remove()


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, pixels: np.ndarray, others: Arrays) -> None:
        self.inputs = (others | {"pixels": frame[None]} for frame in pixels)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.inputs, None)


def export_for_cpu(model: Path, objects: Sequence[str], out: Path) -> None:
    """A model without its detector. A DINOv2 stays in float32."""
    network = load_model(model, objects)
    config = network.config
    if config.backbone.kind == "detr":
        round_weights(network.backbone, torch.from_numpy(calibration_pixels()))
    out.mkdir()
    write_network(network, out)
    del network
    if config.backbone.kind == "detr":
        _quantise_resnet(out / PARSE, example_inputs(config))
    elif config.backbone.kind == "siglip":
        _quantise_transformer(out / PARSE)


def export_detector_for_cpu(config: DetectorConfig, out: Path) -> None:
    detr = load_detr(config)
    round_weights(detr.backbone, torch.from_numpy(calibration_pixels()))
    out.mkdir()
    write_detector(detr, out)
    del detr
    _quantise_resnet(out / DETECT, {})


def _quantise_resnet(path: Path, other_inputs: Arrays) -> None:
    """The first convolution stays in float32: rounding it does more harm than all the rest."""
    _quantise(
        quantization.quantize_static,
        path,
        ["Conv", "Relu", "Add"],
        r"/stages\.",
        calibration_data_reader=_Calibration(calibration_pixels(), other_inputs),
        activation_type=quantization.QuantType.QUInt8,
        extra_options={"CalibMovingAverage": True},  # A typical frame's range is finer than the widest.
    )


def _quantise_transformer(path: Path) -> None:
    """Each MLP's second layer stays in float32, as a few of its inputs are far larger than the rest."""
    _quantise(quantization.quantize_dynamic, path, ["MatMul"], r"/encoder/layers\.\d+/.*(_proj|fc1)/")


def _quantise(quantiser: Callable[..., None], path: Path, kinds: list[str], pattern: str, **options: Any) -> None:
    gc.collect()  # The quantiser holds several copies of the weights; the network's need not be one more.
    nodes = [
        node.name for node in onnx.load(path).graph.node if node.op_type in kinds and re.search(pattern, node.name)
    ]
    logging.disable(logging.WARNING)  # It advises, through the root logger, a step that the exporter has done.
    try:
        quantiser(
            path,
            path,
            op_types_to_quantize=kinds,
            nodes_to_quantize=nodes,
            per_channel=True,
            reduce_range=True,
            **options,
        )
    finally:
        logging.disable(logging.NOTSET)
