"""A forest's splits as comparisons of small integers, many of which fit in one vector instruction."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from causalshift.base.arrays import Floats, Integers


class BinnedSplits(NamedTuple):
    """The S splits of a `Forest`, on the q predictors that they use.

    A predictor's edges are its distinct thresholds or, for a categorical one, its codes. A value's bin is the number of
    edges below it, or −1 for a gap. So a bin decides every split as the value does, and a category's bin is its code.

    Attributes
    ----------
    features : ndarray of shape (q,)
    edges, edge_starts : ndarrays, the second of shape (q + 1,)
        The increasing edges of one predictor after another.
    columns : ndarray of shape (S,)
        Each split's predictor, as a position in `features`.
    lowest, highest : ndarrays of shape (S,)
        The range of bins that go left, which is empty for a categorical split.
    set_starts : ndarray of shape (S + 1,)
        Where each split's words start in `category_sets`.
    sizes, left, right, category_sets
        As in the `Forest`.
    """

    features: Integers
    edges: Floats
    edge_starts: Integers
    columns: Integers
    lowest: Integers
    highest: Integers
    set_starts: Integers
    sizes: Integers
    left: Integers
    right: Integers
    category_sets: NDArray[np.uint32]
