"""Data in parts that stay where they are, with one interface for memory, streams and Dask."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from causalshift.base.categories import check_level_count
from causalshift.base.errors import InputError, require
from causalshift.base.labels import Label, encode_labels_with_gaps
from causalshift.base.threads import map_ahead, serial_blas
from causalshift.data.dataset import Dataset, ResponseEncoder, check_length, prepare
from causalshift.data.frames import numbers_of
from causalshift.data.inputs import holds_categories, is_dask_array, is_lazy
from causalshift.data.schema import Columns
from causalshift.data.time_order import OrderOrAuto

_FAN_IN = 8


@dataclass(frozen=True)
class Whole:
    """One part, in memory."""

    part: Any

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Whole":
        """Apply `function(part, *arguments)` to the part."""
        return Whole(function(self.part, *arguments))

    def sum(self, function: Callable[..., Any], *arguments: Any, numbered: bool = False) -> Any:
        """The result of `function(part, *arguments)`. With `numbered`, the part's position is the last argument."""
        return _Call(function, arguments, numbered)(self.part, 0)


@dataclass(frozen=True)
class Partitions:
    """Dask's delayed parts. An empty part is None, and is passed over."""

    parts: list[Any]
    time_order: OrderOrAuto = "auto"  # of the environments of all parts

    def _each(self, call: "_Call") -> list[Any]:
        task = require("dask", "dask").delayed(call, pure=False)
        return [task(part, number) for number, part in enumerate(self.parts)]

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Partitions":
        """The results stay on the workers. One that is lost with its worker is computed again."""
        return replace(self, parts=list(require("dask", "dask").persist(*self._each(_Call(function, arguments)))))

    def sum(self, function: Callable[..., Any], *arguments: Any, numbered: bool = False) -> Any:
        """The results added up, in a tree of fixed shape, so that the rounding does not depend on timing."""
        level, delayed = self._each(_Call(function, arguments, numbered)), require("dask", "dask").delayed
        while len(level) > 1:
            level = [delayed(_total)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        return _some(level[0].compute())


@dataclass(frozen=True)
class Stream:
    """Parts that are made afresh for each pass, as from files, so that only a few are in memory at once."""

    parts: Callable[[], Iterable[Any]]
    steps: tuple["_Call", ...] = ()
    time_order: OrderOrAuto = "auto"  # of the environments of all parts

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Stream":
        """Note the function, to be applied in each later pass."""
        return replace(self, steps=(*self.steps, _Call(function, arguments)))

    def sum(self, function: Callable[..., Any], *arguments: Any, numbered: bool = False) -> Any:
        """The results of one pass, added up in order."""

        def through_steps(item: tuple[int, Any]) -> Any:
            number, part = item
            for step in (*self.steps, _Call(function, arguments, numbered)):
                part = step(part, number)
            return part

        with serial_blas:
            return _some(reduce(_total, map_ahead(through_steps, enumerate(self.parts())), None))


def _some(total: Any) -> Any:
    if total is None:
        raise InputError("X has no rows with a positive weight.")
    return total


class _Call:
    """A function with its arguments, closed so that Dask does not search them for tasks."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...], numbered: bool = False) -> None:
        self._function, self._arguments, self._numbered = function, arguments, numbered

    def __call__(self, part: Any, number: int) -> Any:
        arguments = (*self._arguments, number) if self._numbered else self._arguments
        return None if part is None else self._function(part, *arguments)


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
    return prepare(**part.arguments, outcome=part.outcome, known=known, gaps=part.gaps, ordered=False)


def prepare_parts(
    X: Any, y: Any, *, outcome: ResponseEncoder, gaps: bool = False, **others: Any
) -> Dataset | Partitions:
    """`prepare`, or, where X is a Dask array or frame, its arguments partition by partition."""
    if not is_lazy(X):
        return prepare(X, y, outcome=outcome, gaps=gaps, **others)
    others.pop("ordered", None)  # it is about the labels of all parts together
    given = {"X": X, "y": y} | {role: values for role, values in others.items() if values is not None}
    for role in given.keys() & {"X", "anchors", "instruments", "covariates"}:
        if is_lazy(given[role]) and not is_dask_array(given[role]):
            given[role] = _with_categories_declared(given[role], role)
    pieces = {role: _pieces(values, role, X) for role, values in given.items()}
    if len({len(each) for each in pieces.values()}) > 1:
        raise InputError("X, y and the labels are split into different partitions. Take them all from one Dask frame.")
    gather = require("dask", "dask").delayed(partial(partition_or_none, outcome, gaps))
    return Partitions([gather(**dict(zip(pieces, row, strict=True))) for row in zip(*pieces.values(), strict=True)])


def _with_categories_declared(table: Any, role: str) -> Any:
    """A Dask frame or series whose text is judged over all partitions, in one pass, and typed where it is categories.

    In a small partition alone, towns look like identifiers, and "true, false, unsure" may show only true and false.
    """
    if table.ndim == 1:
        if role == "X":
            return table
        table = table.to_frame(table.name if isinstance(table.name, str) and table.name else role)
    names = table.select_dtypes(exclude=["number", "bool", "category"]).columns.tolist()
    if not names:
        return table
    counts = Partitions(table[names].to_delayed()).sum(_label_counts)
    categories = []
    for name in names:
        rows = {label: count for (column, label), count in counts.items() if column == name}
        if rows and holds_categories(str(name), rows, declared=False):
            categories.append(name)
    return table.astype(dict.fromkeys(categories, "category"))


def _label_counts(frame: pd.DataFrame) -> Counter[tuple[Any, Label]]:
    """The rows of each (column, label), in the columns that are not numbers."""
    counts: Counter[tuple[Any, Label]] = Counter()
    for name, values in frame.items():
        if numbers_of(values, str(name)) is None:
            rows = encode_labels_with_gaps(values, f"Column {name!r}")[0].rows
            check_level_count(str(name), len(rows))
            counts.update({(name, label): count for label, count in rows.items()})
    return counts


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
