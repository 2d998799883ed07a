"""Chooses the fastest engine for a model, and keeps what had to be prepared for it."""

import os
import shutil
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import torch
from filelock import FileLock
from huggingface_hub.constants import HF_ASSETS_CACHE

from rtaformer import hub
from rtaformer.checkpoint import load_model
from rtaformer.errors import InputError
from rtaformer.folders import PARSE, read_config
from rtaformer.inference.engines import Engine, OnnxEngine, TorchEngine
from rtaformer.inference.export import export
from rtaformer.outputs.ledger import digest, file_digest
from rtaformer.outputs.scratch import atomic, sweep
from rtaformer.progress import console

KEPT = 4
"""How many prepared models the cache holds. The least recently used goes first."""


def cache_folder() -> Path:
    """Beside the downloaded backbones by default, so that it moves with `HF_HOME`."""
    return Path(os.environ.get("RTAFORMER_CACHE") or Path(HF_ASSETS_CACHE, "rtaformer"), "prepared")


def load_engine(folder: Path, device: torch.device, eager: bool = False) -> Engine:
    if (folder / PARSE).exists():
        return OnnxEngine(folder)
    config = read_config(folder)
    # A backbone in a folder can change under its name, so nothing made from it is kept.
    if not eager and device.type == "cpu" and not Path(config.backbone.id).is_dir():
        name = f"ONNX Runtime, {'int8' if config.borrows_detector else 'float32'}"
        try:
            return _prepared(folder, name)
        except (OSError, RuntimeError) as error:
            console.print(f"Running in PyTorch, which is slower, as the model could not be prepared: {error}")
    return TorchEngine(load_model(folder).to(device))


def _prepared(folder: Path, name: str) -> OnnxEngine:
    """A good entry needs no writing, so the cache may be read-only. A missing or damaged one is made anew."""
    entry = cache_folder() / _key(folder)
    with suppress(InputError, OSError):
        return _use(entry, name)
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.parent / ".lock"):  # Several processes may start at once.
        with suppress(InputError, OSError):
            return _use(entry, name)
        shutil.rmtree(entry, ignore_errors=True)
        _prepare(folder, entry)
        engine = _use(entry, name)
        for old in sorted(entry.parent.glob("[0-9a-f]" * 32), key=lambda path: -path.stat().st_mtime)[KEPT:]:
            shutil.rmtree(old, ignore_errors=True)
    return engine


def _use(entry: Path, name: str) -> OnnxEngine:
    engine = OnnxEngine(entry, name)
    with suppress(OSError):
        os.utime(entry)
    sweep(entry.parent)
    return engine


def _key(folder: Path) -> str:
    package = Path(__file__).parents[1]
    code = [
        *sorted(package.glob("model/*.py")),
        package / "hub.py",
        package / "inference/export.py",
        package / "inference/quantise.py",
    ]
    return digest(version("onnxruntime"), *map(file_digest, (folder / hub.CONFIG, folder / hub.WEIGHTS, *code)))


def _prepare(folder: Path, prepared: Path) -> None:
    with console.status("Preparing the model for this CPU, once"), atomic(prepared) as draft:
        if read_config(folder).borrows_detector:
            from rtaformer.inference.quantise import export_quantised

            export_quantised(folder, draft)
        else:
            export(load_model(folder), draft)
