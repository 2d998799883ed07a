"""Losses and validation scores for TensorBoard."""

from pathlib import Path

from tensorboardX import SummaryWriter

EVERY = 10


class Curves:
    """With no folder, as in all processes but the first, it writes nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._writer = SummaryWriter(str(folder)) if folder else None

    def add(self, phase: str, step: int, values: dict[str, float]) -> None:
        if self._writer and (step == 1 or step % EVERY == 0 or "val" in values):
            for name, value in values.items():
                self._writer.add_scalar(f"{phase}/{name}", value, step)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
