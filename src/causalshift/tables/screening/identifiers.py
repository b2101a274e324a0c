"""Row numbers and other numeric identifiers."""

import numpy as np

from causalshift.base.arrays import Floats

_EXPECTED_TIES = 10


def is_identifier(values: Floats) -> bool:
    """Whether a column holds whole numbers that never repeat, although measurements in so narrow a range would.

    Among n values spread evenly over r whole numbers, about n²/2r pairs tie, and any other spread gives more.
    """
    if not (values[:20] % 1 == 0).all() or not (values % 1 == 0).all():
        return False
    expected_ties = len(values) ** 2 / (2 * (np.ptp(values) + 1))
    return bool(expected_ties >= _EXPECTED_TIES and len(np.unique(values)) == len(values))
