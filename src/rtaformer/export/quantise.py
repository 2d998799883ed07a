"""Exports a model whose ResNet runs in 8-bit integers.

Weights get 7 bits, because with 8 the sums overflow on x86 CPUs that lack VNNI.
"""

import gc
import logging
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from rtaformer.core.preprocess import Arrays, no_pairs
from rtaformer.datasets.simulator.clips import Clip
from rtaformer.export.exporter import export
from rtaformer.io.model_store import PARSE, read_config
from rtaformer.modeling.backbones import Backbone
from rtaformer.modeling.checkpoint import load_model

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
    def __init__(self, pixels: np.ndarray, given: Arrays) -> None:
        self.inputs = ({"pixels": frame[None], "aspect": np.ones(1, np.float32), **given} for frame in pixels)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.inputs, None)


def _export_rounded(model: Path, out: Path, pixels: np.ndarray) -> None:
    network = load_model(model)
    round_weights(network.backbone, torch.from_numpy(pixels))
    export(network, out)


def export_quantised(model: Path, out: Path) -> None:
    """The first convolution stays in float32: rounding it does more harm than all the rest."""
    pixels, path = calibration_pixels(), out / PARSE
    _export_rounded(model, out, pixels)
    gc.collect()  # The quantiser holds several copies of the weights; the network's need not be one more.
    kinds = ["Conv", "Relu", "Add"]
    resnet = [node.name for node in onnx.load(path).graph.node if node.op_type in kinds and "/stages." in node.name]
    logging.disable(logging.WARNING)  # It advises, through the root logger, a step that the exporter has done.
    try:
        quantization.quantize_static(
            path,
            path,
            _Calibration(pixels, no_pairs(read_config(model))),
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=kinds,
            nodes_to_quantize=resnet,
            per_channel=True,
            reduce_range=True,
            extra_options={"CalibMovingAverage": True},  # A typical frame's range is finer than the widest.
        )
    finally:
        logging.disable(logging.NOTSET)
