"""Faults that the user can mend. The command line prints them as one message and exits with status 1."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

HEAVY = "onnx", "onnx_ir", "onnxscript", "safetensors", "tensorboardX", "tokenizers", "torch", "transformers"
"""What the light install leaves out."""


class InputError(ValueError):
    """A file, name or setting that cannot be used. The message names it and the cause."""


class PartlyRead(InputError):
    """A video or a folder of frames is damaged, or stops early. Raised after every frame that could be read."""


class Doubt(InputError):
    """Something that is probably a mistake, but may be meant. It is reported, and never raised."""


class Stopped(Exception):
    """A signal asked training to stop, and the run has been saved."""

    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number


@contextmanager
def located(where: object) -> Iterator[None]:
    """Put a file or line in front of the message of any `InputError` from the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{where}: {error}") from None


@contextmanager
def isolated(where: object, on_fault: Callable[[Exception], None]) -> Iterator[None]:
    """For one input of a batch: whatever the block raises is reported, and the others go on."""
    try:
        yield
    except InputError as error:
        on_fault(error)
    except Exception as error:
        cause = describe(error) if isinstance(error, OSError) else f"failed with {error!r}"
        on_fault(InputError(cause if cause.startswith(f"{where}: ") else f"{where}: {cause}"))


@contextmanager
def needs_pytorch(what: str, otherwise: str = "") -> Iterator[None]:
    """For a block that imports what the light install leaves out."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in HEAVY:
            raise
        raise InputError(
            f"{what} needs PyTorch and its libraries, and {error.name} is not installed. "
            f"Run `pip install .` in rtaformer's folder{otherwise}"
        ) from None


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename2 or error.filename}: {error.strerror}"
    return str(error)


def listed(names: Sequence[str], between: str = ", ", most: int = 20) -> str:
    return between.join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known ones, or all of them."""
    names = list(known)
    whole = {part: one for one in names for part in (*one.split("/"), one)}
    close = dict.fromkeys(repr(whole[part]) for part in get_close_matches(name.casefold(), whole))
    return f"did you mean {' or '.join(close)}?" if close else f"choose from {', '.join(names)}"
