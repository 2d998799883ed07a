"""What runs a model's `parse` and `refine`. Arrays go in and come out, whatever does the work."""

import os
from pathlib import Path
from typing import Protocol

import numpy as np
import onnxruntime
import psutil

from rtaformer.core.config import ModelConfig
from rtaformer.core.errors import InputError
from rtaformer.core.postprocess import Packed, query_layout
from rtaformer.core.preprocess import Arrays, no_pairs
from rtaformer.io.model_store import PARSE, REFINE, read_config


class Engine(Protocol):
    """`OnnxEngine`, or `modeling.engine.TorchEngine`."""

    name: str
    config: ModelConfig
    device: str
    batch: int
    """How many frames of a file it likes to be given at once."""

    def parse(self, inputs: Arrays) -> Packed: ...

    def refine(self, current: Packed, before: Packed) -> Arrays: ...


class OnnxEngine:
    """An exported folder, on the CPU."""

    batch, device = 1, "cpu"

    def __init__(self, folder: Path, name: str = "ONNX Runtime, float32") -> None:
        self.name, self.config = name, read_config(folder)
        self._parse, self._refine = (_session(folder / file) for file in (PARSE, REFINE))
        if {one.name for one in self._parse.get_inputs()} != {"pixels", "aspect", *no_pairs(self.config)}:
            raise InputError(f"{folder}: {PARSE} does not match config.json")
        queries = [self.config.spatial.queries, sum(query_layout(self.config).values())]
        if self._refine.get_inputs()[0].shape[2:] != queries:
            raise InputError(f"{folder}: {REFINE} does not match config.json")

    def parse(self, inputs: Arrays) -> Packed:
        return self._parse.run(None, {name: np.ascontiguousarray(value) for name, value in inputs.items()})[0]

    def refine(self, current: Packed, before: Packed) -> Arrays:
        values = self._refine.run(None, {"current": current, "before": before})
        return {output.name: value for output, value in zip(self._refine.get_outputs(), values, strict=True)}


def threads() -> int:
    """As PyTorch counts them: `OMP_NUM_THREADS`, or else the physical cores that this process may use."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    return min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores


def optimise(folder: Path) -> None:
    """Rewrite an export with the optimisations that suit any CPU, and its weights apart, so that it loads quickly."""
    for path in sorted(folder.glob("*.onnx")):
        options, plain = _options(), path.rename(path.with_suffix(".plain"))
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(path)
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", f"{path.stem}.data")
        _session(plain, options)
        plain.unlink()


def _options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads()
    options.log_severity_level = 4
    # Between runs the cores are wanted by the other session and the video decoder.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def _session(path: Path, options: onnxruntime.SessionOptions | None = None) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    try:
        return onnxruntime.InferenceSession(
            path,
            options or _options(),
            providers=["CPUExecutionProvider"],
            # It would turn a ResNet's pooling to bytes, in a layout where it is ten times slower.
            disabled_optimizers={"QDQPropagationTransformer"},
        )
    except Exception as error:  # Its errors share no base class.
        raise InputError(f"{path}: missing, damaged or not ONNX ({str(error).splitlines()[0]:.200})") from None
