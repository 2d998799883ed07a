"""Reading text, and writing outputs so that a reader sees all of one or none of it."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rtaformer.errors import InputError

MAX_SETTINGS_BYTES = 16 * 2**20


def decode(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save the file as UTF-8") from None


def read_settings(path: Path) -> str:
    """The text of a configuration or vocabulary file."""
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise InputError(f"larger than {MAX_SETTINGS_BYTES >> 20} MB, so not a settings file")
    return decode(path.read_bytes())


def read_versioned(path: Path, known: int, what: str) -> dict[str, Any]:
    """A JSON object of ours, less its format version."""
    try:
        data = json.loads(read_settings(path))
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON ({error})") from None
    if not isinstance(data, dict) or "format" not in data:
        raise InputError(f"does not describe an rtaformer {what}")
    if (version := data.pop("format")) != known:
        raise InputError(f"format {version} is not known to this release; upgrade rtaformer")
    return data


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a name to write a file or a new folder to. It becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """`atomic` for a folder, which must not be there yet or be empty."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not an empty folder; choose another --out")
    with atomic(path.resolve()) as draft:
        draft.mkdir()
        yield draft


def write_bytes(path: Path, data: bytes) -> None:
    """Atomic, and on the disk before it takes the place of what was there."""
    with atomic(path) as draft, draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write_json(path: Path, data: Any) -> None:
    write_bytes(path, (json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode())


def relative_path(path: Path, folder: Path) -> str:
    """How a label or prediction file in `folder` names `path`."""
    return printable(Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix())


def printable(name: str) -> str:
    """A file's name need not be valid text."""
    return name.encode(errors="replace").decode()
