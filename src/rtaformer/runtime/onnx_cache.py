"""Keeps the exports that were made to run models on this CPU."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import onnxruntime
from filelock import FileLock
from huggingface_hub.constants import HF_ASSETS_CACHE

from rtaformer.core.errors import InputError
from rtaformer.io import hub
from rtaformer.io.outputs.ledger import digest, file_digest
from rtaformer.io.outputs.scratch import atomic, sweep
from rtaformer.io.progress import console
from rtaformer.runtime.engines import OnnxEngine, optimise

KEPT = 4
"""How many prepared models the cache holds. The least recently used goes first."""
CODE = "modeling/**/*.py", "export/*.py", "runtime/engines.py", "core/postprocess.py", "io/hub.py", "io/migrations.py"
"""What decides the export of a model folder."""


def cache_folder() -> Path:
    """Beside the downloaded backbones by default, so that it moves with `HF_HOME`."""
    return Path(os.environ.get("RTAFORMER_CACHE") or Path(HF_ASSETS_CACHE, "rtaformer"), "prepared")


def prepared(folder: Path, export: Callable[[Path, Path], None], precision: str) -> OnnxEngine:
    """A good entry needs no writing, so the cache may be read-only. A missing or damaged one is made anew."""
    entry = cache_folder() / _key(folder)
    with suppress(InputError, OSError):
        return _use(entry, precision)
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.parent / ".lock"):  # Several processes may start at once.
        with suppress(InputError, OSError):
            return _use(entry, precision)
        shutil.rmtree(entry, ignore_errors=True)
        with console.status("Preparing the model for this CPU, once"), atomic(entry) as draft:
            export(folder, draft)
            optimise(draft)
        engine = _use(entry, precision)
        for old in sorted(entry.parent.glob("[0-9a-f]" * 32), key=lambda path: -path.stat().st_mtime)[KEPT:]:
            shutil.rmtree(old, ignore_errors=True)
    return engine


def _use(entry: Path, precision: str) -> OnnxEngine:
    engine = OnnxEngine(entry, f"ONNX Runtime, {precision}")
    with suppress(OSError):
        os.utime(entry)
    sweep(entry.parent)
    return engine


def _key(folder: Path) -> str:
    code = [path for pattern in CODE for path in sorted(Path(__file__).parents[1].glob(pattern))]
    return digest(onnxruntime.__version__, *map(file_digest, (folder / hub.CONFIG, folder / hub.WEIGHTS, *code)))
