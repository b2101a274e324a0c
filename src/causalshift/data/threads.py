"""Work on ranges of rows, one range a core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from threading import Lock
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_CELLS_PER_THREAD = 400_000  # below this, starting a thread costs more than it saves
_MOST_THREADS = 16
# The BLAS thread limit is process-wide: two callers that set and restore it at once could leave it at 1.
_limiting = Lock()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def blocks(start: int, stop: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most `size` rows."""
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def map_ranges(task: Callable[[int, int], T], rows: int, width: int, most: int = _MOST_THREADS) -> list[T]:
    """`task(start, stop)` over a partition of the rows, on as many threads as BLAS is allowed.

    BLAS splits tall, narrow products badly, so the rows are split here and BLAS is held to one thread.
    """
    threads = min(rows * width // _CELLS_PER_THREAD, rows, most, _MOST_THREADS)
    if threads > 1:
        threads = min(threads, max((pool["num_threads"] for pool in _blas().info()), default=_MOST_THREADS))
    if threads <= 1 or not _limiting.acquire(blocking=False):
        return [task(0, rows)]
    try:
        with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
            edges = [rows * i // threads for i in range(threads + 1)]
            return list(pool.map(lambda edge: task(*edge), pairwise(edges)))
    finally:
        _limiting.release()


def map_ahead(task: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """`task` over a stream, in order, with a few items in progress at once and no more held."""
    threads = min(os.cpu_count() or 1, 4)
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(pool.submit(task, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
