"""Columns of a batch that are unlike any training environment's, and that matter to the model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Mask
from causalshift.calibration.baseline import LEVEL, MISSING, RELATIVE_LEVEL, SPREAD, TIED, BatchBaseline

_ODD = 3.2  # standard deviations
_MATTERS = 0.15  # the share of the batch's expected loss that a fault must put at stake
_MOST_TRIED = 12
_MOST_RELATIONS = 3
_RELATED = 0.3  # a correlation
_NEARLY_ALL = 0.95

# The loss that a batch's predictions have in excess if some of its watched columns really had other values (n,).
Stake = Callable[[dict[int, Floats]], float]


@dataclass(frozen=True)
class Fault:
    """One column's fault, in plain words."""

    finding: str
    remedy: str


def find_faults(
    baseline: BatchBaseline, values: Floats, names: list[str], stake: Stake, loss: float
) -> tuple[list[Fault], float]:
    """The faults in a batch's `values` (n, p), the most harmful first, and what they add to its expected `loss`."""
    rng = np.random.default_rng(0)
    faulty, found, odd = _odd_columns(baseline, values)
    suspects = sorted(np.flatnonzero(faulty).tolist(), key=lambda column: -np.abs(odd[:, column]).max())
    mended = {column: baseline.plausible(values, column, faulty, rng) for column in suspects}
    if not mended or (together := stake(mended)) < _MATTERS * loss:
        return [], 0.0
    alone = {column: stake({column: mended[column]}) for column in suspects[:_MOST_TRIED]}
    ranked = sorted(alone, key=lambda column: -alone[column])
    harmful = [column for column in ranked if alone[column] >= _MATTERS * loss] or ranked[:1]
    faults = [
        _described(baseline, values, column, names, found[:, column], odd[:, column], faulty) for column in harmful
    ]
    return faults, together


def _odd_columns(baseline: BatchBaseline, values: Floats) -> tuple[Mask, Floats, Floats]:
    """Which columns (p,) are odd, with the batch's statistics and their z_scores."""
    faulty = np.zeros(values.shape[1], bool)
    found, odd = baseline.z_scores(values, faulty)
    faulty = np.abs(odd[:RELATIVE_LEVEL]).max(axis=0) > _ODD
    # A faulty column makes those that it helps to explain look odd too, so those are passed over.
    for _ in range(_MOST_RELATIONS):
        independent = (np.abs(baseline.correlations[faulty]) < _RELATED).all(axis=0)
        without_faulty = baseline.z_scores(values, faulty)[1] if faulty.any() else odd
        relations = np.abs(without_faulty[RELATIVE_LEVEL:]).max(axis=0) * independent
        if relations.max() <= _ODD:
            break
        faulty[relations.argmax()] = True
    return faulty, found, odd


def _described(
    baseline: BatchBaseline, values: Floats, column: int, names: list[str], found: Floats, odd: Floats, faulty: Mask
) -> Fault:
    name, own, ranks = repr(names[column]), values[:, column], baseline.predictors.ranks
    is_category = bool(baseline.predictors.levels[column])
    if odd[MISSING] > _ODD:
        gap = "missing, or of a category that training did not have," if is_category else "missing"
        finding = f"{name} is {gap} in {found[MISSING]:.0%} of the rows, against {baseline.center[MISSING, column]:.0%}"
        return Fault(f"{finding} in training", f"Check how {name} is recorded and spelt")
    distinct, counts = np.unique(own[~np.isnan(own)], return_counts=True)
    if odd[TIED] > _ODD or (odd[SPREAD] < -_ODD and counts.max() >= _NEARLY_ALL * counts.sum()):
        value = "one category" if is_category else f"{distinct[counts.argmax()]:.4g}"
        finding = f"{name} is stuck at {value} in {counts.max() / len(own):.0%} of the rows"
        return Fault(finding, f"Check the sensor or the export behind {name}")
    if (other := _swapped_with(baseline, values, column, faulty)) is not None:
        finding = f"{name} looks like {names[other]!r} did in training, and the other way round"
        return Fault(finding, f"Check whether {name} and {names[other]!r} were swapped")
    if max(abs(odd[LEVEL]), abs(odd[SPREAD])) <= _ODD:
        finding = f"{name} no longer moves with the other columns as it did in training"
        return Fault(finding, f"Check the calibration of {name}, and whether its rows are in the right order")

    low, median, high = np.nanquantile(own, [0.1, 0.5, 0.9])
    usual_low, usual_median, usual_high = np.interp([0.1, 0.5, 0.9], ranks.levels, ranks.quantiles[column])
    ranges = f"mostly {low:.4g} to {high:.4g}, against {usual_low:.4g} to {usual_high:.4g} in training"
    factor = (high - low) / (usual_high - usual_low) if usual_high > usual_low else 1
    if not 1 / 3 < factor < 3:
        finding = f"{name} is on a {'larger' if factor > 1 else 'smaller'} scale ({ranges})"
        return Fault(finding, f"Check the units of {name}")
    finding = f"{name} has shifted {'up' if median > usual_median else 'down'} ({ranges})"
    return Fault(finding, f"Check the units and the zero of {name}")


def _swapped_with(baseline: BatchBaseline, values: Floats, column: int, faulty: Mask) -> int | None:
    """Another odd column, if trading places makes both ordinary."""
    for other in np.flatnonzero(faulty & (baseline.predictors.levels == 0))[:_MOST_TRIED]:
        if other != column:
            traded = values.copy()
            traded[:, [column, other]] = values[:, [other, column]]
            if not _odd_columns(baseline, traded)[0][[column, other]].any():
                return int(other)
    return None
