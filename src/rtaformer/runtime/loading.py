"""Chooses the fastest engine for a model. PyTorch is imported here alone, and only if there is no other way."""

import ctypes
from contextlib import suppress
from pathlib import Path

from rtaformer.core.errors import needs_pytorch
from rtaformer.io.model_store import is_export, read_config
from rtaformer.io.progress import console
from rtaformer.runtime.engines import Engine, OnnxEngine
from rtaformer.runtime.onnx_cache import prepared


def load_engine(folder: Path, device: str | None = None, eager: bool = False) -> Engine:
    if is_export(folder):
        return OnnxEngine(folder)
    backbone = read_config(folder).backbone
    with needs_pytorch("a model that is not an export", ", or give the folder that `rtaformer export` makes elsewhere"):
        # A backbone in a folder can change under its name, so nothing made from it is kept.
        if not eager and not Path(backbone.id).is_dir() and _is_cpu(device):
            int8 = backbone.kind == "detr"
            try:
                return prepared(folder, _quantise if int8 else _export, "int8" if int8 else "float32")
            except (OSError, RuntimeError) as error:
                console.print(f"Running in PyTorch, which is slower, as the model could not be prepared: {error}")
        return _in_pytorch(folder, device)


def _is_cpu(device: str | None) -> bool:
    if device == "cpu" or (device is None and not _has_gpu_driver()):
        return True
    from rtaformer.modeling.devices import choose_device

    return choose_device(device).type == "cpu"


def _has_gpu_driver() -> bool:
    """Without one, PyTorch would take seconds to say that there is no CUDA or ROCm device."""
    for library in ("libcuda.so.1", "nvcuda.dll"):
        with suppress(OSError):
            return bool(ctypes.CDLL(library))
    return Path("/dev/kfd").exists()


def _in_pytorch(folder: Path, device: str | None) -> Engine:
    from rtaformer.modeling.checkpoint import load_model
    from rtaformer.modeling.devices import choose_device
    from rtaformer.modeling.engine import TorchEngine

    return TorchEngine(load_model(folder).to(choose_device(device)))


def _export(folder: Path, out: Path) -> None:
    from rtaformer.export.exporter import export
    from rtaformer.modeling.checkpoint import load_model

    export(load_model(folder), out)


def _quantise(folder: Path, out: Path) -> None:
    from rtaformer.export.quantise import export_quantised

    export_quantised(folder, out)
