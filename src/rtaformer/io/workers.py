"""Work on several cores."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from typing import TypeVar

import psutil

S = TypeVar("S")
T = TypeVar("T")


def collect_seldom() -> None:
    """For a process of our own. One line of predictions makes enough objects to set the collector off by default."""
    gc.set_threshold(20_000)


def cores() -> int:
    """As PyTorch counts them: `OMP_NUM_THREADS`, or else the physical cores that this process may use."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    count: int = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    return min(count, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else count


def in_order(pool: Executor, work: Callable[[S], T], items: Iterable[S], ahead: int) -> Iterator[T]:
    """As `pool.map`, but never more than `ahead` items in front of the reader. It ends by shutting the pool down."""
    started = deque[Future[T]]()
    try:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > ahead:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def processes(count: int) -> Executor:
    """They leave Ctrl-C to this process, and end with it however it ends."""
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent)


def _follow_parent() -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    collect_seldom()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
