"""Cox regression with a ridge, by Newton's method on the partial likelihood."""

from dataclasses import dataclass, replace

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import ConvergenceError, InputError
from causalshift.base.threads import blas_for
from causalshift.data.baseline_hazard import BaselineHazard
from causalshift.data.dataset import Dataset
from causalshift.data.partitions import Whole
from causalshift.models.cox.risk_sets import RiskSets
from causalshift.models.glm.problem import Line, Problem, problem_of
from causalshift.outcomes.survival import SURVIVAL

_ALPHAS = np.geomspace(1e-7, 1e3, 81)  # as shares of the curvature of a standardised column
_LEAST_RIDGE, _TOLERANCE = 1e-10, 1e-14  # likewise; the first keeps a column that orders the events finite
_TUNING_STEPS, _MOST_STEPS, _MOST_HALVINGS = 6, 100, 30
_STALE = 0.3  # the change in any score from which the Hessian is computed anew
_NO_EXPOSURE = 1e-12  # of the usual one, for a row that was censored before the first event


@dataclass(frozen=True)
class CoxFit:
    """The log relative hazards, and the training rows as counts whose Poisson regression has the same `line`."""

    line: Line
    problem: Problem  # of that regression
    alpha: float
    counts: Dataset
    baseline: BaselineHazard


def fit_cox(data: Dataset, alpha: float | None = None, *, efron: bool = True) -> CoxFit:
    """Minimise the mean negative log partial likelihood + (α/2)‖b‖², for standardised columns.

    Without an α, it takes the one with the highest marginal likelihood. That uses every event, and so is far steadier
    than the loss in a few held-out environments. If the rows have an exposure already, the new one has the same total,
    so that the relative hazards of fits to different rows can be compared.
    """
    assert data.times is not None
    events = data.y.take()[:, 0]
    if not events.any():
        raise InputError(
            "No row has the event, so there is nothing to learn from. Check that 1 marks the event. If it does, all "
            "events lie in environments that were held out for a check: merge those that have none with others."
        )
    problem = problem_of(data, SURVIVAL)
    assert isinstance(problem.parts, Whole)
    rows = problem.parts.part
    X = np.subtract(rows.features(slice(None)), problem.columns.center, order="C")
    X *= problem.columns.factors
    sets = RiskSets.of(data.times, events, rows.weights, efron=efron)
    with blas_for(problem.width // 2):
        coef, alpha = _minimise(sets, X, alpha, unit=float(rows.weights @ events))
        scores = X @ coef
    usual = float(rows.weights @ (events if data.exposure is None else data.exposure))
    exposure = sets.exposures(np.exp(scores - scores.max()))
    excess = rows.weights @ exposure / usual
    intercept = np.log(excess) - scores.max()
    baseline = sets.baseline(np.exp(scores + intercept), usual)
    exposure = np.maximum(exposure / excess, _NO_EXPOSURE * usual)
    counts = replace(data, exposure=exposure, columns=replace(data.columns, baseline=baseline))
    problem = replace(problem, parts=Whole(replace(rows, offset=np.log(exposure)[:, None])))
    return CoxFit(problem.line(np.append(intercept, coef)[:, None]), problem, alpha, counts, baseline)


def _minimise(sets: RiskSets, X: Floats, given: float | None, unit: float) -> tuple[Floats, float]:
    coef, scores, alpha = np.zeros(X.shape[1]), np.zeros(len(X)), given or 0.0
    loss, rows = sets.loss(scores), 1 / float(sets.weights @ sets.weights)
    moved = np.inf
    for count in range(_MOST_STEPS):
        gradient = sets.residuals(scores) @ X
        if moved > _STALE:
            hessian, moved = sets.hessian(X, scores), 0
            curvatures, directions = np.linalg.eigh(hessian)
            curvatures = np.maximum(curvatures, 0)
        if given is None and count < _TUNING_STEPS:
            alpha = _likeliest_ridge(unit * _ALPHAS, curvatures, (hessian @ coef - gradient) @ directions, rows)
        ridge = alpha + _LEAST_RIDGE * unit
        gradient = gradient + ridge * coef
        step = -directions @ (gradient @ directions / (curvatures + ridge))
        if -gradient @ step <= _TOLERANCE * unit:
            return coef + step, alpha
        previous, before = scores, loss + ridge * (coef @ coef) / 2
        for _ in range(_MOST_HALVINGS):
            scores = X @ (coef + step)
            loss = sets.loss(scores)
            if loss + ridge * np.sum((coef + step) ** 2) / 2 <= before + 1e-13 * (abs(before) + unit):
                break
            step /= 2
        else:
            break
        coef, moved = coef + step, moved + float(np.abs(scores - previous).max())
    raise ConvergenceError(
        "Cox regression did not converge: some columns order the events perfectly, as a copy of the time would. "
        "Remove any such copy and any wild value, or raise alpha."
    )


def _likeliest_ridge(alphas: Floats, curvatures: Floats, slopes: Floats, rows: float) -> float:
    """Laplace's approximation, for a mean loss of so many `rows` that is Σ curvature · b²/2 − slope · b."""
    ridged = curvatures + alphas[:, None]
    evidence = (rows * slopes**2 / ridged - np.log(ridged / alphas[:, None])).sum(axis=1)
    return float(alphas[evidence.argmax()])
