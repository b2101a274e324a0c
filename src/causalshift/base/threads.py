"""Threads: how many a call may use, and the loops that share work among them."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from itertools import pairwise
from numbers import Integral
from threading import Lock, local
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded before threadpoolctl looks for libraries)
from threadpoolctl import ThreadpoolController, threadpool_limits

from causalshift.base.errors import InputError

T = TypeVar("T")
Item = TypeVar("Item")

_CELLS_PER_THREAD = 400_000  # below this, starting a thread costs more than it saves
_MOST_THREADS = 16  # over ranges of rows, where memory bandwidth is the limit
_MOST_AHEAD = 4  # items of a stream in progress at once, which bounds the memory that they hold
_SMALL_SIDE = 200

_limits: list[int] = []  # of the `limit_threads` blocks that are open
_worker = local()  # in a thread of `map_ahead`, `threads` is its share of those allowed


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Set how many threads causalshift uses inside a `with` block, for reading, fitting and predicting alike.

    Outside such a block it uses as many as NumPy's linear algebra may. That is every core, unless `OMP_NUM_THREADS`,
    threadpoolctl or an enclosing joblib worker allows fewer. The limit holds for the whole process, and the earlier
    settings return when the block ends.

    Parameters
    ----------
    n_jobs : int or None
        As in scikit-learn: a positive number of threads, -1 for every core, -2 for all but one, and so on.
        None changes nothing.

    Examples
    --------
    >>> with causalshift.limit_threads(1):
    ...     model = causalshift.DRIG().fit(X, y, environment=site)
    """
    if n_jobs is None:
        yield
        return
    if not isinstance(n_jobs, Integral) or isinstance(n_jobs, bool) or n_jobs == 0:
        raise InputError(f"n_jobs must be a positive whole number, or -1 for every core, not {n_jobs!r}.")
    threads = int(n_jobs) if n_jobs > 0 else max(_cores() + 1 + int(n_jobs), 1)
    with threadpool_limits(threads):
        _limits.append(threads)
        try:
            yield
        finally:
            _limits.pop()


def thread_count() -> int:
    """The threads that a pool may use now. Every pool in the package asks here."""
    return getattr(_worker, "threads", None) or (_limits[-1] if _limits else serial_blas.allowed())


def _cores() -> int:
    return os.cpu_count() or 1


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while anyone is inside. The limit is process-wide, so users are counted."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._users = 0
        self._before = 1

    def allowed(self) -> int:
        """The threads that BLAS may use when it is not held."""
        with self._lock:
            return self._before if self._users else self._current()

    def _current(self) -> int:
        return max((library.num_threads for library in _blas().lib_controllers), default=_cores())

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = self._current()
                self._limit = _blas().limit(limits=1)
            self._users += 1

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
    """`task(start, stop)` over a partition of the rows, on up to `most` threads.

    BLAS splits tall, narrow products badly, so the rows are split here and BLAS is held to one thread.
    """
    threads = min(rows * width // _CELLS_PER_THREAD, rows, most, _MOST_THREADS)
    if threads <= 1 or (threads := min(threads, thread_count())) == 1:
        with blas_for(width):
            return [task(0, rows)]
    with serial_blas, ThreadPoolExecutor(threads) as pool:
        edges = [rows * i // threads for i in range(threads + 1)]
        return list(pool.map(lambda edge: task(*edge), pairwise(edges)))


def map_ahead(task: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
    """`task` over a stream, in order, with a few items in progress at once and no more held.

    Those items share the threads, so a task starts some of its own only where there are more than items.
    """
    threads = min(thread_count(), _MOST_AHEAD)
    take_share = partial(setattr, _worker, "threads", thread_count() // threads)
    with ThreadPoolExecutor(threads, initializer=take_share) as pool:
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(pool.submit(task, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
