"""What invariant causal prediction found, in plain words."""

from causalshift.base.errors import listing
from causalshift.stability.icp_search import InvariantSets


def verdict(found: InvariantSets) -> str:
    """The finding, and what screening did to it."""
    if found.searched.all():
        return _finding(found)
    return (
        f"{_finding(found)} Only the {found.searched.sum()} of {len(found.searched):,} predictors that best predict "
        "the target were searched. If a cause is among the others, the error control does not hold."
    )


def _finding(found: InvariantSets) -> str:
    if not len(found.accepted):
        return (
            "No cause can be named: every set of predictors was rejected, since none predicts the target equally well "
            "in all environments. The environments may act on the target itself, a cause may be unmeasured, or the "
            "effects may not be straight lines with normal noise."
        )
    if not found.accepted.any(axis=1).all():
        return (
            "No cause can be named: the test has no power here, since the target's mean and spread are much the same "
            "in all environments. It may still have causes. Finding one takes an environment that shifts it."
        )
    if not found.intersection.any():
        return (
            f"No cause can be named: {len(found.accepted):,} sets of predictors predict the target equally well in all "
            "environments, and no predictor is in all of them. The test has no power to choose between them. That does "
            "not mean there are no causes. It takes more rows, or environments that change other predictors."
        )
    if found.slopes_differ:
        return (
            f"No cause can be named. Every accepted set holds {listing(found.names(found.intersection))}, "
            "but in each set the slopes differ between environments. That is a sign of a curved effect or an "
            "unmeasured cause, which can make an effect of the target look like its cause."
        )
    doubtful = found.names(found.intersection & ~found.causes)
    weak = f" The evidence for {listing(doubtful)} is too weak to rely on." if doubtful else ""
    if not found.causes.any():
        return f"No cause can be named.{weak} More rows may settle it."
    return (
        f"Direct causes of the target: {listing(found.names(found.causes), len(found.causes))}. Leave one out, and no "
        f"set of predictors predicts the target equally well in all environments.{weak} Other predictors may be causes "
        f"too. The chance of naming any false cause is at most {100 * found.level:g}%, if all causes are measured, "
        "their effects are straight lines with normal noise, and no environment acts on the target itself."
    )
