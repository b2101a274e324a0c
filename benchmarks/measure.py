"""Clocks and scales."""

import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

Rows = Iterator[dict[str, object]]


def timed(task: Callable[[], Any], budget: float = 1.5) -> tuple[float, Any]:
    """The best time of as many runs as start within `budget` seconds, and the result."""
    best, deadline = float("inf"), time.perf_counter() + budget
    while True:
        start = time.perf_counter()
        result = task()
        end = time.perf_counter()
        best = min(best, end - start)
        if end > deadline:
            return best, result


def timed_in_turn(tasks: Sequence[Callable[[], Any]], budget: float) -> list[float]:
    """The best time of each, taking turns so that a slow spell of the machine hits all alike."""
    deadline, rounds = time.perf_counter() + budget, []
    while not rounds or time.perf_counter() < deadline:
        rounds.append([timed(task, budget / 100)[0] for task in tasks])
    return list(map(min, zip(*rounds, strict=True)))


def extra_bytes(task: Callable[[], Any]) -> int:
    """Peak memory that Python and NumPy allocate during `task`."""
    tracemalloc.start()
    try:
        task()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def peak_bytes() -> int:
    """This process's peak resident memory, on Linux. `getrusage` would count the parent's from before the start."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
