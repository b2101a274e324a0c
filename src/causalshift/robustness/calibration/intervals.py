"""Intervals for a number: where they lie in each row, and the radii that make them cover."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.core.state import State, read_array
from causalshift.probabilistic.two_piece import Pieces, TwoPiece
from causalshift.robustness.calibration.conformal import Conformity, conformity
from causalshift.robustness.calibration.held_out import HeldOut
from causalshift.robustness.calibration.shape import Shape, fit_shape
from causalshift.selection.cross_fit import cross_fit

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
    shapes: list[Shape]  # one for each response
    floor: Floats  # (k,) 0 where y was never negative, and otherwise -inf
    whole: bool
    conformity: Conformity

    def distribution(self, mean: Floats, spread: Floats, *, flat: bool) -> TwoPiece:
        """The distribution about predictions (n, k) with the model's own spread (n, k)."""
        scale = self.tempering.scale(_count_spread(mean) if self.whole else spread)
        return TwoPiece(
            mean,
            _pieces(mean, scale, self.shapes, self.floor),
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
            "shapes": np.array([shape.table for shape in self.shapes]),
            "floor": self.floor,
            "whole": self.whole,
        }

    @classmethod
    def from_state(cls, state: State, responses: int) -> "Intervals":
        """The checked intervals that `state` wrote."""
        low, high = (read_array(state, name, (responses,)) for name in ("lowest_spread", "highest_spread"))
        tables = read_array(state, "shapes", (responses, None, 4))
        if not tables.size:
            raise ValueError("the intervals have no shape")
        return cls(
            tempering=Tempering(low, high, float(state["spread_power"])),
            shapes=list(map(Shape, tables)),
            floor=read_array(state, "floor", (responses,)),
            whole=bool(state["whole"]),
            conformity=Conformity.from_state(state, responses),
        )


def fit_intervals(held_out: HeldOut, guarantee: str, *, floor: Floats, whole: bool) -> Intervals:
    """Learn the size and the shape of the held-out errors, and then the radii that give each level."""
    y, mean, spread, shares = held_out.y, held_out.mean, held_out.spread, held_out.shares
    if whole:  # spread over its unit, a count has quantiles that round to its own
        y, spread = y + np.random.default_rng(0).uniform(-0.5, 0.5, y.shape), _count_spread(mean)
    errors = y - mean
    tempering = _fit_tempering(np.abs(errors), spread, shares)
    scale = tempering.scale(spread)

    def shapes_from(rows: Integers) -> list[Shape]:
        columns = zip(mean[rows].T, (errors / scale)[rows].T, strict=True)
        return [fit_shape(*column, shares[rows], by_prediction=y.shape[1] == 1) for column in columns]

    def scores_of(shapes: list[Shape], rows: Integers) -> Floats:
        return np.abs(_pieces(mean[rows], scale[rows], shapes, floor).standardised(y[rows]))

    every_row = np.arange(len(y))
    shapes = shapes_from(every_row)
    scores = scores_of(shapes, every_row)
    if len(held_out.folds) > 1 and any(shape.skewed for shape in shapes):
        # A shape fits the errors that it came from too well, so each row is scored by one that did not see it.
        found = cross_fit(held_out.folds, lambda fold: shapes_from(fold.training), scores_of)
        scores[found.rows] = found.predictions
    return Intervals(tempering, shapes, floor, whole, conformity(scores, held_out, guarantee))


def _count_spread(mean: Floats) -> Floats:
    """The standard deviation of a Poisson count that is spread evenly over its unit."""
    return np.sqrt(mean + 1 / 12)


def _fit_tempering(errors: Floats, spread: Floats, shares: Floats) -> Tempering:
    """A fitted spread can go wild in a new environment, so its power is the one that best explains the errors."""
    low, high = np.maximum(np.quantile(spread, [0.01, 0.99], axis=0), _TINY)

    def misfit(tempering: Tempering) -> float:  # of a Laplace distribution with that scale
        scale = tempering.scale(spread)
        return float((shares @ np.log(scale) / shares.sum() + np.log(shares @ (errors / scale) + _TINY)).sum())

    powers = (0, 0.5, 1) if (low < high).any() else (0,)
    return min((Tempering(low, high, power) for power in powers), key=misfit)


def _pieces(mean: Floats, scale: Floats, shapes: list[Shape], floor: Floats) -> Pieces:
    offset, below, above = np.stack([shape.at(each) for shape, each in zip(shapes, mean.T, strict=True)], axis=-1)
    return Pieces(np.maximum(mean + scale * offset, floor), scale * below, scale * above)
