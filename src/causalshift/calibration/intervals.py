"""Intervals for a number: where they lie in each row, and the radii that make them cover."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.calibration.conformal import Conformity, conformity
from causalshift.calibration.error_size import ErrorSize, excess_terms, fit_tempering, fit_variation
from causalshift.calibration.error_trees import ErrorTrees, fit_error_trees
from causalshift.calibration.forecast import Forecast
from causalshift.calibration.ignorance import Ignorance
from causalshift.calibration.shape import Shape, fit_shape
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Outcome
from causalshift.outcomes.bounds import Bounds
from causalshift.outcomes.distributions.two_piece import Pieces, TwoPiece
from causalshift.validation.cross_fit import cross_fit
from causalshift.validation.drift import growth
from causalshift.validation.held_out import HeldOut


@dataclass(frozen=True)
class Intervals:
    """All that turns a prediction into a calibrated distribution."""

    size: ErrorSize
    trees: ErrorTrees | None
    shapes: Annotated[list[Shape], "k"]  # one for each response
    bounds: Bounds
    whole: bool
    conformity: Conformity
    holds_mean: bool = True  # whether an interval stretches to hold the mean, as those of old files do not
    ignorance: Ignorance | None = None  # None in old files, and where we cannot read X

    def forecast(self, outcome: Outcome, X: Matrix, mean: Floats, spread: Floats, exposure: Floats | None) -> Forecast:
        """The rows of X with the scale of their errors, from the model's means and its own spread, both (n, k)."""
        scale = self.size.usual(mean, spread, whole=self.whole) * _natural_scale(outcome, mean)
        if self.trees is not None:
            scale = scale * self.trees.factors(X, mean, spread)
        if self.ignorance is None:
            widened = self.size.widened(scale, spread)
        else:
            from_gaps = outcome.inverse_link(outcome.link(mean) + self.ignorance.from_gaps(X)) - mean
            widened = self.size.widened(scale * self.ignorance.factor(X), spread, from_gaps)
        return Forecast(X, mean, widened, exposure, widened / scale)

    def pieces(self, mean: Floats, scale: Floats) -> Pieces:
        """Where the intervals lie, about means (n, k) whose errors have this scale (n, k)."""
        pieces = _pieces(mean, scale, self.shapes, self.bounds)
        return pieces if self.holds_mean else replace(pieces, mean=pieces.center)

    def distribution(self, forecast: Forecast, *, flat: bool, predicted: Floats | None = None) -> TwoPiece:
        """The distribution of y in some rows.

        `predicted` is what the model itself predicts, if that is not the forecast's mean.
        """
        return TwoPiece(
            forecast.mean if predicted is None else predicted,
            self.pieces(forecast.mean, forecast.scale),
            self.conformity.radii,
            highest_level=self.conformity.highest_level,
            bounds=self.bounds,
            whole=self.whole,
            flat=flat,
        )


def fit_intervals(held_out: HeldOut, guarantee: str, *, bounds: Bounds, outcome: Outcome) -> tuple[Intervals, Forecast]:
    """Learn the size and the shape of the held-out errors, and then the radii that give each level.

    Also the held-out rows' own forecast, with scales from trees that did not see their environment.
    """
    y, mean, spread, shares = held_out.y, held_out.mean, held_out.spread, held_out.shares
    whole = outcome.counted and not (y % 1).any()
    if whole:
        y = spread_over_unit(y)
    errors = y - mean
    if held_out.periods is not None:
        errors = errors * np.column_stack([growth(each, held_out.periods, shares) for each in np.abs(errors).T])
        y = mean + errors
    sizes, none = np.abs(errors), np.zeros(y.shape[1])
    variation = fit_variation(held_out.y, mean, shares) if outcome.counted else None
    natural = _natural_scale(outcome, mean)
    size = ErrorSize(fit_tempering(sizes / natural, spread, shares), variation, none, none)
    scale = size.usual(mean, spread, whole=whole) * natural
    trees, factors = fit_error_trees(held_out, sizes, scale)
    unusual, excess_weight = excess_terms(sizes, scale * factors, spread, shares)
    size = replace(size, unusual=unusual, excess_weight=excess_weight)
    usual = scale * factors
    scale = size.widened(usual, spread)
    by_prediction = y.shape[1] == 1 and held_out.follows_x(0)[0]

    def shapes_from(rows: Integers) -> list[Shape]:
        columns = zip(mean[rows].T, (errors / scale)[rows].T, strict=True)
        return [fit_shape(*column, shares[rows], by_prediction=by_prediction) for column in columns]

    def scores_of(shapes: list[Shape], rows: Integers) -> Floats:
        return np.abs(_pieces(mean[rows], scale[rows], shapes, bounds).standardised(y[rows]))

    every_row = np.arange(len(y))
    shapes = shapes_from(every_row)
    scores = scores_of(shapes, every_row)
    if len(held_out.folds) > 1 and any(shape.skewed for shape in shapes):
        # A shape fits the errors that it came from too well, so each row is scored by one that did not see it.
        found = cross_fit(held_out.folds, lambda fold: shapes_from(fold.training), scores_of)
        scores[found.rows] = found.predictions
    radii = conformity(scores, held_out, guarantee, mean[:, 0])
    forecast = replace(Forecast.of(held_out, mean, scale), widening=scale / usual)
    return Intervals(size, trees, shapes, bounds, whole, radii), forecast


def _natural_scale(outcome: Outcome, mean: Floats) -> Floats:
    """The root (n, k) of the variance function. `ErrorSize` has a count's already, with its overdispersion."""
    ones = np.ones(mean.shape)
    return ones if outcome.counted else outcome.dispersion(mean, ones) ** -0.5


def spread_over_unit(counts: Floats) -> Floats:
    """Counts with uniform noise, which gives them quantiles that round to their own."""
    return counts + np.random.default_rng(0).uniform(-0.5, 0.5, counts.shape)


def _pieces(mean: Floats, scale: Floats, shapes: list[Shape], bounds: Bounds) -> Pieces:
    offset, below, above = np.stack([shape.at(each) for shape, each in zip(shapes, mean.T, strict=True)], axis=-1)
    return Pieces(mean, bounds.clip(mean + scale * offset), scale * below, scale * above)
