"""Summaries that rest on at least five rows, for model files and reports. docs/privacy.md lists their uses."""

from typing import Any

import numpy as np

from causalshift.base.arrays import Floats, Integers, means_by_code

FEWEST_ROWS = 5  # behind any number in a default model file or a report: the usual threshold for official tables


def microaggregated(values: Floats) -> Floats:
    """Each of the `values` (n,) replaced by the mean of its run of five to nine in sorted order. NaN stays NaN.

    This is individual ranking (Defays and Nanopoulos 1993). The runs do not overlap, so whatever is computed from
    the result can be solved for their means at most. Fewer than five values form one run.
    """
    order, runs = _sorted_runs(values)
    result = np.full(len(values), np.nan)
    result[order] = _run_means(values[order], runs)[runs]
    return result


def group_quantiles(values: Floats, levels: Any) -> Floats:
    """The quantiles of the `microaggregated` values (n,), of which some may be NaN."""
    return np.nanquantile(microaggregated(values), levels)


def group_medians(table: Floats) -> Floats:
    """The median (p,) of each `microaggregated` column of a table (n, p)."""
    return np.array([group_quantiles(column, 0.5) for column in table.T])


def smoothed_scores(scores: Floats) -> Floats:
    """Stand-ins for conformal `scores` (n,) that have about the same order statistics, up to the very largest.

    Microaggregation would lower the largest scores, and coverage with them. So the means of the runs are interpolated
    by rank, and end at a bound that the last run's mean and variance set (Samuelson 1968). A score that five rows
    share stays as it is, since a radius just below it would lose them all.
    """
    order, runs = _sorted_runs(scores)
    ordered = np.arcsinh(scores[order])  # scores are near 1, and a wild one must not carry its run with it
    ranks = np.arange(len(order), dtype=float)
    means, last = _run_means(ordered, runs), ordered[runs == runs[-1]]
    bound = means[-1] + last.std() * np.sqrt(len(last) - 1)
    smooth = np.interp(ranks, np.append(means_by_code(runs, ranks, None), ranks[-1]), np.append(means, bound))
    _, ties, counts = np.unique(ordered, return_inverse=True, return_counts=True)
    result = scores.copy()
    result[order] = np.where(counts[ties] >= FEWEST_ROWS, scores[order], np.sinh(smooth))
    return result


def quantile_groups(values: Floats, most: int) -> Integers:
    """Codes (n,) of at most so many groups of rising `values`, each with five rows or more. Ties stay together."""
    bins = np.searchsorted(np.quantile(values, np.arange(1, most) / most), values)
    return _merged(np.bincount(bins))[bins]


def pooled_if_small(figures: Floats, rows: Any) -> Floats:
    """The `figures` (m, ...) of environments with so many `rows` (m,), where those under five rows share theirs.

    The smallest environments are joined until they have five rows, and each gets the mean over those rows.
    """
    rows, pooled = np.asarray(rows), np.array(figures, float)
    order = np.argsort(rows, kind="stable")
    groups = _merged(rows[order])
    for members in np.split(order, np.flatnonzero(np.diff(groups)) + 1):
        if len(members) > 1:
            pooled[members] = np.average(pooled[members], axis=0, weights=rows[members])
    return pooled


def _sorted_runs(values: Floats) -> tuple[Integers, Integers]:
    """The positions that sort the values other than NaN, and the number of the run of each."""
    count = int(np.count_nonzero(~np.isnan(values)))
    return np.argsort(values, kind="stable")[:count], np.arange(count) * (count // FEWEST_ROWS) // max(count, 1)


def _run_means(ordered: Floats, runs: Integers) -> Floats:
    """Measured from each run's first value, so that equal values stay exactly equal."""
    first = ordered[np.flatnonzero(np.diff(runs, prepend=-1))]
    return first + means_by_code(runs, ordered - first[runs], None)


def _merged(sizes: Integers) -> Integers:
    """Codes that join neighbouring groups of these sizes until each has five rows. A remainder joins the last."""
    codes, complete, rows = [], 0, 0
    for size in sizes.tolist():
        codes.append(complete)
        rows += size
        if rows >= FEWEST_ROWS:
            complete, rows = complete + 1, 0
    return np.minimum(np.array(codes, np.int64), max(complete - 1, 0))
