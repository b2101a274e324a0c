"""Linear IPP as pure functions from a problem to frozen records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.labels import Label
from causalshift.base.threads import blas_for
from causalshift.data.schema import Columns
from causalshift.data.time_order import settled_order
from causalshift.models.ipp.invariance import Invariance, choose_penalty, objective, welch_p_value
from causalshift.models.ipp.newton import Minimum, minimise
from causalshift.models.ipp.problem import Point, Problem
from causalshift.models.ipp.search import climb, improve
from causalshift.models.linear.statistics import TrainingStatistics
from causalshift.outcomes.distributions.scores import in_units
from causalshift.validation.hold_out import hold_out
from causalshift.validation.plan import Fold, FoldPlan
from causalshift.validation.rule import HeldOutRisks

PENALTIES = np.array([0, 1, 2, 3, 4, *range(5, 71, 5)], dtype=float)
_HELD_OUT_PENALTIES = np.array([0.0, 1, 2, 5, 10, 20, 40, 70])


@dataclass(frozen=True)
class LocationScaleFit:
    """A normal distribution whose mean and log standard deviation are both linear in X."""

    columns: Columns
    rows: dict[Label, int]
    statistics: TrainingStatistics
    coef: Annotated[Floats, "p, 1"]
    intercept: Annotated[Floats, "k"]
    scale_coef: Annotated[Floats, "p"]
    scale_intercept: float
    invariance: Invariance


def fit_path(problem: Problem, rising: Sequence[float], restarts: int | None) -> list[LocationScaleFit]:
    """The fit at each of some rising values of λ. `restarts` is None to let the curvature decide on random starts."""
    with blas_for(problem.width):
        minima = improve(problem, rising, list(climb(problem, rising)), restarts)
    return [_record(problem, penalty, minimum) for penalty, minimum in zip(rising, minima, strict=True)]


def fit_auto(problem: Problem, restarts: int | None) -> LocationScaleFit:
    """The fit at the λ that `choose_penalty` takes from `PENALTIES`. Only that last fit is solved to full precision."""
    unit = problem.spread if problem.rule == "crps" else 1  # so that the choice does not depend on y's units
    grid = (PENALTIES / unit).tolist()
    minima: dict[float, Minimum] = {}

    def p_values() -> Iterator[tuple[float, float]]:
        for penalty, minimum in zip(grid, climb(problem.rough(), grid), strict=True):
            minima[penalty] = minimum
            yield penalty, _p_value(problem, minimum)

    with blas_for(problem.width):
        penalty, held_out = choose_penalty(p_values(), lambda: _held_out(problem.rough(), _HELD_OUT_PENALTIES / unit))
        below = minima[max(value for value in minima if value <= penalty)]
        minimum = minimise(problem, penalty, below)
        fit = _record(problem, penalty, improve(problem, [penalty], [minimum], restarts)[0])
    return replace(fit, invariance=replace(fit.invariance, held_out=held_out))


def _held_out(problem: Problem, penalties: Floats) -> HeldOutRisks | None:
    """Each environment's risk at each λ, under a fit that left its fold out."""
    first, labels = problem.start(), tuple(problem.rows)

    def path(fold: Fold) -> Iterator[Floats]:
        rest, start = _only(problem, fold.training, first)
        for minimum in climb(rest, penalties, start):
            yield in_units(problem.rule, minimum.point.sums.risks[fold.rows], problem.coordinates.unit)

    levels = dict(zip(labels, first.sums.risks.tolist(), strict=True))
    plan = FoldPlan.of(levels, time_order=settled_order(problem.time_order, labels))
    return hold_out(plan, labels, penalties, path, neutral=0.0)


def _only(problem: Problem, training: Integers, first: Point) -> tuple[Problem, Minimum]:
    """The problem of the `training` environments, and where to start it.

    A direction that varies only in the others, such as a rare category, is fixed. Rounding would otherwise steer it.
    """
    rest = replace(problem, active=training)
    values, vectors = np.linalg.eigh(rest.risk_curvature(first, 0))
    seen = np.abs(values) > 1e-10 * np.abs(values).max(initial=0)
    start = Point(np.zeros(seen.sum()), first.sums, first.gradients @ vectors[:, seen])
    return replace(rest, basis=rest.basis @ vectors[:, seen]), Minimum(start, np.diag(values[seen]))


def _p_value(problem: Problem, minimum: Minimum) -> float:
    """Welch's test of equal risks at a minimum."""
    sums = minimum.point.sums
    return welch_p_value(sums.risks, sums.squares - sums.risks**2, problem.sizes)


def _record(problem: Problem, penalty: float, minimum: Minimum) -> LocationScaleFit:
    """The minimum in the data's units."""
    slopes, intercepts = problem.coefficients(minimum.point)
    risks = in_units(problem.rule, minimum.point.sums.risks, problem.coordinates.unit)
    invariance = Invariance(penalty, risks, objective(risks, penalty), _p_value(problem, minimum))
    return LocationScaleFit(
        columns=problem.columns,
        rows=problem.rows,
        statistics=problem.statistics,
        coef=slopes[:, :1],
        intercept=intercepts[:1],
        scale_coef=slopes[:, 1],
        scale_intercept=float(intercepts[1]),
        invariance=invariance,
    )
