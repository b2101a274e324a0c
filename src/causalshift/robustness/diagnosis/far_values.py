"""Values that a model cannot have learnt from: far outside its training data, or a missing-value code."""

import numpy as np

from causalshift.base.arrays import Mask
from causalshift.base.threads import blocks
from causalshift.core.matrix import Matrix
from causalshift.core.protocols import Model
from causalshift.tables.screening.codes import extremes_of

FAR = 20  # standard deviations; by Chebyshev's inequality, at most one training row in FAR² lay so far out
_BLOCK_CELLS = 2**22


def far_values(model: Model, X: Matrix) -> dict[str, Mask]:
    """For each numeric column that has any, the rows (n,) whose value is far out or looks like a missing-value code."""
    terms, scales = model.columns_.features.terms, model.feature_scales()
    numeric = [j for j, (_, level) in enumerate(terms) if level is None]
    found: dict[str, Mask] = {}
    for rows in blocks(0, X.length, max(_BLOCK_CELLS // X.width, 1000)):
        block = X.take(rows)
        for j in numeric:
            values = block[:, j]
            extremes = extremes_of(values, str)
            suspect = extremes.apart()
            low, high = -np.inf, np.inf
            if scales is not None:
                mean, spread = scales[:, j]
                reach = FAR * spread + 1e-9 * abs(mean)
                low, high = mean - reach, mean + reach
                suspect += [code for code in extremes.codes if not low <= code <= high]
            if suspect or extremes.low < low or extremes.high > high:
                marks = found.setdefault(terms[j][0], np.zeros(X.length, bool))
                marks[rows] = (values < low) | (values > high) | np.isin(values, suspect)
    return found
