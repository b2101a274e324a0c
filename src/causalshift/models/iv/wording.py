"""An instrumental-variable fit in words."""

import numpy as np

from causalshift.models.iv.classical_sets import ConfidenceSet


def describe_set(name: str, found: ConfidenceSet, estimate: float) -> str:
    """What a treatment's 95% Anderson-Rubin set says."""
    subject = f"The 95% Anderson-Rubin set for the effect of {name!r}"
    if not found:
        return (
            f"{subject} is empty: no one effect agrees with all the instruments. Some are probably invalid, or move "
            f"people whose effects differ. Do not rely on the estimate, {estimate:.4g}."
        )
    stretches = " or ".join(map(_stretch, found))
    if np.isinf(found).any():
        return (
            f"{subject} is unbounded ({stretches}): the instruments are too weak to tell its size. "
            f"Do not rely on the estimate, {estimate:.4g}, or on its standard error."
        )
    return f"{subject} is {stretches}. It holds even if the instruments are weak. The estimate is {estimate:.4g}."


def _stretch(ends: tuple[float, float]) -> str:
    low, high = ends
    if np.isinf(low) and np.isinf(high):
        return "any value"
    if np.isinf(low):
        return f"anything up to {high:.4g}"
    return f"anything from {low:.4g} up" if np.isinf(high) else f"{low:.4g} to {high:.4g}"
