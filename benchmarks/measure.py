"""What the benchmarks share."""

import os
import subprocess
import sys
import time


def run(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of one `rtaformer` command, on Linux."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "rtaformer", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"rtaformer {arguments[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024
