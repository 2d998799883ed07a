"""Chooses the fastest engine for a model. PyTorch is imported here alone, and only if there is no other way."""

import ctypes
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path

from rtaformer.core.config import DetectorConfig, ModelConfig
from rtaformer.core.errors import InputError, needs_pytorch
from rtaformer.io import hub
from rtaformer.io.model_store import DETECT, is_export, read_config
from rtaformer.io.outputs.ledger import file_digest
from rtaformer.io.progress import console
from rtaformer.runtime.engines import Engine, OnnxEngine, Session, session
from rtaformer.runtime.onnx_cache import prepared


def load_engine(folder: Path, device: str | None = None, eager: bool = False, objects: Sequence[str] = ()) -> Engine:
    stored = read_config(folder)
    config = stored.with_objects(objects)
    objects = config.vocabulary.objects[len(stored.vocabulary.objects) :]
    if is_export(folder):
        if objects:
            raise InputError(f"{folder} is an export, whose names are fixed; give --objects to `rtaformer export`")
        return OnnxEngine(folder)
    # A backbone in a folder can change under its name, so nothing made from it is kept.
    keeps = not any(Path(part.id).is_dir() for part in (config.backbone, config.detector) if part)
    with _needs_pytorch():
        # So can a plug-in.
        if not eager and keeps and not config.plugins and _is_cpu(device):
            try:
                return _prepared_engine(folder, config, objects)
            except (OSError, RuntimeError) as error:
                console.print(f"Running in PyTorch, which is slower, as the model could not be prepared: {error}")
        return _in_pytorch(folder, device, objects)


def _needs_pytorch() -> AbstractContextManager[None]:
    return needs_pytorch(
        "a model that is not an export", ", or give the folder that `rtaformer export` makes elsewhere"
    )


def _prepared_engine(folder: Path, config: ModelConfig, objects: Sequence[str]) -> OnnxEngine:
    def detector() -> Session:
        assert config.detector
        with _needs_pytorch():
            made_from = config.detector.id, config.detector.revision
            return prepared(
                made_from, partial(_export_detector, config.detector), lambda entry: session(entry / DETECT)
            )

    name = f"ONNX Runtime, {'int8' if config.detector or config.backbone.kind == 'detr' else 'float32'}"
    made_from = *(file_digest(folder / file) for file in (hub.CONFIG, hub.WEIGHTS)), *objects
    return prepared(made_from, partial(_export, folder, objects), lambda entry: OnnxEngine(entry, name, detector))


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


def _in_pytorch(folder: Path, device: str | None, objects: Sequence[str]) -> Engine:
    from rtaformer.modeling.checkpoint import load_model
    from rtaformer.modeling.devices import choose_device
    from rtaformer.modeling.engine import TorchEngine

    return TorchEngine(load_model(folder, objects).to(choose_device(device)))


def _export(folder: Path, objects: Sequence[str], out: Path) -> None:
    from rtaformer.export.quantise import export_for_cpu

    export_for_cpu(folder, objects, out)


def _export_detector(config: DetectorConfig, out: Path) -> None:
    from rtaformer.export.quantise import export_detector_for_cpu

    export_detector_for_cpu(config, out)
