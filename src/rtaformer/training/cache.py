"""What a run keeps on disk to save work: decoded frames, backbone features and parsed queries.

Every entry is a file named by a digest of all that it was made from, so a stale one is never read.
"""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

import torch
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from rtaformer.core.errors import InputError, located
from rtaformer.core.graph import SceneGraph
from rtaformer.datasets.sources import check_size, read_pictures
from rtaformer.io.frame import FULL_SIZE, full_size
from rtaformer.io.inputs import is_picture
from rtaformer.io.outputs.scratch import atomic, sweep
from rtaformer.io.pictures import read_picture
from rtaformer.io.progress import track
from rtaformer.modeling.tensors import Tensors
from rtaformer.training.views import View

T = TypeVar("T", bound=Tensors)

VERSION = 1
"""Raise it when the code makes something else of the same pictures and weights."""
READER = 2
"""Raise it when the code makes another picture of the same file."""
_WIDE = {"tokens", "detections", "pair", "relation"}  # Stored in half precision.


def digest(*parts: object, weights: Iterable[Tensor] = ()) -> str:
    total = hashlib.blake2b(repr((VERSION, parts)).encode(), digest_size=16)
    for tensor in weights:
        total.update(tensor.detach().cpu().contiguous().numpy().data)
    return total.hexdigest()


def frame_digest(graph: SceneGraph, *more: object) -> str:
    assert graph.source
    status = graph.source.stat()
    source = graph.source.absolute()
    held = _folder_digest(source, status.st_mtime_ns) if source.is_dir() else None
    return digest(READER, str(source), status.st_size, status.st_mtime_ns, held, graph.frame, *more)


@cache
def _folder_digest(folder: Path, _changed: int) -> str:
    """A folder's own time of change misses a picture that was overwritten in place. It is listed once a process."""
    files = sorted(filter(Path.is_file, folder.iterdir()))
    return digest([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files])


def require_space(folder: Path, needed: int, what: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if needed > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{folder}: {what} would take {needed / 1e9:.1f} GB and {free / 1e9:.1f} GB is free; "
            "free some space, or put --cache on another disk"
        )


def clear(folder: Path) -> None:
    """Remove a cache's entries, and the folders that this leaves empty. Anything else in them stays."""
    sweep(folder)
    for part in folder.glob("*"):
        if re.fullmatch(r"frames|(features|queries)-[0-9a-f]{32}", part.name):
            for entry in part.glob("[0-9a-f]" * 32 + ".*"):
                entry.unlink()
            with suppress(OSError):
                part.rmdir()
    with suppress(OSError):
        folder.rmdir()


class Pictures:
    """Any labelled frame's picture, without seeking: videos are decoded once, and their frames stored."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "frames"

    def _path(self, graph: SceneGraph) -> Path:
        assert graph.source
        return graph.source if is_picture(graph.source) else self.folder / f"{frame_digest(graph)}.png"

    def prepare(self, graphs: Sequence[SceneGraph]) -> list[SceneGraph]:
        """Store the frames that are not files yet. Returns the lines, each with its picture's size."""
        missing = [graph for graph in graphs if graph.source and not self._path(graph).exists()]
        sizes = (graph.size or (640, 480) for graph in missing)
        require_space(self.folder, sum(2 * width * height for width, height in sizes), "the decoded frames")
        for graph, picture in track(read_pictures(missing), "Decoding frames", len(missing)):
            notes = PngInfo()
            if FULL_SIZE in picture.info:
                notes.add_text(FULL_SIZE, picture.info[FULL_SIZE])
            with atomic(self._path(graph), within=self.folder.parent) as draft:
                picture.save(draft, "PNG", compress_level=1, pnginfo=notes)
        return [replace(g, size=full_size(self.read(g))) if g.source and g.size is None else g for g in graphs]

    def read(self, graph: SceneGraph) -> Image.Image:
        with located(graph.origin):
            return check_size(graph, read_picture(self._path(graph)))


class TensorCache(Generic[T]):
    """One memory-mapped safetensors file per frame and view, made when it is first asked for."""

    def __init__(
        self,
        folder: Path,
        kind: type[T],
        make: Callable[[Sequence[SceneGraph], View], T],
        told: Callable[[SceneGraph, View], object],
        run: int = 1,
    ) -> None:
        """`told` gives whatever `make` takes from a frame's label. It makes a video's frames `run` at a time.

        The runs are fixed, so an entry never depends on which frame was asked for first.
        """
        self.folder, self.kind, self.make, self.told, self.run = folder, kind, make, told, run

    def get(self, video: Sequence[SceneGraph], frame: int, view: View) -> T:
        try:
            stored = load_file(self._path(video[frame], view))
        except (FileNotFoundError, SafetensorError):  # Not made yet, or cut short by a power failure.
            graphs = video[frame - frame % self.run :][: self.run]
            made = self.make(graphs, view).to(torch.device("cpu"))
            stored = [self._store(graph, view, made[row]) for row, graph in enumerate(graphs)][frame % self.run]
        return self.kind(**{name: value.float() for name, value in stored.items()})

    def _store(self, graph: SceneGraph, view: View, made: T) -> dict[str, Tensor]:
        stored = {n: (v.half() if n in _WIDE else v.float()).contiguous().clone() for n, v in made.items().items()}
        with atomic(self._path(graph, view), within=self.folder.parent) as draft:
            draft.write_bytes(save(stored))
        return stored

    def reserve(self, example: Sequence[SceneGraph], entries: int) -> None:
        """Refuse to start unless the disk has room for this many entries."""
        self.get(example, 0, View())
        made = sum(1 for _ in self.folder.iterdir())
        size = self._path(example[0], View()).stat().st_size
        require_space(self.folder, (entries - made) * size, f"the cache of {self.kind.__name__.lower()}")

    def _path(self, graph: SceneGraph, view: View) -> Path:
        return self.folder / f"{frame_digest(graph, view, self.told(graph, view))}.safetensors"
