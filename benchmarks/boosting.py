"""Boosted trees with the anchor penalty, beside anchorboosting and LightGBM's plain fit."""

from functools import partial
from importlib.util import find_spec
from typing import Any

import lightgbm
import numpy as np
from scipy.special import expit, logit
from scipy.stats import sem

from benchmarks.measure import Rows, timed_in_turn
from causalshift import BoostedClassifier, BoostedRegressor
from causalshift.base.threads import thread_count

ENVIRONMENTS = 20
DEPTH = 4


def confounded(rows: int, width: int, classes: bool, seed: int, strength: float = 1) -> tuple[np.ndarray, ...]:
    """X, y and environments. These shift the first two columns, and a hidden cause acts on those and on y."""
    rng = np.random.default_rng(seed)
    environment, hidden = rng.integers(ENVIRONMENTS, size=rows), rng.normal(size=rows)
    X = rng.normal(size=(rows, width))
    X[:, :2] = X[:, :2] / 2 + hidden[:, None] + strength * rng.normal(0, 0.7, (ENVIRONMENTS, 2))[environment]
    y = 2 * np.tanh(X[:, 0]) + np.sin(2 * X[:, 2]) + 2 * hidden + rng.normal(0, 0.5, rows)
    return X, (y > 0).astype(float) if classes else y, environment


def ours(X: np.ndarray, y: np.ndarray, environment: np.ndarray, classes: bool, gamma: float, rounds: int) -> Any:
    estimator = BoostedClassifier if classes else BoostedRegressor
    model = estimator(gamma, n_estimators=rounds, max_depth=DEPTH).fit(X, y, environment=environment)
    return lambda X: model.predict_mean(X)[:, -1]


def theirs(X: np.ndarray, y: np.ndarray, environment: np.ndarray, classes: bool, gamma: float, rounds: int) -> Any:
    from anchorboosting import AnchorBooster

    objective = "binary" if classes else "regression"
    return AnchorBooster(gamma, num_boost_round=rounds, objective=objective, **shared()).fit(X, y, environment).predict


def plain(X: np.ndarray, y: np.ndarray, classes: bool, rounds: int) -> Any:
    parameters = shared() | {"objective": "binary" if classes else "regression"}
    return lightgbm.train(parameters, lightgbm.Dataset(X, y), rounds).predict


def shared() -> dict[str, Any]:
    return {"max_depth": DEPTH, "num_leaves": 2**DEPTH, "num_threads": thread_count(), "verbosity": -1}


def losses(y: np.ndarray, mean: np.ndarray, classes: bool) -> np.ndarray:
    return -np.log(np.maximum(np.where(y == 1, mean, 1 - mean), 1e-15)) if classes else (y - mean) ** 2


def objective(y: np.ndarray, mean: np.ndarray, environment: np.ndarray, classes: bool, gamma: float) -> float:
    """L + (γ − 1)(L − L₀). Its formulas are its own, so that it checks ours."""
    score, shifted = logit(np.clip(mean, 1e-12, 1 - 1e-12)) if classes else mean, mean
    for _ in range(8):
        curvature = shifted * (1 - shifted) if classes else None
        score = score + (np.bincount(environment, y - shifted) / np.bincount(environment, curvature))[environment]
        shifted = expit(score) if classes else score
    return float(gamma * losses(y, mean, classes).mean() - (gamma - 1) * losses(y, shifted, classes).mean())


def has_peer(tiny: bool) -> bool:
    return not tiny or find_spec("anchorboosting") is not None


def speed(tiny: bool) -> Rows:
    """At γ = 8 and depth 4. anchorboosting's classes have a probit link and a penalty of their own."""
    gamma, rounds = 8, 5 if tiny else 100
    for rows, width in [(500, 5)] if tiny else [(10_000, 10), (1_000_000, 20)]:
        for classes in (False, True):
            X, y, environment = confounded(rows, width, classes, seed=0)
            fits = {"ours": partial(ours, X, y, environment, classes, gamma, rounds)}
            fits["plain"] = partial(plain, X, y, classes, rounds)
            if has_peer(tiny):
                fits["anchorboosting"] = partial(theirs, X, y, environment, classes, gamma, rounds)
            seconds, predictors = fit_in_turn(fits, 0 if tiny else 4)
            row = {"data": f"{rows:,} × {width}", "outcome": "classes" if classes else "continuous"}
            row |= {"fit (s)": seconds["ours"], "ours ÷ plain": seconds["ours"] / seconds["plain"]}
            if "anchorboosting" in fits:
                values = {
                    name: objective(y, predictors[name](X), environment, classes, gamma)
                    for name in ("ours", "anchorboosting")
                }
                row["anchorboosting ÷ ours"] = seconds["anchorboosting"] / seconds["ours"]
                row["anchorboosting ÷ plain"] = seconds["anchorboosting"] / seconds["plain"]
                row["our objective ÷ theirs"] = f"{values['ours'] / values['anchorboosting']:.4f}"
            yield row


def fit_in_turn(fits: dict[str, Any], budget: float) -> tuple[dict[str, float], dict[str, Any]]:
    """The best time of each fit, and its result."""
    results = {}

    def run(name: str) -> None:
        results[name] = fits[name]()

    seconds = timed_in_turn([partial(run, name) for name in fits], budget)
    return dict(zip(fits, seconds, strict=True)), results


def robustness(tiny: bool) -> Rows:
    """The worst loss in 20 new environments whose shifts are three times as large, as a mean over ten draws.

    Both methods see the same draws, and the standard error is that of the mean difference between them.
    """
    rows, rounds, seeds = (500, 5, [0]) if tiny else (10_000, 200, range(100, 110))
    methods = {"ours": ours, "anchorboosting": theirs} if has_peer(tiny) else {"ours": ours}
    for classes in (False, True):
        for gamma in (1, 4, 16, 100):
            worst: dict[str, list[float]] = {name: [] for name in methods}
            for seed in seeds:
                training = confounded(rows, 5, classes, seed)
                X, y, environment = confounded(rows, 5, classes, seed + 1000, strength=3)
                for name, fit in methods.items():
                    by_row = losses(y, fit(*training, classes, gamma, rounds)(X), classes)
                    worst[name].append((np.bincount(environment, by_row) / np.bincount(environment)).max())
            means = {name: float(np.mean(values)) for name, values in worst.items()}
            if len(methods) > 1 and len(seeds) > 1:
                means["standard error"] = float(sem(np.subtract(worst["ours"], worst["anchorboosting"])))
            yield {"loss": "log loss" if classes else "squared error", "γ": gamma, **means}


TABLES = (speed, robustness)
