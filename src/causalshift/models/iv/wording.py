"""An instrumental-variable fit in words."""

import numpy as np

from causalshift.models.iv.classical_sets import ConfidenceSet

WEAK = 10  # first-stage F
_FEW_CLUSTERS = 30


def describe_set(name: str, found: ConfidenceSet, estimate: float, strength: float, clusters: int | None) -> str:
    """What a treatment's 95% Anderson-Rubin set says, given the weakest first-stage F as `strength`."""
    subject = f"The 95% Anderson-Rubin set for the effect of {name!r}"
    if not found:
        return (
            f"{subject} is empty: no one effect agrees with all the instruments. Some are probably invalid, or move "
            f"people whose effects differ. Do not rely on the estimate, {estimate:.4g}."
        )
    stretches = " or ".join(map(_stretch, found))
    if np.isinf(found).any():
        cause = "the instruments are too weak"
        if strength >= WEAK:
            cause = f"the instruments are strong, but too few {'clusters' if clusters else 'rows'} carry them"
        return (
            f"{subject} is unbounded ({stretches}): {cause} to tell its size. "
            f"Do not rely on the estimate, {estimate:.4g}, or on its standard error."
        )
    return f"{subject} is {stretches}. Its coverage holds with weak instruments too. The estimate is {estimate:.4g}."


def describe_clusters(clusters: int | None) -> str:
    """A further sentence, where the clusters are few."""
    if clusters is None or clusters >= _FEW_CLUSTERS:
        return ""
    return f" {clusters} clusters are too few for precise standard errors. The set allows for that."


def _stretch(ends: tuple[float, float]) -> str:
    low, high = ends
    if np.isinf(low) and np.isinf(high):
        return "any value"
    if np.isinf(low):
        return f"anything up to {high:.4g}"
    return f"anything from {low:.4g} up" if np.isinf(high) else f"{low:.4g} to {high:.4g}"
