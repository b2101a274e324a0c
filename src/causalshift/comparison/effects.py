"""Which predictors a model relies on, and whether each one's effect holds in every held-out environment.

A predictor's effect d in a row is the change in the model's raw score when that predictor is set to its typical value.
In each environment, the slope of (held-out residual + d) on d is 1 where the effect is as the model has it, 0 where it
vanishes and negative where it reverses. For counts and classes that slope is one Newton step from 1.

The model has seen these rows, and trees carry some of a row's own noise into its d, which would make every effect seem
to hold. So the slope is an instrumental one: its instrument is the mean of d in rows with a similar value.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from causalshift.base.arrays import Floats, Integers, means_by_code, rows_by_code, shares_by_code
from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.blend.training import response_units
from causalshift.data.altered import altered
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Matrix
from causalshift.data.predictor_columns import most_related, predictor_values
from causalshift.data.protocols import Model, Outcome
from causalshift.data.sampling import random_ranks
from causalshift.validation.cross_fit import CrossFit

HOLDS, VANISHES, REVERSES, UNCLEAR = "holds", "vanishes in some", "reverses in some", "cannot tell"
EFFECT_COLUMNS = ["importance", "median slope", "holds in", "fails in", "finding"]
MOST_PREDICTORS = 40
_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 2_000, 200, 2_000_000
_MOST_ENVIRONMENTS = 40
_FEWEST_FOR_SLOPE = 10  # rows of an environment
_BINS = 20
_WEAKEST_CORRELATION = 0.3  # of an effect with its instrument
_NEGLIGIBLE = 0.05  # of the most important predictor's effect; a slope on less is mostly the other predictors' doing


@dataclass(frozen=True)
class EffectProbe:
    """A fitted model and a sample of held-out rows. Nothing is predicted until a result is asked for."""

    model: Model
    outcome: Outcome
    rows: Dataset
    held_out: Floats  # (r, k) means from fits that did not see the row's environment, for an exposure of 1

    @classmethod
    def of(cls, model: Model, outcome: Outcome, data: Dataset, found: CrossFit) -> "EffectProbe":
        """Sample as many rows from each held-out environment."""
        rng, codes = np.random.default_rng(0), data.environments.codes[found.rows]
        chosen = rng.permutation(np.unique(codes))[:_MOST_ENVIRONMENTS]
        quota = min(_MOST_ROWS, max(_MOST_CELLS // data.X.width, _LEAST_ROWS)) // len(chosen)
        kept = np.isin(codes, chosen) & (random_ranks(codes, rng) < max(quota, _FEWEST_FOR_SLOPE))
        rows = found.rows[kept]
        return cls(model, outcome, data.subset(rows), found.predictions[kept])

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each predictor, the most important first; see `Comparison.effects`."""
        importance, slopes, errors = self._measured
        margins = -ndtri(0.025 / len(slopes.columns)) * errors  # allows for looking at so many environments
        holds, fails = (slopes - 2 * errors > 0).sum(axis=1), (slopes + margins < 0.5) & (slopes < 0.25)
        precision = errors.clip(lower=1e-6) ** -2
        is_clear = (slopes * precision).sum(axis=1) > 3 * np.sqrt(precision.sum(axis=1))
        finding = np.select(
            [(slopes + margins < 0).any(axis=1), fails.any(axis=1), is_clear & (slopes.count(axis=1) > 1)],
            [REVERSES, VANISHES, HOLDS],
            UNCLEAR,
        )
        columns = importance, slopes.median(axis=1), holds, fails.sum(axis=1), finding
        return pd.DataFrame(dict(zip(EFFECT_COLUMNS, columns, strict=True)))

    @property
    def slopes(self) -> pd.DataFrame:
        """Predictors × environments; NaN where an environment cannot tell."""
        return self._measured[1]

    @cached_property
    def _measured(self) -> tuple[pd.Series, pd.DataFrame, pd.DataFrame]:
        """Each predictor's share of the effects, and its slope and standard error in each environment."""
        environments = self.rows.environments
        shares = shares_by_code(environments.codes, self.rows.weights)[:, None]
        residuals, curvature = self._residuals()
        effects = {name: (effect, instrument) for name, effect, instrument in self._effects()}
        weights = shares * curvature
        sizes = pd.Series({name: _size(effect, weights) for name, (effect, _) in effects.items()})
        sizes = sizes.sort_values(ascending=False, kind="stable").rename_axis("predictor")

        found = np.full((len(sizes), len(environments.labels), 2), np.nan)
        for i, name in enumerate(sizes.index[sizes > _NEGLIGIBLE * sizes.max()]):
            effect, instrument = effects[name]
            for e, rows in enumerate(rows_by_code(environments.codes)):
                found[i, e] = _slope(effect[rows], instrument[rows], residuals[rows], curvature[rows], shares[rows])
        labels = pd.Index(environments.labels, name="environment")
        slopes, errors = (pd.DataFrame(found[..., each], sizes.index, labels) for each in range(2))
        return sizes / (sizes.sum() or 1), slopes, errors

    def _residuals(self) -> tuple[Floats, Floats]:
        """The held-out residuals (r, s), and the loss's curvature there."""
        y, mean = self.rows.y.take() / self._units, self.rows.expected(self.held_out) / self._units
        gradient, curvature = self.outcome.derivatives(y, self.outcome.link(mean))
        if self.outcome.categorical and y.shape[1] > 2:
            curvature = mean  # exact for changes of log probabilities, which keep their sum at 1
        return -gradient, np.maximum(curvature, 1e-12)

    def _effects(self) -> Iterator[tuple[str, Floats, Floats]]:
        """The name, the effect (r, s) and its instrument (r, s) of each predictor that is probed."""
        features, values = self.rows.columns.features, self.rows.X.take()
        scores = self._scores(self.rows.X)
        for j in most_related(values, scores, features, MOST_PREDICTORS):
            terms = features.slices[j]
            typical = _typical_row(values[:, terms])
            own = predictor_values(self.rows.X, np.array([j]))
            X = altered(self.rows.X, features, j, np.full(len(own), own[typical, 0]))
            effect, bins = scores - self._scores(X), _bins(values[:, terms])
            yield features.names[j], effect, np.column_stack([means_by_code(bins, d, None)[bins] for d in effect.T])

    def _scores(self, X: Matrix) -> Floats:
        return self.outcome.link(self.model.predict_mean(X) / self._units)

    @cached_property
    def _units(self) -> Floats:
        return response_units(self.rows.y.take()) if self.outcome.quadratic else np.ones(1)


def _typical_row(terms: Floats) -> int:
    """A row that holds a numeric column's median, or a categorical one's commonest level."""
    present = np.flatnonzero(~np.isnan(terms[:, 0]))
    if not len(present):
        return 0
    if terms.shape[1] > 1:
        return int(present[terms[present, terms[present].sum(axis=0).argmax()].argmax()])
    return int(present[np.argsort(terms[present, 0])[len(present) // 2]])


def _bins(terms: Floats) -> Integers:
    """A number (r,) for each row's level, or for its range of values. Gaps have one of their own."""
    is_gap = np.isnan(terms[:, 0])
    if terms.shape[1] > 1:
        return np.where(is_gap, 0, 1 + terms.argmax(axis=1))
    ranks = pd.Series(terms[:, 0]).rank(pct=True).to_numpy()
    return np.where(is_gap, 0, np.ceil(_BINS * ranks)).astype(int)


def _centred(values: Floats, weights: Floats) -> Floats:
    return values - np.average(values, axis=0, weights=weights)


def _size(values: Floats, weights: Floats) -> float:
    return float(np.sqrt((weights * _centred(values, weights) ** 2).sum()))


def _slope(
    effect: Floats, instrument: Floats, residuals: Floats, curvature: Floats, shares: Floats
) -> tuple[float, float]:
    """The slope in one environment, which has an intercept of its own, and its standard error."""
    unlike_the_rest = len(effect) - np.unique(instrument, axis=0, return_counts=True)[1].max()
    if len(effect) < _FEWEST_FOR_SLOPE or unlike_the_rest < FEWEST_ROWS:
        return np.nan, np.nan
    weights = shares * curvature
    effect, instrument = _centred(effect, weights), _centred(instrument, weights)
    information = (weights * effect * instrument).sum()
    if information <= _WEAKEST_CORRELATION * _size(effect, weights) * _size(instrument, weights):
        return np.nan, np.nan
    step = (shares * instrument * residuals).sum() / information
    left = curvature * (_centred(residuals / curvature, weights) - step * effect)
    sandwich = ((shares * instrument * left).sum(axis=1) ** 2).sum()
    # The sandwich is too small where a few rows carry the effect, so the usual variance is its floor.
    usual = (shares * left**2).sum() / weights.sum() * (shares * weights * instrument**2).sum()
    return 1 + step, np.sqrt(max(sandwich, usual)) / information
