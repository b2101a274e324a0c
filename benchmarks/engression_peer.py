"""The engression package, and the data on which it is compared."""

import time
from typing import Any

import numpy as np
from joblib import Memory

from benchmarks import real

TUNED = {"lr": 0.01, "num_layer": 3}
DRAWS = 200
# The tuned package's accuracy takes an hour to measure and does not depend on our code. Its times are never cached.
remembered = Memory(".benchmark_cache", verbose=0).cache


def rows(name: str, seed: int, train: int = 10_000) -> tuple[np.ndarray, ...]:
    """Random training rows and 3,000 test rows: X, y, test X, test y."""
    if name == "Friedman":
        from sklearn.datasets import make_friedman1

        X, y = make_friedman1(train + 3000, random_state=seed)
        y = y + (0.5 + 2 * X[:, 5]) * np.random.default_rng(seed).exponential(size=len(y))
    elif name == "RAND visits":
        from statsmodels.datasets import randhie

        table = randhie.load_pandas()
        X, y = table.exog, np.log1p(table.endog)
    else:
        X, y, _ = real.rpe1() if name == "rpe1" else real.bike("yr mnth hr workingday weathersit temp hum windspeed")
    order = np.random.default_rng(seed).permutation(len(y))
    X, y = np.asarray(X, float)[order], np.asarray(y, float)[order]
    return X[3000 : 3000 + train], y[3000 : 3000 + train], X[:3000], y[:3000]


def crps(draws: np.ndarray, y: np.ndarray) -> float:
    """The unbiased estimate from (rows, draws)."""
    count = draws.shape[1]
    half_spread = np.sort(draws) @ (2 * np.arange(count) - count + 1) / count / (count - 1)
    return float(np.mean(np.abs(draws - y[:, None]).mean(axis=1) - half_spread))


def fit(X: np.ndarray, y: np.ndarray, seed: int, **settings: Any) -> tuple[float, Any]:
    """Seconds to fit, and a function from X and a count to draws."""
    import torch
    from engression import engression

    torch.manual_seed(seed)
    start = time.perf_counter()
    model = engression(torch.tensor(X).float(), torch.tensor(y).float()[:, None], verbose=False, **settings)
    seconds = time.perf_counter() - start
    return seconds, lambda X, count: model.sample(torch.tensor(X).float(), count)[:, 0].numpy()


@remembered
def tuned_crps(name: str, seed: int) -> float:
    X, y, test_X, test_y = rows(name, seed)
    return crps(fit(X, y, seed, **TUNED)[1](test_X, DRAWS), test_y)


@remembered
def example_means(X: np.ndarray, y: np.ndarray, grid: np.ndarray, seed: int) -> np.ndarray:
    """With the settings of the package's own extrapolation example."""
    return fit(X, y, seed, lr=0.01, batch_size=1000)[1](grid, 2000).mean(axis=1)
