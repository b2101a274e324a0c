"""The rows and columns that the search for stable predictors looks at, as a design for additive regression."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from causalshift.base.arrays import Floats, Integers, effective_rows, shares_by_code
from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.base.labels import Label
from causalshift.data.column_statistics import column_statistics
from causalshift.data.dataset import Dataset
from causalshift.data.predictor_columns import most_related, predictor_values
from causalshift.data.protocols import Outcome
from causalshift.data.sampling import even_rates, sample_rows

_ROWS_PER_TERM = 12  # more terms follow curves better, and make each predictor's effect noisier
_MOST_KNOTS, _MOST_LEVELS, _MOST_RESPONSES = 5, 12, 3
_ROWS_PER_ENVIRONMENT = 30  # past so many environments, a sample of them is searched
_CELLS_TO_SCREEN = 4_000_000


@dataclass(frozen=True)
class Sample:
    """n rows, sorted by their m environments, with k responses and the q terms of p predictors."""

    outcome: Outcome
    y: Floats  # (n, k) standardised measurements, the indicators of some classes, or amounts such as counts
    target: Floats  # (n, k) y on a scale that suits least squares
    log_exposure: Floats  # (n, 1)
    terms: Floats  # (n, q)
    owners: Integers  # (q,) each term's predictor, as an index of `positions`
    positions: Integers  # (p,) among the table's predictors
    codes: Integers  # (n,)
    labels: list[Label]  # (m,)
    shares: Floats  # (n,) of the weight of the row's environment

    @cached_property
    def sizes(self) -> Floats:
        """The effective number of rows (m,) of each environment."""
        return effective_rows(self.codes, self.shares)

    @cached_property
    def weights(self) -> Floats:
        """Row weights (n,) that sum to 1, and count each environment by its effective size."""
        return self.shares * self.sizes[self.codes] / self.sizes.sum()

    def means(self, values: Floats) -> Floats:
        """The means (m, c) of `values` (n, c) in each environment."""
        return self._averaging @ values

    def within(self, values: Floats) -> Floats:
        """The `values` (n, c) less their environment's mean."""
        return values - self.means(values).take(self.codes, axis=0)

    @cached_property
    def _averaging(self) -> sparse.csr_array:
        return sparse.csr_array((self.shares, (self.codes, np.arange(len(self.codes)))))


def draw_sample(data: Dataset, outcome: Outcome, most_rows: int, most_predictors: int) -> Sample | None:
    """About `most_rows` rows, and the predictors most correlated with y. None if there is nothing to compare."""
    rows = _choose_rows(data, most_rows)
    if not len(rows):
        return None
    data = data.subset(rows)
    codes, present = pd.factorize(data.environments.codes)
    exposure = np.ones((len(data), 1)) if data.exposure is None else data.exposure[:, None]
    y, target = _responses(data.y.take(), exposure, outcome)
    if len(present) < 2 or not y.shape[1]:
        return None

    most_terms = max(len(data) // _ROWS_PER_TERM, 2)
    step = slice(None, None, len(data) * data.X.width // _CELLS_TO_SCREEN + 1)
    related = most_related(data.X.take(step), target[step], data.columns.features, min(most_predictors, most_terms))
    positions = np.sort(related)
    terms_each = most_terms // max(len(positions), 1)
    blocks = [
        _level_terms(column) if data.columns.features.levels[j] else _spline_terms(column, terms_each - 1)
        for j, column in zip(positions, predictor_values(data.X, positions).T, strict=True)
    ]
    widths = np.array([block.shape[1] for block in blocks], int)
    if not widths.any():
        return None
    owners = np.repeat(np.arange(np.count_nonzero(widths)), widths[widths > 0])
    labels = [data.environments.labels[code] for code in present]
    shares = shares_by_code(codes, data.weights)
    return Sample(
        outcome, y, target, np.log(exposure), np.hstack(blocks), owners, positions[widths > 0], codes, labels, shares
    )


def _choose_rows(data: Dataset, most_rows: int) -> Integers:
    """Equally many rows of each environment, in order of its first row, so that its label's spelling plays no part."""
    rng = np.random.default_rng(0)
    codes = pd.factorize(data.environments.codes)[0]
    counts = np.bincount(codes)
    largest = np.argsort(-counts, kind="stable")[: most_rows // _ROWS_PER_ENVIRONMENT]
    chosen = largest[counts[largest] >= FEWEST_ROWS]
    if not len(chosen):
        return chosen
    rates = np.zeros(len(counts))
    rates[chosen] = even_rates(counts[chosen], most_rows)
    rows = np.flatnonzero(rates[codes] > 0)
    if len(rows) > 10 * most_rows:  # a rough first cut, which saves shuffling millions of rows
        rows = rows[rng.random(len(rows)) < 3 * rates[codes[rows]]]
    codes = pd.factorize(codes[rows])[0]
    kept = sample_rows(codes, even_rates(np.bincount(codes), most_rows), rng)
    return rows[kept[np.argsort(codes[kept], kind="stable")]]


def _responses(y: Floats, exposure: Floats, outcome: Outcome) -> tuple[Floats, Floats]:
    """The `y` and the `target` of a sample. Of many responses it keeps the main components, or commonest classes."""
    if outcome.categorical:
        classes = _commonest(y.argmax(axis=1))
        y = y[:, classes[: min(len(classes) - 1, _MOST_RESPONSES)]]  # the last one follows from the others
        return y, _standardised(y)
    if outcome.quadratic:
        y = _standardised(y)
        if y.shape[1] > 1:
            directions, sizes, _ = np.linalg.svd(y, full_matrices=False)
            y = _standardised(directions[:, sizes > 1e-6 * sizes[0]][:, :_MOST_RESPONSES])
        return y, y
    rates = y / exposure
    target = _standardised(np.log1p(rates / (rates.mean() or 1)))
    y = y / (y.mean() or 1) if outcome.counted else y
    return y[:, : target.shape[1]], target


def _spline_terms(values: Floats, knots: int) -> Floats:
    """A linear spline of a number (n,), with knots at quantiles, and an indicator of its gaps."""
    is_gap = np.isnan(values)
    scaled = _standardised(values[:, None])
    if not scaled.shape[1]:
        return _standardised(is_gap[:, None].astype(float))
    present, knots = scaled[~is_gap, 0], min(knots, _MOST_KNOTS)
    places = np.unique(np.quantile(present, (np.arange(knots) + 0.5) / max(knots, 1), method="nearest"))
    places = places[(places > present.min()) & (places < present.max())]
    return _standardised(np.column_stack([scaled, np.maximum(scaled - places, 0), is_gap]))


def _level_terms(codes: Floats) -> Floats:
    """Indicators of a category's commonest levels. A gap counts as a level."""
    filled = np.nan_to_num(codes, nan=-1).astype(int)
    levels = _commonest(filled)
    return _standardised((filled[:, None] == levels[: min(len(levels) - 1, _MOST_LEVELS)]).astype(float))


def _commonest(codes: Integers) -> Integers:
    """The distinct codes, the commonest first. Ties go by the first row, which no spelling changes."""
    renumbered, distinct = pd.factorize(codes)
    return distinct[np.argsort(-np.bincount(renumbered), kind="stable")]


def _standardised(values: Floats) -> Floats:
    """The columns that vary, with mean 0 and variance 1, and 0 for a gap."""
    statistics = column_statistics(values)
    varies = statistics.factors() > 0
    return np.nan_to_num((values[:, varies] - statistics.mean[varies]) / statistics.deviation[varies])
