"""Reading text and JSON, and writing new files. Only `outputs` ever replaces one."""

import json
import os
from pathlib import Path
from typing import Any

import jiter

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


def parse_json(text: str) -> Any:
    """Unlike `json.loads`, it refuses a key that is given twice, and endless nesting."""
    try:
        return jiter.from_json(text.encode(), catch_duplicate_keys=True)
    except ValueError as error:
        cause = str(error).replace("Detected duplicate key", "an object has a duplicate key,")
        cause = cause if "\n" in text else cause.replace(" line 1 column", " column")
        raise InputError(f"not valid JSON ({cause})") from None


def read_versioned(path: Path, known: int, what: str) -> dict[str, Any]:
    """A JSON object of ours, less its format version."""
    data = parse_json(read_settings(path))
    if not isinstance(data, dict) or "format" not in data:
        raise InputError(f"does not describe an rtaformer {what}")
    if (version := data.pop("format")) != known:
        raise InputError(f"format {version} is not known to this release; upgrade rtaformer")
    return data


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
