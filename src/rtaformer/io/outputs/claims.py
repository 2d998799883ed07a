"""Decides, before the work, which names a command may write, and gives its results those names afterwards."""

import os
import shutil
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path

from rtaformer.core.errors import InputError
from rtaformer.io.files import printable, relative_path
from rtaformer.io.outputs.ledger import LEDGER, Entry, digest, entries, file_digest, record
from rtaformer.io.outputs.scratch import SCRATCH, flush, scratch, sweep
from rtaformer.io.progress import console

LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", "System Volume Information", "$RECYCLE.BIN"}
"""What systems put into a folder, or a new disk, by themselves."""


class Taken(InputError):
    """A name belongs to something that may not be replaced."""


@dataclass
class Origin:
    """What a command's results are made from. Its other settings may change from run to run."""

    command: str
    inputs: Sequence[Path] = ()
    contents: Sequence[Path] = ()
    """The files that those hold or name. Their bytes, and the inputs' own, tell one version from another."""
    spared: Sequence[Path] = ()
    """Whatever else it reads, and the other files of an input's data set, even those that are absent."""

    @cached_property
    def version(self) -> str:
        files = (path for path in (*self.inputs, *self.contents) if path.is_file() and os.access(path, os.R_OK))
        return digest([(path.name, file_digest(path)) for path in files])

    def named_from(self, folder: Path) -> str:
        """Relative, so that a project can be moved whole."""
        return digest(self.command, [relative_path(path, folder) for path in self.inputs])

    def reads(self, path: Path) -> bool:
        there = path.exists()
        return any(
            _same_name(path, other) or (there and other.exists() and path.samefile(other))
            for other in (*self.inputs, *self.contents, *self.spared)
        )


@dataclass
class Claim:
    """The right to write these files, for as long as they stay as they were found."""

    origin: Origin
    found: dict[Path, tuple[int, ...] | None] = field(default_factory=dict)
    known: dict[Path, list[Entry]] = field(default_factory=dict)
    outdated: list[Path] = field(default_factory=list)
    """Our own results for an earlier version of the inputs. They are kept, under another name."""
    settings: str = ""
    """Set before `writing` ends, it marks the results as whole, and as made with these."""

    def is_finished(self, settings: str) -> bool:
        """An earlier run wrote all the results, for the inputs as they are, and with these settings."""
        there = [path for path, found in self.found.items() if found]
        stamp = _stamp(settings, there)
        return bool(settings and there) and all(
            any((entry.version, entry.settings) == (self.origin.version, stamp) for entry in self.known[path])
            for path in there
        )

    @contextmanager
    def writing(self) -> Iterator[dict[Path, Path]]:
        """Yield where to write each file. If the block succeeds they all take their names.

        An earlier result that was not written again is removed, as it would no longer match the others.
        """
        version = self.origin.version if self.found else ""  # As it is before the work reads it.
        with ExitStack() as stack:
            folders = {folder: stack.enter_context(scratch(folder)) for folder in {path.parent for path in self.found}}
            drafts = {path: folders[path.parent] / path.name for path in self.found}
            yield drafts
            written = {path: draft for path, draft in drafts.items() if draft.exists()}
            for path, draft in written.items():
                flush(draft)
                entry = Entry(
                    file_digest(draft), self.origin.named_from(path.parent), version, _stamp(self.settings, written)
                )
                if entry not in self.known[path]:
                    record(path, entry)
            for path, found in self.found.items():
                if _status(path) not in (found, None):
                    raise _rescue(list(written.values()), path, path.parent)
            for path in filter(Path.exists, self.outdated):
                kept = path.rename(_unused(path.parent, f"{path.stem}.earlier", path.suffix))
                console.print(printable(f"The input has changed since {path} was written, so that is now {kept}."))
            for path in self.found:
                written[path].replace(path) if path in written else path.unlink(missing_ok=True)


def claim(origin: Origin, *paths: Path | None) -> Claim:
    """Raises `Taken` unless each name is free, or holds this command's own untouched result for these inputs."""
    claimed = Claim(origin)
    for path in filter(None, paths):
        if origin.reads(path):
            raise Taken(f"{path} belongs to this command's input; write to another name")
        if any(_same_name(path, other) for other in claimed.found):
            raise Taken(f"{path} is named for two outputs")
        if path.is_dir():
            raise Taken(f"{path} is a folder, and in the way; move it, or write to another name")
        claimed.found[path], claimed.known[path] = _status(path), entries(path)
        # An empty file, as `mktemp` makes, has nothing to lose.
        if claimed.found[path] is None or (path.is_file() and not path.is_symlink() and not path.stat().st_size):
            continue
        versions = {entry.version for entry in claimed.known[path] if entry.inputs == origin.named_from(path.parent)}
        if not versions:
            cause = "is the result of another input" if claimed.known[path] else "is yours, or has been changed"
            raise Taken(f"{path} {cause}, so it stays; move it, or write to another name")
        if origin.version not in versions:
            claimed.outdated.append(path)
    return claimed


def claim_numbered(
    origin: Origin, folder: Path, stem: str, suffixes: Sequence[str], used: Container[str] = ()
) -> tuple[str, Claim]:
    """For names that a command chooses itself: the first of `stem`, `stem-2` and so on that displaces nothing."""
    for name in numbered(stem, used):
        try:
            claimed = claim(origin, *(folder / f"{name}{suffix}" for suffix in suffixes))
        except Taken:
            continue
        if not claimed.outdated:
            break
    return name, claimed


def numbered(stem: str, used: Container[str] = ()) -> Iterator[str]:
    """`stem`, `stem-2` and so on, less the names that are `used`, which holds them case-folded."""
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return (name for name in names if name.casefold() not in used)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill. If the block succeeds, its files appear in `path`, which must be empty or absent."""

    def occupied() -> bool:
        if not path.is_dir():
            return os.path.lexists(path)
        return any(entry.name not in {*LITTER, LEDGER} and not entry.match(SCRATCH) for entry in path.iterdir())

    if occupied():
        raise Taken(f"{path} exists and is not an empty folder; choose another --out")
    sweep(path.parent)
    # A folder that is there is filled, not replaced: it may be a mount point, or a shell's working folder.
    with scratch(path if path.is_dir() else path.parent) as folder:
        yield folder
        flush(folder)
        if occupied():
            raise _rescue(list(folder.iterdir()), path, folder.parents[1])
        if not path.exists():
            folder.rename(path)
            return
        for entry in list(folder.iterdir()):
            entry.rename(path / entry.name)


def _stamp(settings: str, paths: Iterable[Path]) -> str:
    return digest(settings, [path.name for path in paths]) if settings else ""


def _rescue(drafts: Sequence[Path], changed: Path, folder: Path) -> Taken:
    """Somebody wrote to a claimed name meanwhile. Lose neither their file nor the work."""
    (refuge := _unused(folder, "rtaformer-results")).mkdir()
    for draft in drafts:
        shutil.move(draft, refuge)
    return Taken(f"{changed} was changed while this command ran, so it stays; the new results are in {refuge}")


def _unused(folder: Path, stem: str, suffix: str = "") -> Path:
    return next(path for name in numbered(stem) if not os.path.lexists(path := folder / f"{name}{suffix}"))


def _same_name(first: Path, second: Path) -> bool:
    """Without regard to case, as on Windows and macOS."""
    return first.name.casefold() == second.name.casefold() and first.parent.resolve() == second.parent.resolve()


def _status(path: Path) -> tuple[int, ...] | None:
    if not os.path.lexists(path):
        return None
    status = path.lstat()
    return status.st_size, status.st_mtime_ns
