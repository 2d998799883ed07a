"""Turns the borrowed detector in an exported `parse.onnx` to 8-bit integers."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnxruntime import quantization

from rtaformer.data.simulator.clips import Clip

CALIBRATION_FRAMES = 8


class _Pictures(quantization.CalibrationDataReader):  # type: ignore[misc]
    """Simulated frames with grain, to set the activations' ranges. They need no download and never change."""

    def __init__(self) -> None:
        self.numbers = iter(range(CALIBRATION_FRAMES))

    def get_next(self) -> dict[str, np.ndarray] | None:
        if (number := next(self.numbers, None)) is None:
            return None
        pixels = np.asarray(Clip(0, number).picture(5)).transpose(2, 0, 1)[None]
        grainy = pixels + np.random.default_rng(number).normal(0, 2 * number, pixels.shape)
        return {"pixels": grainy.clip(0, 255).astype(np.uint8), "aspect": np.ones(1, np.float32)}


def quantise(path: Path) -> None:
    """In place. Weights get 7 bits, because with 8 the sums overflow on CPUs that lack VNNI."""
    nodes = onnx.load(path).graph.node
    backbone = [
        node.name for node in nodes if node.op_type in ("Conv", "Relu", "Add", "MaxPool") and "backbone" in node.name
    ]
    del nodes
    with TemporaryDirectory(dir=path.parent) as scratch:
        logging.disable(logging.WARNING)  # It advises, through the root logger, a step that the exporter has done.
        try:
            quantization.quantize_static(
                path,
                Path(scratch, path.name),
                _Pictures(),
                per_channel=True,
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=backbone,
            )
        finally:
            logging.disable(logging.NOTSET)
        Path(scratch, path.name).replace(path)
