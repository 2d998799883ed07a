"""Faults that the user can mend. The command line prints them as one message and exits with status 1."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A file, name or setting that cannot be used. The message names it and the cause."""


class PartlyRead(InputError):
    """A video is damaged or stops early. Raised after every frame that could be read."""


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


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or all of them."""
    names = list(known)
    close = get_close_matches(name.casefold(), names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names)}"
