"""The two ways to run a model's `parse` and `refine`: in PyTorch, or in ONNX Runtime."""

from dataclasses import fields
from pathlib import Path
from typing import Protocol

import onnxruntime
import torch
from torch import Tensor

from rtaformer.config import ModelConfig
from rtaformer.errors import InputError
from rtaformer.folders import PARSE, REFINE, read_config
from rtaformer.model.network import Network
from rtaformer.model.tensors import Queries, Refined
from rtaformer.model.window import Window
from rtaformer.processes import has_bfloat16

GPU_BATCH = 32


class Engine(Protocol):
    name: str
    config: ModelConfig
    device: torch.device
    batch: int
    """How many frames of a file it likes to be given at once."""

    def parse(self, pixels: Tensor, aspect: Tensor) -> Queries: ...

    def refine(self, window: Window) -> Refined: ...


class TorchEngine:
    """On CUDA it takes frames in batches and parses them in bfloat16. Refining is always in float32."""

    def __init__(
        self, network: Network, *, batch: int | None = None, bfloat16: bool | None = None, compile: bool = False
    ) -> None:
        self.network, self.config, self.device = network.eval(), network.config, network.device
        self.batch = batch or (GPU_BATCH if self.device.type == "cuda" else 1)
        self.bfloat16 = has_bfloat16(self.device) if bfloat16 is None else bfloat16
        self.name = (
            f"PyTorch, {self.device.type}, {'bfloat16' if self.bfloat16 else 'float32'}" + ", compiled" * compile
        )
        if compile:
            network.compile_parts()

    @torch.inference_mode()
    def parse(self, pixels: Tensor, aspect: Tensor) -> Queries:
        inputs = (tensor.pin_memory() if self.device.type == "cuda" else tensor for tensor in (pixels, aspect))
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            return self.network.parse(*(tensor.to(self.device, non_blocking=tensor.is_pinned()) for tensor in inputs))

    @torch.inference_mode()
    def refine(self, window: Window) -> Refined:
        return self.network.refine(window)


class OnnxEngine:
    """An exported folder, on the CPU."""

    batch, device = 1, torch.device("cpu")

    def __init__(self, folder: Path, name: str = "ONNX Runtime, float32") -> None:
        self.name, self.config = name, read_config(folder)
        self._parse, self._refine = (_session(folder / file) for file in (PARSE, REFINE))
        if self._refine.get_inputs()[0].shape[2:] != [self.config.spatial.queries, sum(Queries.widths(self.config))]:
            raise InputError(f"{folder}: {REFINE} does not match config.json")

    def parse(self, pixels: Tensor, aspect: Tensor) -> Queries:
        (packed,) = self._parse.run(None, {"pixels": pixels.contiguous().numpy(), "aspect": aspect.numpy()})
        return Queries.unpack(torch.from_numpy(packed), self.config)

    def refine(self, window: Window) -> Refined:
        inputs = {"current": window.current.pack(), "before": window.previous.pack()}
        names = [
            output.name for output in self._refine.get_outputs() if output.name in {f.name for f in fields(Refined)}
        ]
        values = self._refine.run(names, {name: tensor.numpy() for name, tensor in inputs.items()})
        return Refined(**dict(zip(names, map(torch.from_numpy, values), strict=True)))


def _session(path: Path) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()  # which heeds OMP_NUM_THREADS
    options.log_severity_level = 4
    # Between runs the cores are wanted by the other session and the video decoder.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        # That optimiser would turn a ResNet's pooling to bytes, in a layout where it is ten times slower.
        return onnxruntime.InferenceSession(
            path, options, providers=["CPUExecutionProvider"], disabled_optimizers={"QDQPropagationTransformer"}
        )
    except Exception as error:  # Its errors share no base class.
        raise InputError(f"{path}: missing, damaged or not ONNX ({str(error).splitlines()[0]:.200})") from None
