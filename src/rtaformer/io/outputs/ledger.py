"""A folder's record of the results that were written into it: a hidden file with a line for each.

Lines are only ever added, so several processes can share it. One that is lost or damaged does no harm: its
file then counts as the user's.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

LEDGER = ".rtaformer-outputs"


class Entry(NamedTuple):
    """Digests."""

    content: str
    """Of the file as it was written."""
    inputs: str
    """Of the command, and the names of its inputs."""
    version: str
    """Of what those inputs held."""
    settings: str = ""
    """Of all else that decided it, from a command that can leave a finished result as it is."""


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def entries(path: Path) -> list[Entry]:
    """How the file came to be as it is now. None, if it is not ours or has been changed."""
    ledger = path.with_name(LEDGER)
    if not ledger.is_file() or path.is_symlink() or not path.is_file():
        return []
    status = ledger.stat()
    named = _read(ledger.absolute(), status.st_size, status.st_mtime_ns).get(_name(path))
    content = file_digest(path) if named else None
    return [entry for entry in named or () if entry.content == content]


def record(path: Path, entry: Entry) -> None:
    # Another user's ledger, as in /tmp, is no reason to fail.
    with suppress(PermissionError), path.with_name(LEDGER).open("a", encoding="ascii") as file:
        file.write("\n" + " ".join((_name(path), *entry)))


def _name(path: Path) -> str:
    return quote(path.name, errors="surrogateescape")


@lru_cache(4)
def _read(ledger: Path, *_stamp: int) -> Mapping[str, Iterable[Entry]]:
    named = defaultdict(list)
    with suppress(PermissionError), ledger.open(encoding="ascii", errors="replace") as file:
        for words in map(str.split, file):
            if len(words) in (4, 5):
                named[words[0]].append(Entry(*words[1:]))
    return named
