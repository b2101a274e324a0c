"""Values that lie far outside a model's training data, as after a change of units."""

from typing import Any

import numpy as np

from causalshift.data.inputs import to_matrix
from causalshift.data.threads import blocks
from causalshift.linear.objective import pool, spread_of_means

FAR = 20  # standard deviations; by Chebyshev's inequality, at most one training row in FAR² lay so far out


def far_values(model: Any, X: Any) -> dict[str, int]:
    """By numeric column, the rows that lie far out, where they are clearly more than training can have had."""
    moments = getattr(model, "moments_", None)
    if moments is None:
        return {}
    design, schema = to_matrix(X, "X", model.columns_.features)
    weights, part = moments.masses / moments.masses.sum(), slice(design.width)
    mean, within = pool(moments, weights)
    reach = FAR * np.sqrt(np.diag(within + spread_of_means(moments, weights, mean))) + 1e-9 * np.abs(mean)
    counts = np.zeros(design.width, int)
    for rows in blocks(0, design.length, design.block_rows):
        counts += (np.abs(design.take(rows) - mean[part]) > reach[part]).sum(axis=0)
    found = zip(schema.terms, counts.tolist(), strict=True)
    return {name: count for (name, level), count in found if level is None and count > 4 * design.length / FAR**2}
