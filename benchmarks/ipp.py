"""The λ path of linear IPP beside warm-started BFGS with an analytic gradient."""

from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import erf

from benchmarks.linear import shifted
from benchmarks.measure import Rows, extra_bytes, timed
from causalshift import IPP
from causalshift.datasets import fetch_rpe1
from causalshift.models.ipp.fitting import PENALTIES


def bfgs_path(X: np.ndarray, y: np.ndarray, labels: np.ndarray, rule: str) -> np.ndarray:
    """The objective at each λ. Its formulas are its own, so that it checks ours."""
    Z = np.column_stack([np.ones(len(y)), (X - X.mean(axis=0)) / X.std(axis=0)])
    sizes, half = np.bincount(labels), np.sqrt(np.pi) / 2

    def objective(theta: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        mean, log_scale = theta.reshape(2, -1) @ Z.T
        scale = np.exp(log_scale)
        z = (y - mean) / scale
        if rule == "log":
            score, by_mean, by_scale = log_scale + z * z / 2 + np.log(2 * np.pi) / 2, -z / scale, 1 - z * z
        else:
            slope, bend = erf(z / np.sqrt(2)), np.exp(-z * z / 2) * np.sqrt(2 / np.pi)
            if rule == "crps":
                by_mean, by_scale = -slope, scale * (bend - 0.5 / half)
                score = scale * z * slope + by_scale
            else:
                score = half * (z * slope + bend) + (log_scale - np.log(half)) / 2
                by_mean, by_scale = -half * slope / scale, 0.5 - half * z * slope
        risks = np.bincount(labels, score) / sizes
        weight = ((1 + 2 * penalty * (risks - risks.mean())) / len(sizes) / sizes)[labels]
        return risks.mean() + penalty * risks.var(), (np.array([weight * by_mean, weight * by_scale]) @ Z).ravel()

    theta, values = np.zeros((2, Z.shape[1])), []
    theta[0] = np.linalg.solve(Z.T @ Z, Z.T @ y)
    theta[1, 0] = np.log(np.std(y - Z @ theta[0]))
    with np.errstate(all="ignore"):
        for penalty in PENALTIES:
            result = minimize(objective, theta.ravel(), (penalty,), "BFGS", jac=True)
            theta = result.x
            values.append(result.fun)
    return np.array(values)


def our_path(X: np.ndarray, y: np.ndarray, labels: np.ndarray, rule: str) -> np.ndarray:
    return np.array([model.objective_ for model in IPP(0, rule).fit(X, y, environment=labels).path(PENALTIES)])


def path(tiny: bool) -> Rows:
    train = fetch_rpe1().train
    cases = {"rpe1": (train.X.to_numpy(), train.y.to_numpy(), train.environment.factorize()[0])}
    if not tiny:
        cases |= {"1,000 × 5, 5": shifted(1000, 5, 5), "1,000,000 × 50, 20": shifted(1_000_000, 50, 20)}
    for name, data in cases.items():
        for rule in ("log", "crps", "scrps"):
            ours, values = timed(partial(our_path, *data, rule), 0 if tiny else 2)
            theirs, others = timed(partial(bfgs_path, *data, rule), 0 if tiny else 2)
            fit = partial(IPP(0, rule).fit, *data[:2], environment=data[2])
            yield {
                "data": name,
                "score": rule,
                "path (s)": ours,
                "BFGS ÷ ours": theirs / ours,
                "our objective − theirs, at most": float((values - others).max()),
                "extra memory ÷ X": extra_bytes(fit) / data[0].nbytes,
            }


TABLES = (path,)
