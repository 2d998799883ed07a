"""What runs a model's `parse` and `refine`. Arrays go in and come out, whatever does the work."""

import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Protocol, TypeAlias

import numpy as np
import onnxruntime

from rtaformer.core.config import ModelConfig
from rtaformer.core.errors import InputError
from rtaformer.core.frontend import example_inputs
from rtaformer.core.postprocess import Packed, query_layout
from rtaformer.core.preprocess import Arrays, batched
from rtaformer.io.model_store import DETECT, PARSE, REFINE, read_config
from rtaformer.io.workers import cores

Session: TypeAlias = onnxruntime.InferenceSession


class Engine(Protocol):
    """`OnnxEngine`, or `modeling.engine.TorchEngine`."""

    name: str
    config: ModelConfig
    device: str
    batch: int
    """How many frames of a file it likes to be given at once."""
    streams: int
    """How many videos it takes to keep the machine busy."""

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
        self.name, self.config, self.streams = name, read_config(folder), cores()
        self._loading = threading.Lock()
        self._detector = cache(detector or partial(session, folder / DETECT))
        self._parse, self._refine = (session(folder / file) for file in (PARSE, REFINE))
        if {one.name for one in self._parse.get_inputs()} != set(example_inputs(self.config)):
            raise InputError(f"{folder}: {PARSE} does not match config.json")
        queries = [self.config.spatial.queries, sum(query_layout(self.config).values())]
        if self._refine.get_inputs()[0].shape[2:] != queries:
            raise InputError(f"{folder}: {REFINE} does not match config.json")

    def detect(self, inputs: Arrays) -> Arrays:
        with self._loading:
            detector = self._detector()
        return _run(detector, inputs)

    def parse(self, inputs: Arrays) -> Packed:
        return _run(self._parse, inputs)["queries"]

    def refine(self, current: Packed, before: Packed) -> Arrays:
        return _run(self._refine, {"current": current, "before": before})


def _run(graph: Session, inputs: Arrays) -> Arrays:
    """A frame at a time: a CPU gains nothing from a batch."""
    names = [output.name for output in graph.get_outputs()]
    frames = (dict(zip(inputs, frame, strict=True)) for frame in zip(*inputs.values(), strict=True))
    feeds = ({name: np.ascontiguousarray(value[None]) for name, value in frame.items()} for frame in frames)
    return batched([dict(zip(names, graph.run(None, feed), strict=True)) for feed in feeds])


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
    options.intra_op_num_threads = cores()
    options.log_severity_level = 4
    # A thread that waits must leave its core to the other sessions and the video decoder.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def session(path: Path, options: onnxruntime.SessionOptions | None = None) -> Session:
    onnxruntime.disable_telemetry_events()
    try:
        return onnxruntime.InferenceSession(
            path,
            options or _options(),
            providers=["CPUExecutionProvider"],
            # One would turn a ResNet's pooling to bytes, and the other fuse sums into norms. Both end up far slower.
            disabled_optimizers={"QDQPropagationTransformer", "SkipLayerNormFusion"},
        )
    except Exception as error:  # Its errors share no base class.
        raise InputError(f"{path}: missing, damaged or not ONNX ({str(error).splitlines()[0]:.200})") from None
