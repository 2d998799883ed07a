"""Reading text and JSON, and writing new files. Only `outputs` ever replaces one."""

import json
import os
from pathlib import Path
from typing import Any

from rtaformer.core.errors import InputError
from rtaformer.core.schema import parse_json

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


def read_versioned(path: Path, newest: int, what: str) -> tuple[int, dict[str, Any]]:
    """A JSON object of ours: its format version, and the rest."""
    data = parse_json(read_settings(path))
    if not isinstance(data, dict) or "format" not in data:
        raise InputError(f"does not describe an rtaformer {what}")
    return check_format(data.pop("format"), newest), data


def check_format(version: Any, newest: int) -> int:
    if version not in range(1, newest + 1):
        raise InputError(
            f"format {version} is not known to this release, which reads up to {newest}; upgrade rtaformer"
        )
    return int(version)


def write_bytes(path: Path, data: bytes) -> None:
    with path.open("xb") as file:
        file.write(data)


def write_json(path: Path, data: Any) -> None:
    write_bytes(path, (json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode())


def relative_path(path: Path, folder: Path) -> str:
    """How a label or prediction file in `folder` names `path`. No relative path leads to another Windows drive."""
    path, folder = path.resolve(), folder.resolve()
    return printable((Path(os.path.relpath(path, folder)) if path.is_relative_to(folder.anchor) else path).as_posix())


def printable(name: str) -> str:
    """A file's name need not be valid text."""
    return name.encode(errors="replace").decode()
