"""Rows in memory or on Dask's workers: their common columns and environments, and a sample of them."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.labels import Label, Labelled, check_one_spelling, sorted_labels
from causalshift.core.dataset import Dataset, check_environment_limit
from causalshift.core.matrix import Matrix
from causalshift.core.partitions import Partition, Partitions, Whole, dataset_of
from causalshift.core.schema import Columns

Parts = Whole | Partitions

_SAMPLE_CELLS = 20_000_000
_FEWEST_SAMPLED, _MOST_SAMPLED = 10_000, 100_000


@dataclass(frozen=True)
class Census:
    """The columns of some parts, and their number of rows in each environment. Add two to merge them."""

    columns: Columns
    rows: dict[Label, int]

    def __add__(self, other: "Census") -> "Census":
        labels = sorted_labels([*self.rows, *other.rows])
        check_environment_limit(len(labels))
        check_one_spelling(labels, "An environment")
        rows = {label: self.rows.get(label, 0) + other.rows.get(label, 0) for label in labels}
        return Census(self.columns.union(other.columns), rows)

    @property
    def total(self) -> int:
        """The number of rows."""
        return sum(self.rows.values())

    def codes_of(self, environments: Labelled) -> Integers:
        """The position (n,) among all environments of the environment of each of a part's rows."""
        place = {label: code for code, label in enumerate(self.rows)}
        return np.array([place[label] for label in environments.labels])[environments.codes]


def census_of(part: Dataset | Partition) -> Census:
    """The census of one part."""
    data = dataset_of(part)
    return Census(data.columns, data.environments.rows)


def sample_of(datasets: Parts, census: Census) -> Dataset:
    """All rows if they are few, and otherwise a random sample, in order, that is weighted to stand for them."""
    size = int(np.clip(_SAMPLE_CELLS // census.columns.width, _FEWEST_SAMPLED, _MOST_SAMPLED))
    if isinstance(datasets, Whole) and census.total <= size:
        whole: Dataset = datasets.part
        return whole
    counts = np.array(list(census.rows.values()))
    least = size / len(counts) / 4  # rows of an environment, so that a small one can still be held out
    rates = np.minimum(np.maximum(size / census.total, least / counts), 1)
    pieces: list[dict[str, np.ndarray]] = datasets.sum(_draw, census, rates)
    drawn = {role: _join([piece[role] for piece in pieces]) for role in pieces[0]}
    codes = drawn["codes"]
    matrices = {role: Matrix((drawn[role],), len(codes)) for role in ("X", "y", "anchors") if role in drawn}
    return Dataset(
        X=matrices["X"],
        y=matrices["y"],
        environments=Labelled(tuple(census.rows), codes, counts).subset(np.arange(len(codes))),
        weights=drawn["weights"],
        columns=census.columns,
        anchors=matrices.get("anchors"),
        exposure=drawn.get("exposure"),
    )


def _join(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _draw(data: Dataset, census: Census, rates: Floats) -> list[dict[str, np.ndarray]]:
    """A list of one piece, since lists are joined when the parts' results are added."""
    codes = census.codes_of(data.environments)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(data)) < rates[codes])
    weights = (1 if data.weights is None else data.weights[rows]) / rates[codes[rows]]
    piece = {"X": data.X.take(rows), "y": data.y.take(rows), "codes": codes[rows], "weights": weights}
    if data.anchors is not None:
        piece["anchors"] = data.anchors.take(rows)
    if data.exposure is not None:
        piece["exposure"] = data.exposure[rows]
    return [piece]
