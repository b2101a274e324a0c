"""The lowest minimum at each λ: the path up from λ = 0, with restarts where another minimum may lie lower.

The objective is convex in the risks. A minimum θ is therefore global if it also minimises Σ ωₑRₑ, with ω the
objective's derivative by the risks at θ. That sum has no minimum at θ where its Hessian is indefinite, which
takes a negative ωₑ; so this Hessian tells when to look further.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from causalshift.base.errors import ConvergenceError
from causalshift.models.ipp.newton import Minimum, minimise
from causalshift.models.ipp.problem import Problem

_RESTARTS = 24
_AGREEING = 12  # restarts that end the search if all return to the known minimum
_RIVALS = 3  # minima followed along the path
_FEW_ROWS = 5_000  # up to which sampling noise alone makes extra minima, and restarts are cheap
_DOUBTFUL = 0.3  # curvature, as a share of that at λ = 0, below which such a small problem is searched
_RESTART_CELLS = 2e7  # restarts × rows × columns


def climb(problem: Problem, penalties: Iterable[float], start: Minimum | None = None) -> Iterator[Minimum]:
    """The minimum that continues the pooled fit, at each of the rising `penalties`."""
    current = start or Minimum(problem.start())
    reached = None
    for penalty in penalties:
        for rung in _rungs(problem, reached, penalty):
            with suppress(ConvergenceError):  # only a warm start: the penalty asked for may have a minimum still
                current = minimise(problem, rung, current)
        current, reached = minimise(problem, penalty, current), penalty
        yield current


def _rungs(problem: Problem, reached: float | None, penalty: float) -> list[float]:
    """Values of λ on the way from the one `reached` up to `penalty`, each at most four times the last."""
    rungs, lowest = [], max(reached or 0, 0.5 / problem.inner_penalty(1))
    rung = penalty / 4
    while rung > lowest:
        rungs.append(rung)
        rung /= 4
    if reached is None and penalty > 0:
        rungs.append(0.0)
    return rungs[::-1]


def improve(
    problem: Problem, penalties: Sequence[float], minima: Sequence[Minimum], restarts: int | None
) -> list[Minimum]:
    """Replace each of `climb`'s minima by any lower one. `restarts` is None to decide by the Hessian."""
    best = list(minima)
    rivals: list[Minimum] = []
    searched = np.inf  # the lowest λ at which restarts were tried
    for i in reversed(range(len(best))):
        penalty = penalties[i]
        found = [*_descend(problem, [penalty], rivals)]
        if penalty <= searched / 2:
            count = _restart_count(problem, penalty, best[i]) if restarts is None else restarts
            if count:
                found += _restart(problem, penalty, best[i], count, patient=restarts is not None)
                searched = penalty
        distinct = {_gap(problem, penalty, minimum, best[i]): minimum for minimum in found}
        gaps = sorted(gap for gap in distinct if gap)[:_RIVALS]
        rivals = [distinct[gap] for gap in gaps]
        if searched == penalty and not rivals and restarts is None:
            searched = 0  # minima multiply as λ grows, so a lone one here is taken to be alone below too
        if gaps and gaps[0] < 0:
            best[i] = rivals[0]
    for i in range(1, len(best)):  # and up again, with what was found lower down
        if best[i - 1] is not minima[i - 1]:
            options = [best[i], *_descend(problem, [penalties[i]], [best[i - 1]])]
            best[i] = min(options, key=lambda minimum: problem.value(minimum.point, penalties[i]))
    return best


def _gap(problem: Problem, penalty: float, other: Minimum, minimum: Minimum) -> float:
    """How much higher `other` lies; 0 if it is the same minimum."""
    return round(problem.value(other.point, penalty) - problem.value(minimum.point, penalty), 8)


def _restart_count(problem: Problem, penalty: float, minimum: Minimum) -> int:
    """How many random starts to try: none unless the curvature leaves room for a lower minimum."""
    rows, point = sum(problem.rows.values()), minimum.point
    count = min(_RESTARTS, int(_RESTART_CELLS / rows / problem.width))
    if not (count and point.position.size) or problem.weights(point, penalty).min() >= 0:
        return 0
    curvature = problem.risk_curvature(point, penalty)
    if rows <= _FEW_ROWS:
        curvature = curvature - _DOUBTFUL * problem.risk_curvature(point, 0)
    return count if np.linalg.eigvalsh(curvature)[0] < 0 else 0


def _restart(problem: Problem, penalty: float, minimum: Minimum, count: int, *, patient: bool) -> list[Minimum]:
    """The minima reached from seeded random points, at distances of a half to four residual standard deviations.

    Unless `patient`, the search ends early if every start so far has returned to the known minimum.
    """
    rng, size = np.random.default_rng(0), len(minimum.point.position)
    found: list[Minimum] = []
    for i in range(count):
        if not patient and len(found) == _AGREEING and not any(_gap(problem, penalty, f, minimum) for f in found):
            break
        position = rng.normal(size=size) / np.sqrt(size) * (0.5, 1, 2, 4)[i % 4]
        position[problem.basis[problem.width :].any(axis=0)] /= 2
        route = [penalty / 8, penalty] if i % 8 >= 4 else [penalty]  # half go by way of a gentler λ
        found += _descend(problem, route, [Minimum(problem.at(position))])
    return found


def _descend(problem: Problem, penalties: Sequence[float], starts: Iterable[Minimum]) -> Iterator[Minimum]:
    """The minima reached from those starts that lead to one."""
    for current in starts:
        with suppress(ConvergenceError):
            for penalty in penalties:
                current = minimise(problem, penalty, current)
            yield current
