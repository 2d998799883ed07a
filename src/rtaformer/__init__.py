"""Video in, a scene graph per frame out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtaformer.core.errors import InputError, PartlyRead
    from rtaformer.core.events import Event, Interval
    from rtaformer.core.graph import Entities, SceneGraph, Triplet
    from rtaformer.core.vocabulary import Vocabulary
    from rtaformer.io.arrays import prediction_line
    from rtaformer.runtime.predictor import Predictor
    from rtaformer.timeline import Timeline

__all__ = [
    "Entities",
    "Event",
    "InputError",
    "Interval",
    "PartlyRead",
    "Predictor",
    "SceneGraph",
    "Timeline",
    "Triplet",
    "Vocabulary",
    "prediction_line",
]

_HOMES = {
    "Entities": "core.graph",
    "Event": "core.events",
    "Interval": "core.events",
    "InputError": "core.errors",
    "PartlyRead": "core.errors",
    "Predictor": "runtime.predictor",
    "SceneGraph": "core.graph",
    "Timeline": "timeline",
    "Triplet": "core.graph",
    "Vocabulary": "core.vocabulary",
    "prediction_line": "io.arrays",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` is quick."""
    if name not in _HOMES:
        raise AttributeError(f"module 'rtaformer' has no attribute {name!r}")
    return getattr(import_module(f"rtaformer.{_HOMES[name]}"), name)
