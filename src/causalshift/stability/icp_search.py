"""From moments to the invariant sets of predictors, and the causes that they share."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from causalshift.base.arrays import Floats, Integers, Mask
from causalshift.base.errors import InputError
from causalshift.base.threads import blocks
from causalshift.data.dataset import check_environments
from causalshift.data.schema import Schema
from causalshift.models.linear.moments import Moments, check_no_instruments
from causalshift.models.linear.pooled import check_single_response
from causalshift.stability.icp_subsets import SubsetFits, fit_subsets, forward_selection, sums_of_squares
from causalshift.stability.icp_tests import chow_p_values, residual_p_values

# A cause needs a p-value this many times below the level. A margin of 2 repairs the Bonferroni factor. The rest trades
# about a tenth of the true causes for half of the false ones that hidden causes and curves bring.
MARGIN = 10
_BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class InvariantSets:
    """What the search found among p predictors, which stand for q numeric columns."""

    features: Schema
    level: float
    searched: Mask  # (p,)
    accepted: Mask  # (sets, p)
    p_values: Floats  # (p,)
    intervals: Floats  # (q, 2)
    slopes_differ: bool  # whether the accepted sets share a predictor, and Chow's test rejects them all

    @property
    def intersection(self) -> Mask:
        """Marks the predictors that are in every accepted set, if any set is accepted."""
        return self.p_values <= self.level

    @property
    def causes(self) -> Mask:
        """Marks the predictors that are named as causes."""
        return (self.p_values <= self.level / MARGIN) & (not self.slopes_differ)

    def names(self, marks: Mask) -> list[str]:
        """The names of the predictors that `marks` (p,) picks."""
        return [self.features.names[j] for j in np.flatnonzero(marks)]


def find_invariant_sets(moments: Moments, level: float, max_predictors: int) -> InvariantSets:
    """Test every set of the predictors, or of the `max_predictors` that forward selection picks."""
    _check(moments)
    features, counts = moments.columns.features, moments.counts
    means = moments.means - counts @ moments.means / counts.sum()
    means[:, np.ptp(moments.means, axis=0) == 0] = 0  # or rounding would make a constant column vary
    scatter = moments.covariances * counts[:, None, None]
    pooled = scatter.sum(axis=0) + (means.T * counts) @ means

    chosen = list(range(len(features.names)))
    if len(chosen) > max_predictors:
        chosen = forward_selection(pooled, features.slices, max_predictors)
    chosen.sort(key=lambda j: -features.widths[j])
    terms = [np.arange(features.width)[features.slices[j]][~features.baselines[features.slices[j]]] for j in chosen]
    widths, columns = [len(own) for own in terms], np.concatenate([*terms, [features.width]])
    means, scatter, pooled = means[:, columns], scatter[:, columns[:, None], columns], pooled[np.ix_(columns, columns)]

    fits = fit_subsets(pooled, widths)
    if fits.ranks.max() + 1 >= counts.sum():
        raise InputError(
            f"{counts.sum():,} rows are too few to test these predictors, which fit them exactly. "
            "Select fewer predictors, or lower max_predictors."
        )
    pieces = blocks(0, len(fits.ranks), max(_BLOCK_CELLS // len(counts), 1))
    set_p_values = np.concatenate([residual_p_values(fits.residuals[own], counts, means, scatter) for own in pieces])
    kept = set_p_values > level

    searched = np.isin(np.arange(len(features.names)), chosen)
    accepted = np.zeros((kept.sum(), len(searched)), bool)
    accepted[:, chosen] = fits.members[kept]
    p_values, intervals = np.ones(len(searched)), np.full((features.width, 2), np.nan)
    if kept.any():
        p_values[chosen] = [set_p_values[~member].max() for member in fits.members.T]
        intervals[columns[:-1]] = _union_of_intervals(fits, kept, pooled, counts, level)
    slopes_differ = (
        p_values.min() <= level and chow_p_values(fits, pooled, counts, scatter, widths)[kept].max() <= level
    )
    return InvariantSets(features, level, searched, accepted, p_values, intervals, bool(slopes_differ))


def _union_of_intervals(fits: SubsetFits, kept: Mask, pooled: Floats, counts: Integers, level: float) -> Floats:
    """For each column (d − 1, 2), the hull of the kept sets' 1 − level/2 intervals. A set without it gives 0."""
    variances = sums_of_squares(fits.residuals[kept], pooled) / (counts.sum() - fits.ranks[kept] - 1)
    margins = special.ndtri(1 - level / 4) * np.sqrt(variances[:, None] * fits.inverse_diagonals[kept, :-1])
    coefficients = 0 - fits.residuals[kept, :-1]  # negation would print zeros as -0
    return np.column_stack([(coefficients - margins).min(axis=0), (coefficients + margins).max(axis=0)])


def _check(moments: Moments) -> None:
    check_no_instruments(moments)
    check_single_response(moments.columns)
    check_environments(moments.counts)
    if moments.weighted or np.ptp(moments.heaviest):
        raise InputError("The tests of invariant causal prediction count every row alike. Leave out the weights.")
    if not ((moments.counts > 1) & (moments.counts.sum() - moments.counts > 1)).any():
        raise InputError("No environment can be compared with the rest: that takes two rows in each. Add more rows.")
    if not (moments.scatter[:, -1, -1].any() or np.ptp(moments.means[:, -1])):
        raise InputError("The target has the same value in every row, so it has no causes to find. Choose another.")
