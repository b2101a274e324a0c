"""`InvariantCausalPrediction` beside causalicp, and how often it names a false cause."""

import time
import warnings
from collections.abc import Callable
from functools import partial

import causalicp
import numpy as np

from benchmarks.measure import Rows
from causalshift.stability.icp import InvariantCausalPrediction

_CURVES = (lambda x: x, lambda x: 2 * np.tanh(x), np.abs, lambda x: x + 0.7 * np.sin(2 * x), partial(np.logaddexp, 0))
_CASES = {
    "assumptions hold": {},
    "hidden cause": {"hidden": True},
    "curves": {"curved": True},
    "curves and a hidden cause": {"curved": True, "hidden": True},
    "heavy tails (t, 4 degrees of freedom)": {"heavy": True},
    "Poisson counts, taken as continuous": {"counts": True},
    "environments shift y": {"direct": True},
    "assumptions hold, 50 predictors screened to 12": {"width": 50},
    "the same, with 20 effects of y among them": {"width": 50, "children": 20},
}


def simulate(
    rng: np.random.Generator,
    *,
    width: int = 8,
    children: int | None = None,
    environments: int | None = None,
    rows: int | None = None,
    curved: bool = False,
    hidden: bool = False,
    heavy: bool = False,
    counts: bool = False,
    direct: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """X, y, the environments and the number of causes. X has the causes, y's children, and then other variables.

    Each environment but the first shifts some predictors in mean, in scale or in both.
    """
    causes, children = rng.integers(2, 5), children or rng.integers(1, 4)
    environments, rows = environments or rng.choice([2, 3, 5, 10, 20]), rows or rng.choice([100, 300, 1000])
    labels = np.repeat(np.arange(environments), rows)

    def weights(*shape: int) -> np.ndarray:
        return rng.uniform(0.5, 1.5, shape) * rng.choice([-1, 1], shape)

    def link(values: np.ndarray) -> np.ndarray:
        return weights() * _CURVES[rng.integers(len(_CURVES)) if curved else 0](values)

    shifted = (rng.random((environments, width)) < rng.choice([0.3, 1])) & (rng.random(width) < 0.6)
    shifted[0] = False
    in_mean, in_scale = [(1, 0), (0, 1), (1, 1)][rng.integers(3)]
    means, scales = in_mean * shifted * weights(environments, width), 1 + in_scale * shifted * rng.random(shifted.shape)
    X = means[labels] + scales[labels] * rng.normal(size=(len(labels), width))
    confounder = 0.6 * hidden * rng.normal(size=len(labels))
    for j in range(causes):
        X[:, j] += X[:, :j] @ (0.6 * weights(j) * (rng.random(j) < 0.3)) + weights() * confounder
    y = sum(link(X[:, j]) for j in range(causes)) + weights() * confounder
    y += direct * 0.3 * rng.normal(size=environments)[labels]
    if counts:
        y = rng.poisson(np.exp(1 + 0.5 * y / y.std())).astype(float)
    else:
        y += rng.standard_t(4, len(y)) if heavy else rng.normal(size=len(y))
    for j in range(causes, width):
        X[:, j] += X[:, :causes] @ (0.6 * weights(causes) * (rng.random(causes) < 0.25))
        if j < causes + children:
            X[:, j] += link(y)
    return X, y, labels, causes


def _cpu_time(task: Callable[[], object], repeats: int) -> tuple[float, object]:
    start = time.process_time()
    for _ in range(repeats):
        result = task()
    return (time.process_time() - start) / repeats, result


def speed(tiny: bool) -> Rows:
    InvariantCausalPrediction().fit(np.eye(8, 1), np.arange(8) - 4, environment=np.arange(8) % 2)  # loads the code
    sizes = [(7, 2, 50)] if tiny else [(7, 3, 300), (8, 5, 1000), (10, 2, 500), (10, 5, 1000), (12, 5, 1000)]
    for width, environments, rows in sizes:
        X, y, labels, _ = simulate(np.random.default_rng(width), width=width, environments=environments, rows=rows)
        tables = np.split(np.column_stack([X, y]), environments)
        theirs, expected = _cpu_time(partial(causalicp.fit, tables, width), 1)
        ours, model = _cpu_time(partial(InvariantCausalPrediction().fit, X, y, environment=labels), 10)
        same = set(model.accepted_sets_) == {frozenset(f"x{j}" for j in each) for each in expected.accepted_sets}
        yield {
            "predictors": width,
            "environments": environments,
            "rows": len(y),
            "causalicp, CPU s": theirs,
            "ours, CPU s": ours,
            "times faster": round(theirs / ours),
            "same accepted sets": "yes" if same else "no",
        }


def errors(tiny: bool) -> Rows:
    for seed, (case, settings) in enumerate(_CASES.items()):
        rng, results = np.random.default_rng([2016, seed]), []
        for _ in range(2 if tiny else 500):
            X, y, labels, count = simulate(rng, **settings)
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # of heavy tails and counts
                model = InvariantCausalPrediction().fit(X, y, environment=labels)
            true, named, shared = {f"x{j}" for j in range(count)}, set(model.causes_), set(model.intersection_)
            found = len(named & true) / count, len(shared & true) / count
            results.append([bool(named - true), bool(shared - true), *found, not model.accepted_sets_])
        names = "false cause named", "by the intersection", "true causes named", "in the intersection", "all rejected"
        yield {"case": case, **dict(zip(names, np.mean(results, axis=0).round(3).tolist(), strict=True))}


TABLES = (speed, errors)
