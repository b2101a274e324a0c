"""Which environments are held out together."""

import numpy as np

from causalshift.base.arrays import Floats, Integers

FEWEST_HELD_OUT = 3
MOST_FOLDS = 20


def deal(candidates: Integers, levels: Floats, most: int) -> list[Integers]:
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
