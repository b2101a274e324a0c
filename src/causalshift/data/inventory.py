"""Rows in parts: their common columns and environments, and a sample of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.labels import Label, Labelled, check_one_spelling, sorted_labels
from causalshift.data.dataset import Dataset, check_environment_limit
from causalshift.data.matrix import Indicators, Matrix
from causalshift.data.partitions import Partition, Partitions, Stream, Whole, dataset_of
from causalshift.data.sampling import FEWEST_SAMPLED, proportional_rates, sample_rows
from causalshift.data.schema import Columns
from causalshift.data.time_order import settled_order

Parts = Whole | Stream | Partitions

_SAMPLE_CELLS = 20_000_000
_SAMPLE_ROWS = 10_000, 100_000


@dataclass(frozen=True)
class Inventory:
    """The columns of some parts, and their number of rows in each environment. Add two to merge them."""

    columns: Columns
    rows: dict[Label, int]
    declared: tuple[Label, ...] = ()  # the environments' order, if all parts declare the same one

    def __add__(self, other: "Inventory") -> "Inventory":
        labels = sorted_labels([*self.rows, *other.rows])
        check_environment_limit(len(labels))
        check_one_spelling(labels, "An environment")
        rows = {label: self.rows.get(label, 0) + other.rows.get(label, 0) for label in labels}
        declared = self.declared if self.declared == other.declared else ()
        return Inventory(self.columns.union(other.columns), rows, declared)

    @property
    def total(self) -> int:
        """The number of rows."""
        return sum(self.rows.values())

    def codes_of(self, environments: Labelled) -> Integers:
        """The position (n,) among all environments of the environment of each of a part's rows."""
        place = {label: code for code, label in enumerate(self.rows)}
        return np.array([place[label] for label in environments.labels])[environments.codes]


def inventory_of(part: Dataset | Partition) -> Inventory:
    """The inventory of one part."""
    data = dataset_of(part)
    return Inventory(data.columns, data.environments.rows, data.environments.declared)


def sample_of(datasets: Parts, inventory: Inventory, size: int | None = None) -> Dataset:
    """All rows if they are few, and otherwise about `size` random ones, in order, weighted to stand for all."""
    size = size or int(np.clip(_SAMPLE_CELLS // inventory.columns.width, *_SAMPLE_ROWS))
    if isinstance(datasets, Whole) and inventory.total <= size:
        whole: Dataset = datasets.part
        return whole
    counts = np.array(list(inventory.rows.values()))
    least = size / len(counts) / 4  # rows of an environment, so that a small one can still be held out
    rates = proportional_rates(counts, size, max(least, FEWEST_SAMPLED))
    order = (datasets.part if isinstance(datasets, Whole) else datasets).time_order
    pieces: list[dict[str, Any]] = datasets.sum(_draw, inventory, rates, numbered=True)
    drawn = {role: _join([piece[role] for piece in pieces]) for role in pieces[0]}
    codes, weights = drawn["codes"], drawn["weights"]
    return Dataset(
        X=drawn["X"],
        y=drawn["y"],
        environments=Labelled(tuple(inventory.rows), codes, counts, inventory.declared).subset(np.arange(len(codes))),
        weights=None if (weights == 1).all() else weights,
        columns=inventory.columns,
        anchors=drawn.get("anchors"),
        exposure=drawn.get("exposure"),
        time_order=settled_order(order, tuple(inventory.rows)),
    )


def _draw(data: Dataset, inventory: Inventory, rates: Floats, number: int) -> list[dict[str, Any]]:
    """A list of one piece, since lists are joined when the parts' results are added.

    The part's `number` is the seed: with one seed, parts that list the same units would all yield the same few.
    """
    codes = inventory.codes_of(data.environments)
    rows = sample_rows(codes, rates, np.random.default_rng(number))
    weights = (1 if data.weights is None else data.weights[rows]) / rates[codes[rows]]
    piece = {"X": _copied(data.X, rows), "y": _copied(data.y, rows), "codes": codes[rows], "weights": weights}
    if data.anchors is not None:
        piece["anchors"] = _copied(data.anchors, rows)
    if data.exposure is not None:
        piece["exposure"] = data.exposure[rows]
    return [piece]


def _copied(matrix: Matrix, rows: Integers) -> Matrix:
    """Some rows, in parts that depend on the columns alone: one table or, beside categories, a part for each column."""
    if not any(isinstance(part, Indicators) for part in matrix.parts):
        return Matrix((matrix.take(rows),), len(rows))
    return matrix.subset(rows).copy()


def _join(pieces: list[Any]) -> Any:
    """Arrays, indicators or matrices, one below the other."""
    first = pieces[0]
    if isinstance(first, Matrix):
        parts = zip(*(piece.parts for piece in pieces), strict=True)
        return Matrix(tuple(_join(list(each)) for each in parts), sum(piece.length for piece in pieces))
    if isinstance(first, Indicators):
        return replace(first, codes=_join([piece.codes for piece in pieces]))
    return np.concatenate(pieces)
