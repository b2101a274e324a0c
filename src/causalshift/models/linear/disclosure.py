"""Where means and covariances give a training row away.

If one row alone holds a 0/1 flag, the flag's covariance with every other column is that row's distance from the
mean, so the whole row can be read off. The same goes for a category, for two flags that differ in one row, and for a
column that is 0, or a gap filled with its mean, in all rows but one. All of these can be recognised from the moments
themselves.
"""

import numpy as np

from causalshift.base.arrays import Floats, Integers, Mask
from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.base.errors import InputError, counted
from causalshift.data.schema import Columns
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.objective import pool, spread_of_means

_ROUNDING = 1e-4  # in rows


def check_shareable(moments: Moments) -> None:
    """Refuse moments in which fewer than `FEWEST_ROWS` rows form an environment, or a category within one."""
    remedy = "Merge or drop such groups or, if whoever gets the file may see those rows, save with allow_small=True."
    if moments.counts.min() < FEWEST_ROWS:
        smallest = int(moments.counts.argmin())
        size = counted(moments.counts[smallest], "row")
        raise InputError(
            f"The environment {moments.labels[smallest]!r} has only {size}, which its moments give away. {remedy}"
        )
    mean, within, between = _pooled(moments, np.ones(len(moments.labels), bool))
    share = moments.means % 1
    # With sample weights this is a lower bound on the rows, as none weighs more than the heaviest.
    rows = np.minimum(share, 1 - share) * (moments.masses / moments.heaviest)[:, None]
    rare = _flags(mean, np.diag(within + between)) & (rows > _ROUNDING) & (rows < FEWEST_ROWS - _ROUNDING)
    if moments.separate:
        variances = moments.scatter.diagonal(axis1=1, axis2=2) / moments.masses[:, None]
        rare |= _zero_but_once(moments.means, variances, moments.counts[:, None])
    if rare.any():
        environment, column = np.argwhere(rare)[0]
        raise InputError(
            f"In the environment {moments.labels[environment]!r}, fewer than {FEWEST_ROWS} rows"
            f"{'’ worth of weight' if moments.weighted else ''} differ from the rest in "
            f"{moments.columns.term_names[column]!r}, so they can be solved from its moments. {remedy}"
        )


def revealing_columns(moments: Moments, parts: list[Mask]) -> Integers:
    """For each numeric column, the input column that it belongs to if that singles out rows, and otherwise -1.

    `parts` marks sets of environments whose pooled covariances are to be published. All levels of a category go
    together, since one level is 1 less the sum of the others.
    """
    owners = _owners(moments.columns)
    revealing = np.zeros(len(owners), bool)
    overall = moments.masses @ moments.means / moments.masses.sum()
    for part in parts:
        mean, within, between = _pooled(moments, part)
        variance = np.diag(within + between)
        for usual in (0, overall):  # the mean is what stands in a gap
            revealing |= _zero_but_once(mean - usual, variance, moments.counts[part].sum())
        rows = moments.masses[part].sum() / moments.heaviest[part].max()
        for scatter in (rows * within, rows * (within + between)):
            while True:
                revealing = np.isin(owners, owners[revealing])
                thin = _thin_flags(scatter, np.flatnonzero(_flags(mean, variance) & ~revealing))
                if not len(thin):
                    break
                revealing[thin] = True
    return np.where(revealing, owners, -1)


def _pooled(moments: Moments, part: Mask) -> tuple[Floats, Floats, Floats]:
    """The mean of some environments' rows, and their covariance within and between environments."""
    weights = moments.masses * part / moments.masses[part].sum()
    mean, within = pool(moments, weights)
    return mean, within, spread_of_means(moments, weights, mean)


def _owners(columns: Columns) -> Integers:
    widths = [width for schema in columns.schemas for width in schema.widths]
    return np.repeat(np.arange(len(widths)), widths)


def _flags(mean: Floats, variance: Floats) -> Mask:
    """Columns of two neighbouring whole numbers, such as 0/1 or 1/2, or of ±1: their mean fixes their variance."""
    share = mean % 1
    two_valued = np.isclose(variance, share * (1 - share), rtol=1e-6, atol=0)
    signs = np.isclose(variance, 1 - mean**2, rtol=1e-6, atol=0) & (np.abs(mean) > 0.5)
    return (two_valued | signs) & (variance > 0)


def _zero_but_once(mean: Floats, variance: Floats, rows: Integers | int) -> Mask:
    """Columns that are 0 in all but one of equally weighted rows."""
    return np.isclose(variance, (rows - 1) * mean**2, rtol=1e-9, atol=0) & (variance > 0)


def _thin_flags(scatter: Floats, flags: Integers) -> Integers:
    """The flags that a few rows alone hold or, failing those, the ones that lead a combination held by one row.

    A flag that k of many rows hold has a scatter just below k.
    """
    own = np.diag(scatter)[flags]
    if (thin := (own > _ROUNDING) & (own < FEWEST_ROWS - 1)).any():
        return flags[thin]
    values, vectors = np.linalg.eigh(scatter[np.ix_(flags, flags)])
    combinations = vectors[:, (values > _ROUNDING) & (values < 1)]
    return flags[np.abs(combinations).argmax(axis=0)] if combinations.size else flags[:0]
