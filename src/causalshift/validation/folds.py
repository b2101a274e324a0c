"""Which environments are held out together."""

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.labels import Labelled

FEWEST_HELD_OUT = 3
MOST_FOLDS = 20
_WIDE, _FOLDS_IF_WIDE = 500, 4


def stratified_group_folds(candidates: Integers, levels: Floats, most: int) -> list[Integers]:
    """One fold for each candidate, or, past `most`, candidates dealt in turn into `most` folds.

    They are dealt in order of `levels[candidate]`, such as the mean response, and not of their labels, so that the
    folds are alike and do not depend on how the labels are spelt.
    """
    count, ordered = min(len(candidates), most), candidates[np.argsort(levels[candidates], kind="stable")]
    return [np.sort(ordered[fold::count]) for fold in range(count)]


def random_ranks(codes: Integers, rng: np.random.Generator) -> Integers:
    """Each row's place in a random order of its environment's rows."""
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    counts, ranks = np.bincount(codes), np.empty(len(codes), int)
    ranks[order] = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks


def sample_quota(environments: int, total: int = 50_000) -> int:
    """Rows to take from each environment for a sample of about `total`."""
    return max(total // environments, 20)


def even_sample(environments: Labelled, wanted: int, rng: np.random.Generator) -> Integers:
    """The positions of about `wanted` rows. Small environments give all theirs, and the rest give equal shares."""
    if len(environments.codes) <= wanted:
        return np.arange(len(environments.codes))
    sizes = np.sort(environments.counts)
    quotas = (wanted - np.cumsum(sizes) + sizes) / np.arange(len(sizes), 0, -1)
    return np.flatnonzero(random_ranks(environments.codes, rng) < max(quotas.max(), 1))


def affordable_folds(columns: int) -> int:
    """The most folds for a fit from moments, whose time grows with the cube of the columns."""
    return MOST_FOLDS if columns <= _WIDE else _FOLDS_IF_WIDE
