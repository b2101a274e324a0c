"""What is wrong with a column of a batch, in plain words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalshift.base.arrays import Floats, Mask
from causalshift.base.disclosure import FEWEST_ROWS, group_quantiles
from causalshift.base.errors import counted
from causalshift.calibration.baseline import MEAN, MISSING, RELATIVE_MEAN, SPREAD, TIED, BatchBaseline
from causalshift.diagnosis.far_values import FAR
from causalshift.tables.screening.codes import extremes_of

_ODD = 3.2  # standard deviations
_MOST_SWAPS = 12
_MOST_RELATIONS = 3
_RELATED = 0.3  # a correlation
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Finding:
    """How one column differs from training."""

    text: str
    remedy: str
    may_be_real: bool = False  # whether an intervention could have done it, and not only the way it was recorded


@dataclass(frozen=True)
class BatchColumns:
    """A batch's `values` (n, p) of the watched columns, set against the training environments."""

    baseline: BatchBaseline
    values: Floats
    names: list[str]

    @cached_property
    def odd(self) -> Mask:
        """Which columns (p,) are unlike any training environment's."""
        odd = (np.abs(self.z_scores[:RELATIVE_MEAN]).max(axis=0) > _ODD) | self._outside
        # An odd column makes those that it helps to explain look odd too, so those are passed over.
        for _ in range(_MOST_RELATIONS):
            independent = (np.abs(self.baseline.correlations[odd]) < _RELATED).all(axis=0)
            without_odd = self.baseline.z_scores(self.values, odd)[1] if odd.any() else self.z_scores
            relations = np.abs(without_odd[RELATIVE_MEAN:]).max(axis=0) * independent
            if relations.max() <= _ODD:
                break
            odd[relations.argmax()] = True
        return odd

    @cached_property
    def z_scores(self) -> Floats:
        """How odd each statistic (rows) of each column is."""
        return self.baseline.z_scores(self.values, np.zeros(len(self.names), bool))[1]

    def mended(self, column: int, rng: np.random.Generator) -> Floats:
        """Values (n,) that an odd column might have had in a training environment."""
        if self.z_scores[MISSING, column] < -_ODD:
            lacking = rng.random(len(self.values)) < self.baseline.center[MISSING, column]
            return np.where(lacking, np.nan, self.values[:, column])
        return self.baseline.plausible(self.values, column, self.odd, rng)

    def finding(self, column: int) -> Finding:
        """What is odd about a column."""
        name, own, z_scores = repr(self.names[column]), self.values[:, column], self.z_scores[:, column]
        is_category = bool(self.baseline.predictors.levels[column])
        if abs(z_scores[MISSING]) > _ODD:
            gap = "missing, or of a category that training did not have," if is_category else "missing"
            gap = gap if z_scores[MISSING] > 0 else "missing far less often than in any training environment:"
            shares = f"{np.isnan(own).mean():.0%} of the rows, against {self.baseline.center[MISSING, column]:.0%}"
            return Finding(f"{name} is {gap} in {shares} in training", f"Check how {name} is recorded and spelt")
        distinct, counts = np.unique(own[~np.isnan(own)], return_counts=True)
        constant = counts.max() >= _NEARLY_ALL * counts.sum()
        if z_scores[TIED] > _ODD or (z_scores[SPREAD] < -_ODD and constant):
            value = "one category" if is_category else _span(own[own == distinct[counts.argmax()]], [0, 1])
            text = f"{name} is stuck at {value} in {counts.max() / len(own):.0%} of the rows"
            return Finding(text, f"Check the sensor or the export behind {name}", may_be_real=not constant)
        if (other := self._swapped_with(column)) is not None:
            text = f"{name} looks like {self.names[other]!r} did in training, and the other way round"
            return Finding(text, f"Check whether {name} and {self.names[other]!r} were swapped")
        if np.abs(z_scores[[MEAN, SPREAD]]).max() <= _ODD and not self._outside[column]:
            text = f"{name} no longer moves with the other columns as it did in training"
            remedy = f"Check the calibration of {name}, and whether its rows are in the right order"
            return Finding(text, remedy, may_be_real=True)
        return self._moved(column)

    def _moved(self, column: int) -> Finding:
        """A change of level or of scale. Only a vast one, which a single factor would undo, cannot be real."""
        name, own, predictors = repr(self.names[column]), self.values[:, column], self.baseline.predictors
        low, median, high = np.nanquantile(own, [0.1, 0.5, 0.9])
        ranks = predictors.ranks
        usual_low, usual_median, usual_high = np.interp([0.1, 0.5, 0.9], ranks.levels, ranks.quantiles[column])
        ranges = f"{_span(own, [0.1, 0.9])}; in training mostly {usual_low:.4g} to {usual_high:.4g}"
        has_scale = usual_high > usual_low and high > low and np.count_nonzero(~np.isnan(own)) >= FEWEST_ROWS
        factor = (high - low) / (usual_high - usual_low) if has_scale else 1
        vast = not 1 / FAR < factor < FAR or abs(median - usual_median) > FAR * predictors.deviations[column]
        may_be_real = not (vast and abs(median / factor - usual_median) < usual_high - usual_low)
        # A narrow batch far above training is on no smaller scale: other units would move its level alike.
        if factor >= 3 or (factor <= 1 / 3 and abs(median) <= max(abs(usual_low), abs(usual_high))):
            text = f"{name} is on a {'larger' if factor > 1 else 'smaller'} scale ({ranges})"
            return Finding(text, f"Check the units of {name}", may_be_real)
        way, side = ("up", "above") if median > usual_median else ("down", "below")
        text = f"{name} is far {side} training ({ranges})" if vast else f"{name} has shifted {way} ({ranges})"
        return Finding(text, f"Check the units and the zero of {name}", may_be_real)

    @cached_property
    def _outside(self) -> Mask:
        """Whether most of a numeric column (p,) lies past training's outer quantiles, however its environments vary."""
        predictors = self.baseline.predictors
        quantiles = predictors.ranks.quantiles
        beyond = ((self.values < quantiles[:, 0]) | (self.values > quantiles[:, -1])).sum(axis=0)
        return (predictors.levels == 0) & (beyond >= FEWEST_ROWS) & (2 * beyond > len(self.values))

    def _swapped_with(self, column: int) -> int | None:
        """Another odd column, if trading places makes the batch ordinary. Among many that moved, two fit by chance."""
        for other in np.flatnonzero(self.odd & (self.baseline.predictors.levels == 0))[:_MOST_SWAPS]:
            if other != column:
                traded = self.values.copy()
                traded[:, [column, other]] = self.values[:, [other, column]]
                if not BatchColumns(self.baseline, traded, self.names).odd.any():
                    return int(other)
        return None


def far_finding(name: str, far: Floats, center: float, rows: int) -> Finding:
    """For a column that has the `far` values in a batch of so many `rows`, and whose usual ones lie about `center`."""
    side = "above" if far.min() > center else "below" if far.max() < center else "outside"
    text = f"{name!r} is far {side} training in {len(far):,} of {counted(rows, 'row')} ({_span(far, [0, 1])})"
    return Finding(text, f"Check those values of {name!r}, and leave any missing-value code blank")


def _span(values: Floats, levels: list[float]) -> str:
    """Two quantiles in words. A finding goes into reports, which are shared, so it gives no single row's value."""
    present = values[~np.isnan(values)]
    if len(present) < FEWEST_ROWS:
        is_code = len(set(present)) == 1 and extremes_of(present, str).codes
        return f"{present[0]:.6g}" if is_code else "too few values to show"
    low, high = group_quantiles(values, levels)
    return f"{low:.6g}" if low == high else f"{low:.4g} to {high:.4g}"
