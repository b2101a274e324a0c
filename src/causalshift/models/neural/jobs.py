"""Training jobs on threads, under one progress bar."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from threading import Event
from typing import TypeVar

from causalshift.base.progress import progress
from causalshift.base.threads import thread_count

T = TypeVar("T")


@dataclass(frozen=True)
class Monitor:
    """A job's link to its caller: it reports the steps that it takes, and stops once `interrupted` is set."""

    advance: Callable[[float], None]
    interrupted: Event = field(default_factory=Event)


def side_by_side(title: str, jobs: Sequence[Callable[[Monitor], T]], *, steps: int, verbose: bool | None) -> list[T]:
    """Run jobs on threads, under one progress bar of `steps` in all, and return their results in order.

    Ctrl-C, or a failure in one job, stops all of them within a block of steps.
    """
    with progress(title, steps, verbose) as advance, ThreadPoolExecutor(thread_count()) as pool:
        monitor = Monitor(advance)
        try:
            running = [pool.submit(job, monitor) for job in jobs]
            # Waiting in short spells lets Ctrl-C through on every platform.
            while (waited := wait(running, 0.1, FIRST_EXCEPTION)).not_done:
                for future in waited.done:
                    future.result()
            return [future.result() for future in running]
        finally:
            monitor.interrupted.set()
