"""Unpacks a ZIP archive, and only ever within one folder."""

import shutil
import zlib
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile

from rtaformer.core.errors import InputError, located

MAX_FILES, MAX_RATIO, HARMLESS_BYTES = 1_000_000, 200, 2**28


def unpacked(path: Path, folder: Path) -> Path:
    """`folder`, filled from the archive; or `path`, if it is none."""
    if not path.is_file():
        return path
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return path
    with located(path):
        try:
            with ZipFile(path) as archive:
                members = [member for member in archive.infolist() if not member.filename.startswith("__MACOSX/")]
                for name in (PureWindowsPath(member.filename) for member in members):  # It knows both separators.
                    if name.anchor or ".." in name.parts:
                        raise InputError(f"its {name.as_posix()} leads outside the archive's folder")
                size = sum(member.file_size for member in members)
                most = min(max(HARMLESS_BYTES, MAX_RATIO * path.stat().st_size), shutil.disk_usage(folder).free)
                if size > most or len(members) > MAX_FILES:
                    raise InputError(
                        f"it would unpack to {len(members):,} files of {size / 1e9:.1f} GB, which is too much"
                    )
                archive.extractall(folder, members)
        except (BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
            raise InputError(f"the archive is damaged, or cannot be read ({error})") from None
    return folder
