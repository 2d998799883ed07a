"""Exports a model for this CPU, with the frozen parts of the starters in 8-bit integers.

Weights get 7 bits, because with 8 the sums overflow on x86 CPUs that lack VNNI.
"""

import gc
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
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from rtaformer.core.config import DetectorConfig
from rtaformer.core.frontend import example_inputs
from rtaformer.core.preprocess import Arrays
from rtaformer.datasets.simulator.clips import Clip
from rtaformer.export.exporter import quietly, write_detector, write_network
from rtaformer.io.model_store import DETECT, PARSE
from rtaformer.modeling.backbones import Backbone
from rtaformer.modeling.checkpoint import load_model
from rtaformer.modeling.pretrained import load_detr

CALIBRATION_FRAMES = 6
LEVELS = 64


def calibration_pixels(size: tuple[int, int] = (320, 240)) -> np.ndarray:
    """Simulated frames with grain. They set the activations' ranges as well as photos do, and need no download."""
    frames = np.array([Clip(0, number).picture(5).resize(size) for number in range(CALIBRATION_FRAMES)])
    grain = np.random.default_rng(0).normal(size=frames.shape) * 2 * np.arange(len(frames))[:, None, None, None]
    return np.ascontiguousarray((frames + grain).clip(0, 255).astype(np.uint8).transpose(0, 3, 1, 2))


@torch.no_grad()
def round_weights(backbone: Backbone, pixels: Tensor) -> None:
    """Round each convolution as the quantiser will, and cancel the mean of the error, which is most of it.

    Each batch norm then goes into its convolution.
    """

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
    for layer in [layer for layer in backbone.model.modules() if hasattr(layer, "convolution")]:
        layer.convolution = fuse_conv_bn_eval(layer.convolution, layer.normalization)
        layer.normalization = nn.Identity()


@torch.no_grad()
def even_channels(backbone: Backbone, pixels: Tensor) -> None:
    """SmoothQuant (Xiao et al., 2023): a norm hands half of each channel's range to the layers that read it."""
    outputs: dict[nn.Module, Tensor] = {}
    inputs: dict[nn.Module, Tensor] = {}
    hooks = [
        layer.register_forward_hook(lambda norm, _, output: outputs.update({norm: output}))
        if isinstance(layer, nn.LayerNorm)
        else layer.register_forward_pre_hook(lambda linear, given: inputs.update({linear: given[0]}))
        for layer in backbone.model.encoder.modules()
        if isinstance(layer, nn.LayerNorm | nn.Linear)
    ]
    backbone.grid(pixels)
    for hook in hooks:
        hook.remove()
    for norm, output in outputs.items():
        weights: list[Tensor] = [linear.get_parameter("weight") for linear, given in inputs.items() if given is output]
        reach = output.abs().amax((0, 1))
        scale = (reach.clamp(min=reach.median()) / torch.cat(weights).abs().amax(0).clamp(min=1e-6)).sqrt()
        for parameter in norm.parameters():
            parameter.div_(scale)
        for weight in weights:
            weight.mul_(scale)


class _ByToken(nn.Module):
    """An MLP's second layer. A few tokens reach it far larger than the rest, so each is brought to one range."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, x: Tensor) -> Tensor:
        reach = x.amax(-1, keepdim=True).clamp(min=0.2)  # GELU is never below -0.17.
        return functional.linear(x / reach, self.weight) * reach + self.bias


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, pixels: np.ndarray, others: Arrays) -> None:
        self.inputs = (others | {"pixels": frame[None]} for frame in pixels)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.inputs, None)


def export_for_cpu(model: Path, objects: Sequence[str], out: Path) -> None:
    """A model without its detector. The paper's own models stay in float32."""
    network = load_model(model, objects)
    config = network.config
    if config.backbone.kind == "detr":
        round_weights(network.backbone, torch.from_numpy(calibration_pixels()))
    elif config.detector:
        even_channels(network.backbone, torch.from_numpy(calibration_pixels(config.picture.size)))
        for block in [block for block in network.backbone.model.encoder.modules() if hasattr(block, "fc2")]:
            block.fc2 = _ByToken(block.fc2)
    out.mkdir()
    write_network(network, out, batches=False)
    del network
    if config.backbone.kind == "detr":
        _quantise_resnet(out / PARSE, example_inputs(config))
    elif config.detector:
        _quantise(quantization.quantize_dynamic, out / PARSE, ["MatMul"], r"backbone\.model\.(encoder|head\.mlp)")


def export_detector_for_cpu(config: DetectorConfig, out: Path) -> None:
    detr = load_detr(config)
    round_weights(detr.backbone, torch.from_numpy(calibration_pixels()))
    out.mkdir()
    write_detector(detr, out, batches=False)
    del detr
    _quantise_resnet(out / DETECT, {})
    _quantise(quantization.quantize_dynamic, out / DETECT, ["MatMul"], r"feedforward|encoder\.projection")


def _quantise_resnet(path: Path, other_inputs: Arrays) -> None:
    """The first convolution stays in float32: rounding it does more harm than all the rest."""
    _quantise(
        quantization.quantize_static,
        path,
        ["Conv", "Relu", "Add"],
        r"\.stages\.",
        calibration_data_reader=_Calibration(calibration_pixels(), other_inputs),
        activation_type=quantization.QuantType.QUInt8,
        extra_options={"CalibMovingAverage": True},  # A typical frame's range is finer than the widest.
    )


def _quantise(quantiser: Callable[..., None], path: Path, kinds: list[str], pattern: str, **options: Any) -> None:
    gc.collect()  # The quantiser holds several copies of the weights; the network's need not be one more.
    nodes = [
        node.name for node in onnx.load(path).graph.node if node.op_type in kinds and re.search(pattern, node.name)
    ]
    with quietly():
        quantiser(
            path,
            path,
            op_types_to_quantize=kinds,
            nodes_to_quantize=nodes,
            per_channel=True,
            reduce_range=True,
            **options,
        )
