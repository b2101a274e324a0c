"""Data in parts that stay where they are, with one interface for memory, streams and Dask."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from causalshift.base.errors import InputError, require
from causalshift.base.threads import map_ahead, serial_blas
from causalshift.core.dataset import Dataset, ResponseEncoder, check_length, prepare
from causalshift.core.inputs import is_dask_array, is_lazy
from causalshift.core.schema import Columns

_FAN_IN = 8


@dataclass(frozen=True)
class Whole:
    """One part, in memory."""

    part: Any

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Whole":
        """Apply `function(part, *arguments)` to the part."""
        return Whole(function(self.part, *arguments))

    def sum(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The result of `function(part, *arguments)`."""
        return function(self.part, *arguments)


@dataclass(frozen=True)
class Partitions:
    """Dask's delayed parts. An empty part is None, and is passed over."""

    parts: list[Any]

    def _each(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[Any]:
        delayed = require("dask", "dask").delayed
        call = delayed(_Call(function, arguments), pure=False)
        return [call(part) for part in self.parts]

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Partitions":
        """The results stay on the workers. One that is lost with its worker is computed again."""
        return Partitions(list(require("dask", "dask").persist(*self._each(function, arguments))))

    def sum(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The results added up, in a tree of fixed shape, so that the rounding does not depend on timing."""
        level, delayed = self._each(function, arguments), require("dask", "dask").delayed
        while len(level) > 1:
            level = [delayed(_total)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        return _some(level[0].compute())


@dataclass(frozen=True)
class Stream:
    """Parts that are made afresh for each pass, as from files, so that only a few are in memory at once."""

    parts: Callable[[], Iterable[Any]]
    steps: tuple["_Call", ...] = ()

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Stream":
        """Note the function, to be applied in each later pass."""
        return Stream(self.parts, (*self.steps, _Call(function, arguments)))

    def sum(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The results of one pass, added up in order."""

        def through_steps(part: Any) -> Any:
            for step in (*self.steps, _Call(function, arguments)):
                part = step(part)
            return part

        with serial_blas:
            return _some(reduce(_total, map_ahead(through_steps, self.parts()), None))


def _some(total: Any) -> Any:
    if total is None:
        raise InputError("X has no rows with a positive weight.")
    return total


class _Call:
    """A function with its arguments, closed so that Dask does not search them for tasks."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._function, self._arguments = function, arguments

    def __call__(self, part: Any) -> Any:
        return None if part is None else self._function(part, *self._arguments)


def _total(*terms: Any) -> Any:
    present = [term for term in terms if term is not None]
    return reduce(add, present) if present else None


@dataclass(frozen=True)
class Partition:
    """The arguments of `fit` for some rows, not yet checked."""

    arguments: dict[str, Any]
    outcome: ResponseEncoder
    gaps: bool = False


def dataset_of(part: Dataset | Partition, known: Columns | None = None) -> Dataset:
    """A part's checked rows. With `known`, a partition's columns are matched to those of the whole."""
    if isinstance(part, Dataset):
        return part
    return prepare(**part.arguments, outcome=part.outcome, known=known, gaps=part.gaps)


def prepare_parts(
    X: Any, y: Any, *, outcome: ResponseEncoder, gaps: bool = False, **others: Any
) -> Dataset | Partitions:
    """`prepare`, or, where X is a Dask array or frame, its arguments partition by partition."""
    if not is_lazy(X):
        return prepare(X, y, outcome=outcome, gaps=gaps, **others)
    others.pop("ordered", None)  # it is about the labels of all parts together
    given = {"X": X, "y": y} | {role: values for role, values in others.items() if values is not None}
    pieces = {role: _pieces(values, role, X) for role, values in given.items()}
    if len({len(each) for each in pieces.values()}) > 1:
        raise InputError("X, y and the labels are split into different partitions. Take them all from one Dask frame.")
    gather = require("dask", "dask").delayed(partial(partition_or_none, outcome, gaps))
    return Partitions([gather(**dict(zip(pieces, row, strict=True))) for row in zip(*pieces.values(), strict=True)])


def partition_or_none(outcome: ResponseEncoder, gaps: bool = False, /, **arguments: Any) -> Partition | None:
    """None where the rows count for nothing: there are none, or all have weight 0."""
    weights = arguments.get("sample_weight")
    if not any(map(len, arguments.values())) or (weights is not None and not np.asarray(weights, dtype=float).any()):
        return None
    return Partition(arguments, outcome, gaps)


def holds_no_data(X: Any) -> bool:
    """Whether X is an empty partition, or the two made-up rows on which `map_partitions` tries a function first."""
    if not isinstance(X, pd.DataFrame | np.ndarray) or X.ndim != 2:
        return False
    if not len(X):
        return True
    dispatch = sys.modules.get("dask.dataframe.dispatch")  # without it, nothing can have made rows up
    if dispatch is None or not isinstance(X, pd.DataFrame) or len(X) != 2:
        return False
    return bool(X.equals(dispatch.meta_nonempty(X.iloc[:0])))


def _pieces(values: Any, role: str, X: Any) -> list[Any]:
    if is_lazy(values) and not is_dask_array(values):
        return values.to_delayed(optimize_graph=False)  # so that X and y share one reading of their files
    sized = is_dask_array(X) and not np.isnan(X.shape[0])
    if not is_lazy(values):
        if not sized or values is None:
            raise InputError(f"X is a Dask collection, so {role} must be one too, with the same partitions.")
        values = require("dask.array", "dask").from_array(np.asarray(values), chunks=-1)
    chunks: dict[int, Any] = dict.fromkeys(range(1, values.ndim), -1)
    if sized and not np.isnan(values.shape[0]):
        check_length(role, values.shape[0], X.shape[0])
        chunks[0] = X.chunks[0]
    return list(values.rechunk(chunks).to_delayed(optimize_graph=False).ravel())
