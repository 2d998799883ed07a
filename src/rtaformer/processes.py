"""The device, and the other processes when `torchrun` started several."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module
from typing import TypeVar

import torch
from torch import Tensor, distributed

from rtaformer.errors import InputError

T = TypeVar("T")

PATIENCE = timedelta(days=30)
"""One process may decode a whole data set, or a long video, while the others wait. `torchrun` notices a dead one."""


def choose_device(name: str | None = None) -> torch.device:
    """The named device or, with no name, CUDA if it is there and else the CPU. MPS has never been tested."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {name!r} cannot be used: {str(error).splitlines()[0]:.120}") from None


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


class Processes:
    """With one process, every method is the obvious no-op."""

    def __init__(self, device: str | None = None) -> None:
        self.device, self.rank, self.count = choose_device(device), 0, int(os.environ.get("WORLD_SIZE", 1))
        if self.count > 1:
            from accelerate import PartialState

            # Imported any later, it would hold the group as a default argument, and so keep its threads past closing.
            import_module("torch.distributed.nn")
            # Without cpu=True, Accelerate would run unconnected copies on a machine with no GPU.
            state = PartialState(cpu=self.device.type != "cuda", timeout=PATIENCE)
            if state.num_processes != self.count:
                raise InputError(f"{self.count} processes were started, but {state.num_processes} are connected")
            # Left alone at exit, the group's threads can abort this process, and torchrun then kills the rest.
            atexit.register(state.destroy_process_group)
            self.device, self.rank = state.device, state.process_index

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's items. Nothing is repeated to even the shares out."""
        return items[self.rank :: self.count]

    def gather(self, value: T) -> list[T]:
        """Every process's value, by rank."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def add_up(self, tensor: Tensor) -> None:
        if self.count > 1:
            distributed.all_reduce(tensor)

    def largest(self, number: int) -> int:
        return max(self.gather(number))

    @contextmanager
    def main_first(self) -> Iterator[None]:
        """Once all have arrived, the first process runs the block, and then the others."""
        self.gather(None)
        if not self.is_main:
            self.gather(None)
        yield
        if self.is_main:
            self.gather(None)
