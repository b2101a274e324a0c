"""Intervals for a number: where they lie in each row, and the radii that make them cover."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.core.matrix import Matrix
from causalshift.core.schema import Columns
from causalshift.core.state import State, read_array
from causalshift.probabilistic.two_piece import Pieces, TwoPiece
from causalshift.robustness.calibration.conformal import Conformity, conformity
from causalshift.robustness.calibration.drift import growth
from causalshift.robustness.calibration.error_trees import ErrorTrees, fit_error_trees, misfit
from causalshift.robustness.calibration.held_out import HeldOut
from causalshift.robustness.calibration.shape import Shape, fit_shape
from causalshift.robustness.forecast import Forecast, count_spread
from causalshift.selection.cross_fit import cross_fit

_WIDEST_RANGE = 1e4  # of the spreads that are believed
_TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class Tempering:
    """How far the model's own spread is believed: within its usual range, and to a power from 0 to 1."""

    low: Floats  # (k,)
    high: Floats
    power: float

    def scale(self, spread: Floats) -> Floats:
        """The size (n, k) of errors, up to a constant, for the model's own spread (n, k)."""
        return (np.clip(spread, self.low, self.high) / self.high) ** self.power


@dataclass(frozen=True)
class Intervals:
    """All that turns a prediction into a calibrated distribution."""

    tempering: Tempering
    trees: ErrorTrees | None
    shapes: list[Shape]  # one for each response
    floor: Floats  # (k,) 0 where y was never negative, and otherwise -inf
    whole: bool
    conformity: Conformity

    @property
    def uses_spread(self) -> bool:
        """Whether the model's own spread matters."""
        return self.tempering.power > 0 or self.trees is not None

    def forecast(self, X: Matrix, mean: Floats, spread: Floats, exposure: Floats | None) -> Forecast:
        """The rows of X with the scale of their errors, from the model's means and its own spread, both (n, k)."""
        scale = self.tempering.scale(count_spread(mean) if self.whole else spread)
        if self.trees is not None:
            scale = scale * self.trees.factors(X, mean, spread)
        return Forecast(X, mean, scale, exposure)

    def pieces(self, mean: Floats, scale: Floats) -> Pieces:
        """Where the intervals lie, about means (n, k) whose errors have this scale (n, k)."""
        return _pieces(mean, scale, self.shapes, self.floor)

    def distribution(self, forecast: Forecast, *, flat: bool, predicted: Floats | None = None) -> TwoPiece:
        """The distribution of y in some rows.

        `predicted` is what the model itself predicts, where the forecast has been moved from it to follow a drift.
        """
        return TwoPiece(
            forecast.mean if predicted is None else predicted,
            self.pieces(forecast.mean, forecast.scale),
            self.conformity.radii,
            highest_level=self.conformity.highest_level,
            floor=self.floor,
            whole=self.whole,
            flat=flat,
        )

    def state(self) -> State:
        """What a model file holds of the intervals."""
        return {
            **self.conformity.state(),
            "lowest_spread": self.tempering.low,
            "highest_spread": self.tempering.high,
            "spread_power": self.tempering.power,
            "trees": self.trees and self.trees.state(),
            "shapes": np.array([shape.table for shape in self.shapes]),
            "floor": self.floor,
            "whole": self.whole,
        }

    @classmethod
    def from_state(cls, state: State, columns: Columns) -> "Intervals":
        """The checked intervals that `state` wrote, for a model with these columns."""
        responses, trees = columns.responses.width, state["trees"]
        low, high = (read_array(state, name, (responses,)) for name in ("lowest_spread", "highest_spread"))
        tables = read_array(state, "shapes", (responses, None, 4))
        if not tables.size:
            raise ValueError("the intervals have no shape")
        return cls(
            tempering=Tempering(low, high, float(state["spread_power"])),
            trees=None if trees is None else ErrorTrees.from_state(trees, columns.features, responses),
            shapes=list(map(Shape, tables)),
            floor=read_array(state, "floor", (responses,)),
            whole=bool(state["whole"]),
            conformity=Conformity.from_state(state, responses),
        )


def fit_intervals(held_out: HeldOut, guarantee: str, *, floor: Floats, whole: bool) -> tuple[Intervals, Forecast]:
    """Learn the size and the shape of the held-out errors, and then the radii that give each level.

    Also the held-out rows' own forecast, with scales from trees that did not see their environment.
    """
    y, mean, spread, shares = held_out.y, held_out.mean, held_out.spread, held_out.shares
    if whole:
        y, spread = spread_over_unit(y), count_spread(mean)
    errors = y - mean
    if held_out.periods is not None:
        errors = errors * np.column_stack([growth(each, held_out.periods, shares) for each in np.abs(errors).T])
        y = mean + errors
    tempering = _fit_tempering(np.abs(errors), spread, shares)
    scale = tempering.scale(spread)
    trees, factors = fit_error_trees(held_out, np.abs(errors), scale)
    scale = scale * factors

    by_prediction = y.shape[1] == 1 and held_out.follows_x(0)[0]

    def shapes_from(rows: Integers) -> list[Shape]:
        columns = zip(mean[rows].T, (errors / scale)[rows].T, strict=True)
        return [fit_shape(*column, shares[rows], by_prediction=by_prediction) for column in columns]

    def scores_of(shapes: list[Shape], rows: Integers) -> Floats:
        return np.abs(_pieces(mean[rows], scale[rows], shapes, floor).standardised(y[rows]))

    every_row = np.arange(len(y))
    shapes = shapes_from(every_row)
    scores = scores_of(shapes, every_row)
    if len(held_out.folds) > 1 and any(shape.skewed for shape in shapes):
        # A shape fits the errors that it came from too well, so each row is scored by one that did not see it.
        found = cross_fit(held_out.folds, lambda fold: shapes_from(fold.training), scores_of)
        scores[found.rows] = found.predictions
    radii = conformity(scores, held_out, guarantee, mean[:, 0])
    return Intervals(tempering, trees, shapes, floor, whole, radii), held_out.forecast(mean, scale)


def spread_over_unit(counts: Floats) -> Floats:
    """Counts with uniform noise, which gives them quantiles that round to their own."""
    return counts + np.random.default_rng(0).uniform(-0.5, 0.5, counts.shape)


def _fit_tempering(errors: Floats, spread: Floats, shares: Floats) -> Tempering:
    """A fitted spread can go wild in a new environment, so its power is the one that best explains the errors."""
    low, high = np.maximum(np.quantile(spread, [0.01, 0.99], axis=0), _TINY)
    low = np.maximum(low, high / _WIDEST_RANGE)

    powers = (0, 0.5, 1) if (low < high).any() else (0,)
    return min(
        (Tempering(low, high, power) for power in powers), key=lambda each: misfit(errors, each.scale(spread), shares)
    )


def _pieces(mean: Floats, scale: Floats, shapes: list[Shape], floor: Floats) -> Pieces:
    offset, below, above = np.stack([shape.at(each) for shape, each in zip(shapes, mean.T, strict=True)], axis=-1)
    return Pieces(np.maximum(mean + scale * offset, floor), scale * below, scale * above)
