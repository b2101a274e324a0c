"""Fitted models along a tuning value."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeVar, overload, runtime_checkable

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.settings import check_number
from causalshift.data.protocols import Model

M = TypeVar("M", covariant=True)


class ModelPath(Sequence[M]):
    """One fitted model for each of some values of a setting, in the order given.

    Attributes
    ----------
    values : ndarray of shape (v,)
    coefs : ndarray of shape (v, p), or (v, k, p) if y was 2-D
        The slopes at each value.
    intercepts : ndarray of shape (v,), or (v, k) if y was 2-D
    """

    def __init__(self, values: Iterable[float], models: Iterable[M], coefs: Floats, intercepts: Floats) -> None:
        self.values = np.array(list(values), dtype=float)
        self.coefs = coefs
        self.intercepts = intercepts
        self._models = list(models)

    def __len__(self) -> int:
        return len(self._models)

    @overload
    def __getitem__(self, index: int) -> M: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[M]: ...
    def __getitem__(self, index: int | slice) -> M | Sequence[M]:
        return self._models[index]

    def __repr__(self) -> str:
        return f"ModelPath({type(self._models[0]).__name__}, values={self.values.tolist()})"


@runtime_checkable
class HasPath(Protocol):
    """A model that gives its fits at other values of its tuned setting more cheaply than by fitting again."""

    def path(self, values: Iterable[float]) -> ModelPath[Model]:
        """The fitted model at each value."""

    def path_grid(self) -> Floats:
        """Values that span the useful range, and at which this fit's path can exist."""


def check_values(name: str, values: Any, *, infinite: bool = False) -> list[float]:
    """The checked values of the setting `name` along a path."""
    if not isinstance(values, Iterable) or not (values := list(values)):
        raise InputError(f"path needs a list of at least one {name}.")
    return [check_number(name, value, infinite=infinite) for value in values]
