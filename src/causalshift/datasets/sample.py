"""The shapes in which data sets are returned."""

from typing import Any, NamedTuple


class Sample(NamedTuple):
    """Predictors (n, p), response (n,) and environment labels (n,)."""

    X: Any
    y: Any
    environment: Any


class Study(NamedTuple):
    """A training `Sample`, a test `Sample` from other environments, and the label of the unshifted one."""

    train: Sample
    test: Sample
    reference: str
