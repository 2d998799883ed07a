"""Reads the official pickles without running anything that they name.

They hold plain containers and NumPy arrays of numbers. NumPy's own constructors are not handed to the
file, since an array of objects can be made to read any memory. Stand-ins collect the bytes instead.
"""

import io
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np

from rtaformer.core.errors import InputError

MAX_BYTES = 4 * 2**30


class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r"[fiub][1248]|U\d{1,4}", code):
            raise InputError(f"holds an array of type {code!r}; only numbers and text are read")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class Array:
    """A pickled array. Its numbers are read only if they are asked for."""

    __slots__ = ("_parts",)

    def __init__(self, *_: Any) -> None:
        self._parts: tuple[Any, ...] = ()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._parts = state[-4:]

    def tolist(self) -> Any:
        shape, kind, fortran, data = self._parts
        data = data.encode("latin1") if isinstance(data, str) else data  # Python 2 wrote bytes as text.
        return np.frombuffer(data, kind.dtype).reshape(shape, order="F" if fortran else "C").tolist()


def _from_buffer(data: bytes, kind: _Dtype, shape: tuple[int, ...], order: str = "C") -> Array:
    array = Array()
    array.__setstate__((shape, kind, order == "F", data))
    return array


_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): Array,
    ("numpy", "dtype"): _Dtype,
    ("numpy.core.multiarray", "_reconstruct"): Array,
    ("numpy.core.multiarray", "scalar"): lambda kind, data: _from_buffer(data, kind, ()).tolist(),
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("_codecs", "encode"): lambda text, _: str.encode(text, "latin1"),
    ("__builtin__", "bytes"): lambda: b"",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = _ALLOWED.get((module.replace("numpy._core.", "numpy.core."), name))
        if allowed is None:
            raise InputError(
                f"names {module}.{name}, which Action Genome's files never do; refused, and nothing was run"
            )
        # A fresh function each time, so that the file cannot reach into a class of ours and change it.
        return lambda *arguments: allowed(*arguments)


def load_pickle(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES >> 30} GB, many times the official file")
    try:
        return _Unpickler(io.BytesIO(path.read_bytes()), encoding="latin1").load()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # pickle's documentation allows any error from damaged input.
        raise InputError(f"{path}: not a pickle, or a damaged or incomplete one ({error})") from None
