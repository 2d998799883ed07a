"""The other processes, when `torchrun` started several. One process alone needs no PyTorch."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

T = TypeVar("T")

PATIENCE = timedelta(days=30)
"""One process may decode a whole data set, or a long video, while the others wait. `torchrun` notices a dead one."""


class Distributed:
    """With one process, every method is the obvious no-op."""

    def __init__(self, device: str | None = None) -> None:
        self.device, self.rank, self.count = device, 0, int(os.environ.get("WORLD_SIZE", 1))
        if self.count > 1:
            self._connect()

    def _connect(self) -> None:
        """Each process takes the GPU of its local rank, unless the device is the CPU."""
        # Imported any later, `nn` would hold the group as a default argument, and so keep its threads past closing.
        import torch.distributed.nn

        self._group = torch.distributed
        on_gpu = torch.cuda.is_available() and (self.device or "cuda").startswith("cuda")
        if on_gpu:
            self.device = f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
            torch.cuda.set_device(self.device)
        self._group.init_process_group("nccl" if on_gpu else "gloo", timeout=PATIENCE)
        # Left alone at exit, the group's threads can abort this process, and torchrun then kills the rest.
        atexit.register(self._group.destroy_process_group)
        self.rank = self._group.get_rank()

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
            self._group.all_gather_object(values, value)
        return values

    def add_up(self, tensor: Any) -> None:
        if self.count > 1:
            self._group.all_reduce(tensor)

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
