"""Which environments are held out together."""

import numpy as np

from causalshift.data.arrays import Integers

FEWEST_HELD_OUT = 3
MOST_FOLDS = 20


def deal(candidates: Integers, most: int = MOST_FOLDS) -> list[Integers]:
    """One fold for each candidate, or, past `most`, candidates dealt in turn into `most` folds."""
    count = min(len(candidates), most)
    return [np.asarray(candidates[fold::count]) for fold in range(count)]
