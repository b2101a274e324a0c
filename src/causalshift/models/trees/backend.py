"""LightGBM, imported on first use."""

from importlib import import_module
from types import ModuleType

from causalshift.base.errors import MissingExtra


def lightgbm() -> ModuleType:
    """The library, or an error that says what to install."""
    try:
        return import_module("lightgbm")
    except OSError as error:
        # scikit-learn's wheels bundle OpenMP, but under a name of their own that LightGBM's loader does not look for.
        raise MissingExtra(
            f"Boosted trees need the system's OpenMP library, and LightGBM could not be loaded ({error}). Install it "
            "with `sudo apt-get install libgomp1` on Debian or Ubuntu, `sudo dnf install libgomp` on Fedora, or "
            "`brew install libomp` on macOS."
        ) from error
    except ImportError as error:
        raise MissingExtra("Boosted trees need LightGBM. Run: pip install lightgbm") from error
