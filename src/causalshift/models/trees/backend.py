"""LightGBM, which grows the trees. It is imported on first use."""

import os
import sys
from importlib import import_module
from types import ModuleType

from causalshift.base.errors import MissingExtra

_forked = False  # whether this process is a fork of one that had loaded LightGBM


def lightgbm() -> ModuleType:
    """The library, or an error that says what to install."""
    try:
        return import_module("lightgbm")
    except OSError as error:
        # scikit-learn's wheels bundle OpenMP, but under a name of their own that LightGBM's loader does not look for.
        raise MissingExtra(
            f"Growing trees needs the system's OpenMP library, and LightGBM could not be loaded ({error}). Install it "
            "with `sudo apt-get install libgomp1` on Debian or Ubuntu, `sudo dnf install libgomp` on Fedora, or "
            "`brew install libomp` on macOS."
        ) from error
    except ImportError as error:
        raise MissingExtra("Growing trees needs LightGBM. Run: pip install lightgbm") from error


def usable_threads(threads: int) -> int:
    """The threads to give LightGBM. After a fork that is one: OpenMP would wait forever for the parent's others."""
    return 1 if _forked else threads


def _note_fork() -> None:
    global _forked
    _forked = "lightgbm" in sys.modules


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)
