"""The engression package, and the scores by which it is compared."""

import time
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory

DRAWS = 200
# The package's accuracy takes long to measure and does not depend on our code. Its times are never cached.
remembered = Memory(".benchmark_cache", verbose=0).cache


def numeric(train: pd.DataFrame, test: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The package takes neither categories nor gaps, so it gets indicators and training means."""
    both = pd.get_dummies(pd.concat([train, test])).astype(float)
    both = both.fillna(both[: len(train)].mean()).to_numpy()
    return both[: len(train)], both[len(train) :]


def crps(draws: np.ndarray, y: np.ndarray) -> float:
    """The unbiased estimate from (rows, draws)."""
    count = draws.shape[1]
    half_spread = np.sort(draws) @ (2 * np.arange(count) - count + 1) / count / (count - 1)
    return float(np.mean(np.abs(draws - y[:, None]).mean(axis=1) - half_spread))


def energy_score(draws: np.ndarray, y: np.ndarray) -> float:
    """The unbiased estimate from independent draws (rows, columns, draws)."""
    apart = np.linalg.norm(draws - np.roll(draws, 1, axis=-1), axis=1).mean()
    return float(np.linalg.norm(draws - y[..., None], axis=1).mean() - apart / 2)


def fit(X: np.ndarray, y: np.ndarray, seed: int, **settings: Any) -> tuple[float, Any]:
    """Seconds to fit, and a function from X and a count to draws (rows, columns, count)."""
    import torch
    from engression import engression

    torch.manual_seed(seed)
    start = time.perf_counter()
    model = engression(X, y, verbose=False, **settings)
    seconds = time.perf_counter() - start
    return seconds, lambda X, count: model.sample(X, count).numpy()


@remembered
def tuned_draws(X: np.ndarray, y: np.ndarray, test_X: np.ndarray, count: int, **settings: Any) -> np.ndarray:
    """With a higher rate and a third layer, keeping the weights that do best on a tenth of the rows."""
    held = np.arange(len(y)) % 10 == 0
    tuned = {"lr": 0.01, "num_layer": 3, "num_epochs": 500, "x_val": X[held], "y_val": y[held]}
    return fit(X[~held], y[~held], 0, **tuned, **settings)[1](test_X, count)


@remembered
def default_draws(X: np.ndarray, y: np.ndarray, test_X: np.ndarray, count: int, **settings: Any) -> np.ndarray:
    return fit(X, y, 0, **settings)[1](test_X, count)


@remembered
def example_means(X: np.ndarray, y: np.ndarray, grid: np.ndarray, seed: int) -> np.ndarray:
    """With the settings of the package's own extrapolation example."""
    return fit(X, y, seed, lr=0.01, batch_size=1000)[1](grid, 2000)[:, 0].mean(axis=1)
