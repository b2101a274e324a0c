"""Work on ranges of rows, one range a core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import pairwise
from threading import Lock
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_CELLS_PER_THREAD = 400_000  # below this, starting a thread costs more than it saves
_MOST_THREADS = 16
_SMALL_SIDE = 200


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while anyone is inside. The limit is process-wide, so users are counted."""

    def __init__(self) -> None:
        self._lock, self._users, self._allowed = Lock(), 0, 1

    def __enter__(self) -> int:
        """The threads that BLAS was allowed before."""
        with self._lock:
            if not self._users:
                self._allowed = max((pool.num_threads for pool in _blas().lib_controllers), default=os.cpu_count() or 1)
                self._limit = _blas().limit(limits=1)
            self._users += 1
            return self._allowed

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


serial_blas = _SerialBlas()


def blas_for(side: int) -> AbstractContextManager[Any]:
    """One BLAS thread for small matrices: more gain nothing, and then spin on cores that the next pass needs."""
    return serial_blas if side <= _SMALL_SIDE else nullcontext()


def blocks(start: int, stop: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most `size` rows."""
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def map_ranges(task: Callable[[int, int], T], rows: int, width: int, most: int = _MOST_THREADS) -> list[T]:
    """`task(start, stop)` over a partition of the rows, on as many threads as BLAS is allowed.

    BLAS splits tall, narrow products badly, so the rows are split here and BLAS is held to one thread.
    """
    threads = min(rows * width // _CELLS_PER_THREAD, rows, most, _MOST_THREADS)
    if threads <= 1:
        with blas_for(width):
            return [task(0, rows)]
    with serial_blas as allowed, ThreadPoolExecutor(threads := min(threads, allowed)) as pool:
        edges = [rows * i // threads for i in range(threads + 1)]
        return list(pool.map(lambda edge: task(*edge), pairwise(edges)))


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
