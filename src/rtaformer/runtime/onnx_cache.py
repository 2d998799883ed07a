"""Keeps the exports that were made to run models on this CPU."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import onnxruntime
from filelock import FileLock
from huggingface_hub.constants import HF_ASSETS_CACHE

from rtaformer.core.errors import InputError
from rtaformer.io.outputs.ledger import digest, file_digest
from rtaformer.io.outputs.scratch import atomic, sweep
from rtaformer.io.progress import console
from rtaformer.runtime.engines import optimise

T = TypeVar("T")

KEPT = 6
"""How many prepared models and detectors the cache holds. The least recently used goes first."""
CODE = (
    "modeling/**/*.py",
    "export/*.py",
    "runtime/engines.py",
    "core/postprocess.py",
    "core/phrases.py",
    "core/coco.py",
    "io/hub.py",
    "io/migrations.py",
)
"""What decides the export of a model folder."""


def cache_folder() -> Path:
    """Beside the downloaded backbones by default, so that it moves with `HF_HOME`."""
    return Path(os.environ.get("RTAFORMER_CACHE") or Path(HF_ASSETS_CACHE, "rtaformer"), "prepared")


def prepared(made_from: Sequence[object], export: Callable[[Path], None], load: Callable[[Path], T]) -> T:
    """A good entry needs no writing, so the cache may be read-only. A missing or damaged one is made anew."""
    code = [file_digest(path) for pattern in CODE for path in sorted(Path(__file__).parents[1].glob(pattern))]
    entry = cache_folder() / digest(onnxruntime.__version__, *made_from, *code)

    def use() -> T:
        loaded = load(entry)
        with suppress(OSError):
            os.utime(entry)
        sweep(entry.parent)
        return loaded

    with suppress(InputError, OSError):
        return use()
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.parent / ".lock"):  # Several processes may start at once.
        with suppress(InputError, OSError):
            return use()
        shutil.rmtree(entry, ignore_errors=True)
        if console.is_terminal:  # A spinner would hide the downloads' progress bars.
            console.print("Preparing the model for this CPU, once")
        with atomic(entry) as draft:
            export(draft)
            optimise(draft)
        loaded = use()
        for old in sorted(entry.parent.glob("[0-9a-f]" * 32), key=lambda path: -path.stat().st_mtime)[KEPT:]:
            shutil.rmtree(old, ignore_errors=True)
    return loaded
