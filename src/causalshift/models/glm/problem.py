"""The rows as the solver reads them, and the way back from its coefficients to the user's columns."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from causalshift.base import limits
from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import InputError
from causalshift.base.saved import Mark
from causalshift.base.threads import blas_for
from causalshift.data.column_statistics import ColumnStatistics, column_statistics
from causalshift.data.dataset import Dataset
from causalshift.data.gaps import fill_gaps, too_rare
from causalshift.data.inventory import Inventory, Parts, inventory_of
from causalshift.data.matrix import Matrix
from causalshift.data.partitions import Whole
from causalshift.data.protocols import Outcome
from causalshift.numerics.whitening import RANK_TOLERANCE

_COPIED_CELLS = 2**22  # up to here X is gathered once, and beyond it at each pass
_LEAST_CURVATURE = 1e-6


@dataclass(frozen=True)
class Rows:
    """One part's rows, without gaps."""

    X: Floats | Matrix  # (n, p), in the user's units
    y: Floats  # (n, k)
    weights: Floats  # (n,), which add up to 1 over all parts
    offset: Floats | None  # (n, 1), the log of the exposure
    codes: Integers  # (n,) the environments
    anchors: Floats  # (n, q), standardised

    def features(self, block: slice) -> Floats:
        """Some rows of X, which must not be written to."""
        return self.X.take(block) if isinstance(self.X, Matrix) else self.X[block]

    def scores(self, features: Floats, block: slice, slopes: Floats, intercept: Floats) -> Floats:
        """The raw scores (b, s) of a block, given its `features`."""
        scores = features @ slopes + intercept
        return scores if self.offset is None else scores + self.offset[block]


@dataclass(frozen=True)
class Line:
    """The raw scores X @ coef + intercept, in the user's units, with `fill` in the gaps of X."""

    coef: Annotated[Floats, "p, s", Mark.FINITE]
    intercept: Annotated[Floats, "s", Mark.FINITE]
    fill: Annotated[Floats, "p", Mark.FINITE]

    def scores(self, X: Matrix) -> Floats:
        """The raw scores (n, s), for an exposure of 1."""
        return fill_gaps(X, self.fill).times(self.coef) + self.intercept


@dataclass(frozen=True)
class Standardisation:
    """The solver's columns are (X − center) · factors. Its coefficients are (1 + p, s), the intercepts first."""

    center: Floats
    factors: Floats

    def unscale(self, theta: Floats) -> tuple[Floats, Floats]:
        """The slopes (p, s) and intercepts (s,) on X itself."""
        slopes = theta[1:] * self.factors[:, None]
        return slopes, theta[0] - self.center @ slopes


@dataclass(frozen=True)
class DatasetStatistics:
    """The column statistics of X, of y, of the anchors and of the exposure, in that order. Add two to merge them."""

    features: ColumnStatistics
    others: ColumnStatistics
    gaps: bool
    exposed: bool

    def __add__(self, other: "DatasetStatistics") -> "DatasetStatistics":
        gaps = self.gaps or other.gaps
        return DatasetStatistics(self.features + other.features, self.others + other.others, gaps, self.exposed)


@dataclass(frozen=True)
class Problem:
    """All that the objective depends on but γ and α."""

    parts: Parts  # of Rows
    outcome: Outcome
    inventory: Inventory
    statistics: DatasetStatistics
    columns: Standardisation
    row_space: Floats | None = None  # (p, r): with more columns than rows, the solver's r columns in terms of X's

    @property
    def width(self) -> int:
        """The number of the solver's columns, without the intercept."""
        return len(self.columns.center)

    @property
    def mean_response(self) -> Floats:
        """The mean (k,) of y."""
        return self.statistics.others.mean[: self.inventory.columns.responses.width]

    @property
    def score_width(self) -> int:
        """The number s of raw scores."""
        return self.outcome.score_width(len(self.mean_response))

    @property
    def quadratic(self) -> bool:
        """Whether the curvature is the same everywhere, so that one Newton step is exact."""
        return self.outcome.quadratic

    @property
    def softmax(self) -> bool:
        """Whether the raw scores count only through their differences."""
        return self.outcome.categorical and self.score_width > 1

    @property
    def unit(self) -> float:
        """The curvature of the loss where X is ignored, against which ridges and tolerances are measured."""
        mean = self.mean_response[None]
        return max(float(self.outcome.derivatives(mean, self.outcome.link(mean))[1].mean()), _LEAST_CURVATURE)

    def start(self) -> Floats:
        """The coefficients (1 + p, s) of the best fit that ignores X."""
        mean = self.mean_response[None]
        if self.statistics.exposed:
            mean = mean / self.statistics.others.mean[-1]
        theta = np.zeros((1 + self.width, self.score_width))
        theta[0] = self.outcome.link(mean)[0]
        return theta

    def line(self, theta: Floats) -> Line:
        """The solver's coefficients in the user's units."""
        slopes, intercept = self.columns.unscale(theta)
        means = self.statistics.features.mean
        if self.row_space is not None:
            slopes = self.row_space @ slopes
            intercept = intercept - means @ slopes
        return Line(slopes, intercept, means)

    def on_sample(self, sample: Dataset) -> "Problem":
        """The problem with the same columns on some of the rows."""
        rows = _rows_of(sample, self.inventory, self.statistics, float(sample.masses().sum()))
        return replace(self, parts=Whole(rows))


def problem_of(data: Dataset, outcome: Outcome, *, rescale: bool = True) -> Problem:
    """The problem of rows in memory. Without `rescale`, the ridge is on the columns as they are."""
    if data.X.index is not None and len(data) * data.X.width <= _COPIED_CELLS:
        data = replace(data, X=Matrix((data.X.take(),), len(data)))  # gathered once, not twice
    return problem_of_parts(Whole(data), inventory_of(data), outcome, rescale=rescale)


def problem_of_parts(datasets: Parts, inventory: Inventory, outcome: Outcome, *, rescale: bool = True) -> Problem:
    """The problem of data sets that all have the columns of the `inventory`."""
    width = inventory.columns.features.width
    wide = isinstance(datasets, Whole) and width > inventory.total
    _check_size(inventory, outcome, inventory.total if wide else width)
    statistics: DatasetStatistics = datasets.sum(_statistics_of)
    rare = too_rare(statistics.features.rows, inventory.total) & ~inventory.columns.features.is_level
    statistics = replace(statistics, features=statistics.features.without(rare))
    columns = Standardisation(statistics.features.mean, statistics.features.factors(rescale=rescale))
    parts = datasets.map(_rows_of, inventory, statistics, float(statistics.others.mass[0]))
    problem = Problem(parts, outcome, inventory, statistics, columns)
    return _in_row_space(problem, parts.part) if wide and isinstance(parts, Whole) else problem


def _check_size(inventory: Inventory, outcome: Outcome, side: int) -> None:
    width, scores = inventory.columns.features.width, outcome.score_width(inventory.columns.responses.width)
    if side > limits.SQUARE_SIDE or 8 * side * max(width, 3 * scores * side) > limits.MOMENT_BYTES:
        raise InputError(
            f"A fit to {inventory.total:,} rows of {width:,} columns needs matrices past the limit of "
            f"{limits.SQUARE_SIDE:,} a side or {limits.MOMENT_BYTES // 2**30} GiB. Select fewer columns."
        )


def _statistics_of(data: Dataset) -> DatasetStatistics:
    others = data.beyond_X.take()
    if data.exposure is not None:
        others = np.column_stack([others, data.exposure])
    features, rest = column_statistics(data.X, data.weights), column_statistics(others, data.weights)
    if not all(np.isfinite(values).all() for values in (others, features.squares, rest.squares)):
        data.check_finite(gaps=True)
        raise InputError("The values are too large to square (past about 1e150). Use larger units.")
    return DatasetStatistics(
        features, rest, gaps=bool(features.rows.min() < len(data)), exposed=data.exposure is not None
    )


def _rows_of(data: Dataset, inventory: Inventory, statistics: DatasetStatistics, mass: float) -> Rows:
    anchors = np.empty((len(data), 0))
    if data.anchors is not None:
        place = slice(data.y.width, data.y.width + data.anchors.width)
        anchors = (data.anchors.take() - statistics.others.mean[place]) * statistics.others.factors()[place]
    return Rows(
        X=_readable(fill_gaps(data.X, statistics.features.mean) if statistics.gaps else data.X),
        y=data.y.take(),
        weights=np.full(len(data), 1 / mass) if data.weights is None else data.weights / mass,
        offset=None if data.exposure is None else np.log(data.exposure)[:, None],
        codes=inventory.codes_of(data.environments),
        anchors=anchors,
    )


def _readable(X: Matrix) -> Floats | Matrix:
    """X as one array, where it is one already or is small."""
    first = X.parts[0]
    if len(X.parts) == 1 and X.index is None and isinstance(first, np.ndarray) and first.dtype == np.float64:
        return first.reshape(X.length, X.width)
    return X.take() if X.length * X.width <= _COPIED_CELLS else X


def _in_row_space(problem: Problem, rows: Rows) -> Problem:
    """The same problem in at most n columns. A ridge keeps the solution in the span of the standardised rows."""
    standardised = (rows.features(slice(None)) - problem.columns.center) * problem.columns.factors
    products = standardised @ standardised.T
    with blas_for(len(products) // 5):  # threads gain little here below 1,000 rows, and stall on busy cores
        values, vectors = np.linalg.eigh(products)
    real = values > RANK_TOLERANCE * values.max()
    lengths, vectors = np.sqrt(values[real]), vectors[:, real]
    row_space = standardised.T @ (vectors / lengths) * problem.columns.factors[:, None]
    columns = Standardisation(np.zeros(len(lengths)), np.ones(len(lengths)))
    return replace(problem, parts=Whole(replace(rows, X=vectors * lengths)), columns=columns, row_space=row_space)
