"""The connection to a Dask cluster, which would keep its tasks waiting for ever if it had no workers."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from causalshift.base.errors import InputError, require
from causalshift.cli.printing import note

_PATIENCE = 20  # seconds
_POLL = 0.5


@contextmanager
def cluster_at(address: str) -> Iterator[None]:
    """Run the block's Dask computations on the cluster whose scheduler is at `address`."""
    try:
        client = require("distributed", "dask").Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"Could not reach a Dask scheduler at {address} ({error}). Check the address.") from None
    with client, _needing_workers(client, address):
        yield


@contextmanager
def _needing_workers(client: Any, address: str) -> Iterator[None]:
    """End the block's computations with an error if the cluster stays without workers.

    The watch runs beside them, as workers may leave midway, and an adaptive cluster starts none until it has tasks.
    """
    finished, gave_up = threading.Event(), threading.Event()

    def watch() -> None:
        with suppress(OSError):  # a lost scheduler fails the computations by itself
            if _stays_without_workers(client, address, finished):
                gave_up.set()
                client.close()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except Exception:
        if not gave_up.is_set():
            raise
        raise InputError(
            f"The scheduler at {address} has had no workers for {_PATIENCE} seconds. Start one with "
            f"`dask worker {address}`, or remove --scheduler."
        ) from None
    finally:
        finished.set()
        watcher.join(5)


def _stays_without_workers(client: Any, address: str, finished: threading.Event) -> bool:
    deadline = None
    while not finished.wait(_POLL) and client.status == "running":
        if client.nthreads():
            deadline = None
        elif deadline is None:
            note(f"The scheduler at {address} has no workers. Waiting up to {_PATIENCE} seconds for one.")
            deadline = time.monotonic() + _PATIENCE
        elif time.monotonic() > deadline:
            return True
    return False
