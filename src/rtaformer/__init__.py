"""Video in, a scene graph per frame out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtaformer.errors import InputError, PartlyRead
    from rtaformer.graph import Event, SceneGraph, Triplet
    from rtaformer.inference.predictor import Predictor

__all__ = ["Event", "InputError", "PartlyRead", "Predictor", "SceneGraph", "Triplet"]

_HOMES = {
    "Event": "graph",
    "InputError": "errors",
    "PartlyRead": "errors",
    "Predictor": "inference.predictor",
    "SceneGraph": "graph",
    "Triplet": "graph",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` and scoring never wait for PyTorch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'rtaformer' has no attribute {name!r}")
    return getattr(import_module(f"rtaformer.{_HOMES[name]}"), name)
