"""Fitted models along a tuning value."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from causalshift.data.arrays import Floats
from causalshift.data.errors import InputError
from causalshift.data.settings import check_number

M = TypeVar("M")


class ModelPath(Sequence[M]):
    """One fitted model for each of `values`, in the order given."""

    def __init__(self, values: Iterable[float], models: Iterable[M]) -> None:
        self.values = np.array(list(values), dtype=float)
        self._models: list[Any] = list(models)

    def __len__(self) -> int:
        return len(self._models)

    def __getitem__(self, index: Any) -> Any:
        return self._models[index]

    def __repr__(self) -> str:
        return f"ModelPath({type(self._models[0]).__name__}, values={self.values.tolist()})"

    @property
    def coefs(self) -> Floats:
        """(len(values), p); with k responses, (len(values), k, p)."""
        return np.array([model.coef_ for model in self._models])

    @property
    def intercepts(self) -> Floats:
        return np.array([model.intercept_ for model in self._models])


def check_values(name: str, values: Any, *, infinite: bool = False) -> list[float]:
    if not isinstance(values, Iterable) or not (values := list(values)):
        raise InputError(f"path needs a list of at least one {name}.")
    return [check_number(name, value, infinite=infinite) for value in values]
