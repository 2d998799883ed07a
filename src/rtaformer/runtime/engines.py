"""What runs a model's `parse` and `refine`. Arrays go in and come out, whatever does the work."""

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Protocol, TypeAlias

import numpy as np
import onnxruntime
import psutil

from rtaformer.core.config import ModelConfig
from rtaformer.core.errors import InputError
from rtaformer.core.frontend import example_inputs
from rtaformer.core.postprocess import Packed, query_layout
from rtaformer.core.preprocess import Arrays
from rtaformer.io.model_store import DETECT, PARSE, REFINE, read_config

Session: TypeAlias = onnxruntime.InferenceSession


class Engine(Protocol):
    """`OnnxEngine`, or `modeling.engine.TorchEngine`."""

    name: str
    config: ModelConfig
    device: str
    batch: int
    """How many frames of a file it likes to be given at once."""

    def detect(self, inputs: Arrays) -> Arrays:
        """For a model with a detector, which is not loaded, nor downloaded, before this is called."""

    def parse(self, inputs: Arrays) -> Packed: ...

    def refine(self, current: Packed, before: Packed) -> Arrays: ...


class OnnxEngine:
    """An exported folder, on the CPU."""

    batch, device = 1, "cpu"

    def __init__(
        self, folder: Path, name: str = "ONNX Runtime, float32", detector: Callable[[], Session] | None = None
    ) -> None:
        self.name, self.config = name, read_config(folder)
        self._detector = cache(detector or partial(session, folder / DETECT))
        self._parse, self._refine = (session(folder / file) for file in (PARSE, REFINE))
        if {one.name for one in self._parse.get_inputs()} != set(example_inputs(self.config)):
            raise InputError(f"{folder}: {PARSE} does not match config.json")
        queries = [self.config.spatial.queries, sum(query_layout(self.config).values())]
        if self._refine.get_inputs()[0].shape[2:] != queries:
            raise InputError(f"{folder}: {REFINE} does not match config.json")

    def detect(self, inputs: Arrays) -> Arrays:
        return _run(self._detector(), inputs)

    def parse(self, inputs: Arrays) -> Packed:
        return _run(self._parse, inputs)["queries"]

    def refine(self, current: Packed, before: Packed) -> Arrays:
        return _run(self._refine, {"current": current, "before": before})


def _run(graph: Session, inputs: Arrays) -> Arrays:
    values = graph.run(None, {name: np.ascontiguousarray(value) for name, value in inputs.items()})
    return {output.name: value for output, value in zip(graph.get_outputs(), values, strict=True)}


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
        session(plain, options)
        plain.unlink()


def _options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads()
    options.log_severity_level = 4
    # Between runs the cores are wanted by the other session and the video decoder.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def session(path: Path, options: onnxruntime.SessionOptions | None = None) -> Session:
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
