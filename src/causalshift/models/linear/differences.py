"""How environments differ in each column: in mean, in variance, and beyond."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from causalshift.base.arrays import Floats, effective_rows, shares_by_code, totals
from causalshift.data.dataset import Dataset
from causalshift.data.sampling import even_sample
from causalshift.models.linear.moments import Moments

MEASURES = ("mean", "variance", "shape")
_SAMPLED_ROWS, _FEWEST_ROWS = 50_000, 20  # in all, and for an environment to have a shape
_FALSE_ALARMS = 0.01  # for each kind of difference, over all columns


@dataclass(frozen=True)
class Differences:
    """How environments differ in each of d columns."""

    sizes: Annotated[Floats, "d, 3"]  # by `MEASURES`
    kinds: Annotated[list[str], "d"]  # the measures that pass their test, in words

    def table(self, names: list[str]) -> pd.DataFrame:
        """One row for each column."""
        columns = dict(zip(MEASURES, self.sizes.T, strict=True))
        return pd.DataFrame({**columns, "differs in": self.kinds}, pd.Index(names, name="column"))


def differences(moments: Moments, width: int, data: Dataset | None = None) -> Differences:
    """Compare the environments in the first `width` columns.

    With the rows in `data`, heavy tails are allowed for and shapes are compared too.

    mean: the share of the variance that lies between environments.
    variance: the typical factor between an environment's variance and the usual one.
    shape: the largest typical gap in skewness or tail weight, as a share of the rows.
    """
    count = len(moments.labels)
    means, shares = moments.means[:, :width], moments.masses / moments.masses.sum()
    masses, sizes = totals(moments.groups, moments.masses), totals(moments.groups, moments.counts.astype(float))
    freedom = sizes - totals(moments.groups, None)
    variances = moments.scatter.diagonal(axis1=1, axis2=2)[:, :width] / masses[:, None]
    within = masses @ variances / masses.sum()
    between = shares @ (means - means[0] - shares @ (means - means[0])) ** 2
    kurtosis, shape, shape_p = _shapes(data, width)

    with np.errstate(all="ignore"):
        mean_p = chdtrc(count - 1, freedom.sum() * between / within)
        unbiased = variances[freedom > 0] * (sizes / freedom)[freedom > 0, None]
        ratios = unbiased / (freedom[freedom > 0] @ unbiased / freedom.sum())
        logs = np.log(np.maximum(ratios, 1e-6))
        bartlett = -(freedom[freedom > 0] @ logs) / (1 + (1 / freedom[freedom > 0]).mean() / 3)
        variance_p = chdtrc(len(logs) - 1, bartlett * 2 / np.maximum(kurtosis - 1, 2))
        measured = [np.nan_to_num(between / (between + within)), np.exp(np.nan_to_num(logs.std(axis=0))), shape]
    found = np.column_stack([mean_p, variance_p, shape_p]) < _FALSE_ALARMS / width
    kinds = [", ".join(kind for kind, yes in zip(MEASURES, row, strict=True) if yes) or "none" for row in found]
    return Differences(np.column_stack(measured), kinds)


def _shapes(data: Dataset | None, width: int) -> tuple[Floats, Floats, Floats]:
    """Kurtosis, gap and p-value. Values are standardised in their environment and counted below some cut points."""
    kurtosis, gaps, p_values = np.full(width, 3.0), np.full(width, np.nan), np.ones(width)
    if data is None:
        return kurtosis, gaps, p_values
    rows = even_sample(data.environments, _SAMPLED_ROWS, np.random.default_rng(0), _FEWEST_ROWS)
    rows = rows[data.environments.counts[data.environments.codes[rows]] >= _FEWEST_ROWS]
    environments = data.environments.subset(rows)
    if len(environments.labels) < 2:
        return kurtosis, gaps, p_values
    codes, cuts = environments.codes, ndtri([0.1, 0.3, 0.5, 0.7, 0.9])
    shares = shares_by_code(codes, None if data.weights is None else data.weights[rows])
    sizes = effective_rows(codes, shares)
    for j, column in enumerate(data.joint.take(rows)[:, :width].T):
        centred = column - column[0]
        centred -= totals(codes, shares * centred)[codes]
        spread = np.sqrt(totals(codes, shares * centred**2))
        z = centred / np.where(spread > 0, spread, np.inf)[codes]
        kurtosis[j] = sizes @ totals(codes, shares * np.square(z * z)) / sizes.sum()
        if len(np.unique(column[:2000])) > 20:  # a few values always change shape along with their mean
            below = np.column_stack([totals(codes, shares * (z < cut)) for cut in cuts])
            usual = sizes @ below / sizes.sum()
            statistic = sizes @ (below - usual) ** 2 / np.maximum(usual * (1 - usual), 1e-12)
            gaps[j], p_values[j] = below.std(axis=0).max(), len(cuts) * chdtrc(len(sizes) - 1, statistic.max())
    return kurtosis, gaps, p_values
