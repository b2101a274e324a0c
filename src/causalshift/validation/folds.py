"""Which environments are held out together."""

import numpy as np

from causalshift.base.arrays import Floats, Integers

FEWEST_HELD_OUT = 3
MOST_FOLDS = 20
_WIDE, _FOLDS_IF_WIDE = 500, 4


def stratified_group_folds(candidates: Integers, levels: Floats, most: int) -> list[Integers]:
    """One fold for each candidate, or, past `most`, candidates assigned in turn to `most` folds.

    They are assigned in order of `levels[candidate]`, such as the mean response, and not of their labels, so that the
    folds are alike and do not depend on how the labels are spelt.
    """
    count, ordered = min(len(candidates), most), candidates[np.argsort(levels[candidates], kind="stable")]
    return [np.sort(ordered[fold::count]) for fold in range(count)]


def affordable_folds(columns: int) -> int:
    """The most folds for a fit from moments, whose time grows with the cube of the columns."""
    return MOST_FOLDS if columns <= _WIDE else _FOLDS_IF_WIDE
