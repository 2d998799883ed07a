"""Where files are written before they take their names, so that a reader sees all of one or none of it."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

SCRATCH = ".rtaformer-*.part"


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """An empty, hidden folder inside `folder`. If the process is killed, the next one to write there removes it."""
    folder.mkdir(parents=True, exist_ok=True)
    sweep(folder)
    part = folder / SCRATCH.replace("*", secrets.token_hex(6))
    try:
        part.mkdir()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from None
    try:
        with FileLock(part / "lock"):
            (part / "new").mkdir()  # Only now, so that `sweep` never meets one that is yet to be locked.
            yield part / "new"
    finally:
        shutil.rmtree(part, ignore_errors=True)


def sweep(folder: Path) -> None:
    """Remove the scratch folders of dead processes. The system frees a lock however its holder ends."""
    for new in list(folder.glob(f"{SCRATCH}/new")):
        with suppress(OSError):
            with FileLock(new.with_name("lock"), timeout=0):
                pass
            shutil.rmtree(new.parent)


def flush(path: Path) -> None:
    """Have a file, or a folder's files, on the disk, so that a power failure cannot leave a name with nothing."""
    for file in filter(Path.is_file, (path, *path.rglob("*"))):
        with file.open("rb+") as opened:
            os.fsync(opened.fileno())


@contextmanager
def atomic(path: Path, within: Path | None = None) -> Iterator[Path]:
    """Yield a name to write to, which becomes `path` if the block succeeds.

    It asks no questions, so it is only for a name that is known to be ours: a cache's entry, or a run's state.
    The scratch folder goes `within` another folder of the same disk, if `path` has too many neighbours to list.
    """
    with scratch(within or path.parent) as folder:
        yield folder / path.name
        path.parent.mkdir(parents=True, exist_ok=True)
        (folder / path.name).replace(path)
