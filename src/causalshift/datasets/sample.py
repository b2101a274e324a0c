"""The shape in which data sets are returned."""

from typing import Any, NamedTuple


class Sample(NamedTuple):
    """Predictors (n, p), response (n,) and environment labels (n,)."""

    X: Any
    y: Any
    environment: Any
