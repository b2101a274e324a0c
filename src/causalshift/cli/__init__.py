"""The command line. Results go to stdout and progress to stderr; a user's mistake exits 2 with one message."""

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import CycloptsError
from cyclopts.exceptions import RepeatArgumentError, UnusedCliTokensError

from causalshift.base.errors import ConvergenceError, InputError, MissingExtra
from causalshift.cli.app import app


def program() -> int:
    """`main`, in a process that ends with it."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels may hold letters that the terminal lacks
    warnings.formatwarning = _plain_warning
    _clean_up_when_stopped()
    gc.set_threshold(100_000)  # at the default, importing the libraries sets off several full collections
    # Arrow's allocator would hand each batch's memory back to the system, which clears it again for the next.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "10000")  # milliseconds
    status = main()
    gc.freeze()  # or exit would spend a tenth of a short command's time collecting the libraries' objects
    return status


def _plain_warning(message: object, *_: object, **__: object) -> str:
    """A warning without the line of our code that raised it."""
    return f"Warning: {message}\n"


def _clean_up_when_stopped() -> None:
    """Turn a request to stop into an exception, so that a half-written file is removed on the way out."""

    def stop(number: int, _frame: object) -> NoReturn:
        raise SystemExit(128 + number)

    for number in signal.Signals:  # Windows has no SIGHUP, and nohup has it ignored
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, stop)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, by default that of `sys.argv`, and return its exit status."""
    try:
        status = app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 141
    except (InputError, ConvergenceError, MissingExtra, CycloptsError, OSError) as error:
        message = f"error: {error}"
        if isinstance(error, UnusedCliTokensError | RepeatArgumentError):
            message += " Give a list once, with commas and no spaces: a,b."
        print(message, file=sys.stderr)
        return 1 if isinstance(error, ConvergenceError) else 2
    return status or 0
