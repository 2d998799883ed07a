"""A run folder: what the run is, and where it has got to."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from rtaformer.core.config import Recipe
from rtaformer.core.errors import InputError, located
from rtaformer.core.schema import parse_json
from rtaformer.io.files import read_settings, read_versioned, write_json
from rtaformer.io.migrations import FORMAT, upgrade_model
from rtaformer.io.outputs.claims import Claim, Origin, claim
from rtaformer.io.outputs.scratch import atomic, flush
from rtaformer.modeling.checkpoint import read_tensors, write_tensors
from rtaformer.training.cache import clear


@dataclass
class State:
    """All that resuming needs. Data order, dropout and the learning rate follow from the step."""

    phase: int = 0
    step: int = 0
    best_score: float | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    """Every validation so far."""
    changes: dict[str, Any] = field(default_factory=dict)
    """Of a fine-tune: the tally of each name `before` and `after`, and the `split` that they are of."""
    weights: dict[str, Tensor] = field(default_factory=dict)
    best: dict[str, Tensor] = field(default_factory=dict)
    optimizer: dict[str, Tensor] = field(default_factory=dict)


_GROUPS = ("weights", "best", "optimizer")


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.record, self.checkpoint = folder / "run.json", folder / "checkpoint.safetensors"
        self.model, self.cache, self.curves = folder / "model", folder / "cache", folder / "curves"
        self.validations = folder / "validation.json"

    def claim(self, description: dict[str, Any]) -> Claim:
        """The claim to its results. Refuses a folder that holds another run, or what a run would overwrite."""
        origin = Origin("train")
        if not self.record.exists():
            with located(f"{self.folder} holds no run"):
                claim(origin, self.model, self.cache, self.checkpoint)
        elif changes := list(_differences(self.description(), description)):
            raise InputError(
                f"{self.folder} holds a run with other settings. Use them to resume it, or choose another --out.\n"
                + "\n".join(f"  {change}" for change in changes)
            )
        done = self.model.exists() or self._validations_written(description)
        return Claim(origin) if done else claim(origin, self.validations)

    def _validations_written(self, description: dict[str, Any]) -> bool:
        """As they are in a run that lacks only its model."""
        with suppress(OSError, InputError):
            written, state = parse_json(read_settings(self.validations)), self.load()
            return state.phase == 1 + bool(description["model"]["temporal"]) and bool(written == state.history)
        return False

    def description(self) -> dict[str, Any]:
        with located(self.record):
            version, stored = read_versioned(self.record, FORMAT, "run")
            upgrade_model(stored.get("model"), version)
            # Through the schema, so that settings added since the run began take their defaults.
            data = stored.pop("data", None)
            return Recipe.from_data(stored).model_dump(mode="json") | {"data": data}

    @contextmanager
    def beginning(self, description: dict[str, Any]) -> Iterator[None]:
        """Claim the folder. If the block fails, nothing is left that would refuse the corrected command."""
        new = not self.folder.exists()
        with atomic(self.record) as draft:
            write_json(draft, {"format": FORMAT, **description})
            flush(draft)
        try:
            yield
        except BaseException:
            clear(self.cache)
            self.record.unlink(missing_ok=True)
            if new and not any(self.folder.iterdir()):
                self.folder.rmdir()
            raise

    def save(self, state: State) -> None:
        tensors = {f"{group}/{name}": value for group in _GROUPS for name, value in getattr(state, group).items()}
        numbers = {name: value for name, value in vars(state).items() if name not in _GROUPS}
        with atomic(self.checkpoint) as draft:
            write_tensors(draft, tensors, state=json.dumps(numbers))
            flush(draft)

    def load(self) -> State:
        if not self.checkpoint.exists():
            return State()
        tensors, metadata = read_tensors(self.checkpoint)
        if "state" not in metadata:
            raise InputError(f"{self.checkpoint} is not a run's checkpoint")
        state = State(**json.loads(metadata["state"]))
        for key, value in tensors.items():
            group, name = key.split("/", 1)
            getattr(state, group)[name] = value.clone()
        return state


def _differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield f"{key}: {json.dumps(old):.100} in the run, {json.dumps(new):.100} now"
