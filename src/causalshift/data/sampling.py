"""The one sampler of rows: each has a uniform key, and is kept while that is below its environment's rate.

Rates only fall as more rows are seen, so the samples of parts merge into a sample of the whole.
"""

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.base.labels import Labelled

FEWEST_SAMPLED = 20  # rows to expect of an environment that comes in parts, so that none is left without


def random_ranks(codes: Integers, rng: np.random.Generator) -> Integers:
    """Each row's place in a random order of its environment's rows."""
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    counts, ranks = np.bincount(codes), np.empty(len(codes), int)
    ranks[order] = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks


def sample_rows(codes: Integers, rates: Floats, rng: np.random.Generator) -> Integers:
    """The positions of a stratified sample, which takes the share `rates[code]` of each environment's rows."""
    if (rates >= 1).all():
        return np.arange(len(codes))
    counts = np.bincount(codes)
    # Uniform keys that are evenly spaced within an environment, so that its share is met to within one row.
    keys = (random_ranks(codes, rng) + rng.random(len(counts))[codes]) / counts[codes]
    return np.flatnonzero(keys < rates[codes])


def even_rates(counts: Integers, wanted: int, fewest: int = 1) -> Floats:
    """Rates for about `wanted` rows. Small environments give all theirs, the rest equally many, `fewest` or more."""
    sizes = np.sort(counts)
    quotas = (wanted - np.cumsum(sizes) + sizes) / np.arange(len(sizes), 0, -1)
    return np.minimum(max(np.ceil(quotas.max()), fewest) / counts, 1)


def proportional_rates(counts: Integers, wanted: int, fewest: float = 1) -> Floats:
    """One rate for about `wanted` rows, raised where an environment would give less than `fewest`."""
    return np.minimum(np.maximum(wanted / counts.sum(), fewest / counts), 1)


def even_sample(environments: Labelled, wanted: int, rng: np.random.Generator, fewest: int = 1) -> Integers:
    """The positions of about `wanted` rows, at the `even_rates`."""
    return sample_rows(environments.codes, even_rates(environments.counts, wanted, fewest), rng)


def systematic_sample(weights: Floats, count: int, offset: float = 0.5) -> Integers:
    """`count` positions in proportion to their weights, at even steps from an `offset` between 0 and 1."""
    return np.searchsorted(np.cumsum(weights)[:-1], (np.arange(count) + offset) / count * weights.sum())


def unweighted(rows: Integers, weights: Floats | None, rng: np.random.Generator) -> Integers:
    """Some of the `rows`, kept with a chance in proportion to their `weights[rows]`: a plain random sample.

    The heaviest few are all kept, so that one huge weight does not leave it alone.
    """
    if weights is None or not np.ptp(own := weights[rows]):
        return rows
    ceiling = np.quantile(own, 0.9, weights=own, method="inverted_cdf")
    ceiling = min(ceiling, np.sort(own)[-min(FEWEST_ROWS, len(own))])
    return rows[own >= ceiling * rng.random(len(own))]
