"""DIV on random structural models, beside a spline control function, sieve two-stage least squares and kernel IV."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, pdist
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import SplineTransformer

from benchmarks.measure import Rows
from benchmarks.neural import effort
from causalshift import DIV, ConvergenceError, InputError
from causalshift.datasets.instrumental import InstrumentalSystem

FIRST_SEED = 0
_LINKS = (
    lambda x, a: a * x,
    lambda x, a: 2 * np.tanh(a * x) + x**2 / 4,
    lambda x, a: 2 * np.sin(a * x),
    lambda x, a: np.abs(x - a + 1),
    lambda x, a: np.logaddexp(0, 2 * a * x),
    lambda x, a: 2.0 * (x > a - 1),
)
_NOISES = (
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.uniform(-1.73, 1.73, n),
    lambda rng, n: (rng.gamma(4, size=n) - 4) / 2,
)
_INSTRUMENTS = (*_NOISES[:2], lambda rng, n: rng.choice([-1.0, 1.0], n))


def random_system(seed: int) -> InstrumentalSystem:
    """In a third each, the instrument also moves the spread, and the confounder also scales the effect."""
    rng = np.random.default_rng(seed)
    link, noise, instrument = (each[rng.integers(len(each))] for each in (_LINKS, _NOISES, _INSTRUMENTS))
    shape, strength, own = rng.uniform(0.6, 1.5), rng.uniform(0.5, 1.5), rng.uniform(0.2, 0.8)
    confounding = rng.choice([-1, 1]) * rng.uniform(0.5, 2)
    spread, interaction = rng.uniform(0.2, 0.5, 2) * (rng.random(2) < 1 / 3)
    return InstrumentalSystem(
        instrument,
        noise,
        lambda z, h, e: strength * z + (h + own * e) * (1 + spread * np.tanh(z)),
        lambda x, h, e: link(x, shape) * (1 + interaction * h) + confounding * h + e / 2,
    )


def _splines(values: np.ndarray, knots: int):
    if len(np.unique(values)) < knots:
        return lambda at: at
    spline = SplineTransformer(knots, knots="quantile", extrapolation="linear").fit(values)
    return lambda at: np.hstack([10 * at, spline.transform(at)])


def _ridge(design: np.ndarray, target: np.ndarray, least: float = 1) -> RidgeCV:
    """Each peer's `least` penalty is the one that served it best on other seeds."""
    return RidgeCV(np.geomspace(least, 100, 6)).fit(design, target)


def control_function(X: np.ndarray, y: np.ndarray, Z: np.ndarray, points: np.ndarray) -> np.ndarray:
    first = _splines(Z, 5)(Z)
    residual = X - _ridge(first, X[:, 0], 0.1).predict(first)[:, None]
    curve, controls = _splines(X, 8), _splines(residual, 5)(residual)
    at = np.hstack([curve(points), np.tile(controls.mean(axis=0), (len(points), 1))])
    return _ridge(np.hstack([curve(X), controls]), y, 0.1).predict(at)


def sieve(X: np.ndarray, y: np.ndarray, Z: np.ndarray, points: np.ndarray) -> np.ndarray:
    curve, first = _splines(X, 5), _splines(Z, 10)(Z)
    return _ridge(_ridge(first, curve(X)).predict(first), y).predict(curve(points))


def kernel_iv(X: np.ndarray, y: np.ndarray, Z: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Two ridge stages on 100 Nyström features of Gaussian kernels with the median bandwidth, each on half the rows."""

    def features(values: np.ndarray):
        centers, distances = values[:100], pdist(values[:500])

        def kernel(at: np.ndarray) -> np.ndarray:
            return np.exp(-cdist(at, centers, "sqeuclidean") / (2 * np.median(distances[distances > 0]) ** 2))

        sizes, directions = np.linalg.eigh(kernel(centers))
        return lambda at: kernel(at) @ (directions[:, sizes > 1e-8] / np.sqrt(sizes[sizes > 1e-8]))

    of_x, of_z, half = features(X), features(Z), len(y) // 2
    expected = _ridge(of_z(Z[:half]), of_x(X[:half])).predict(of_z(Z[half:]))
    return _ridge(expected, y[half:]).predict(of_x(points))


PEERS = {"control function": control_function, "sieve two-stage least squares": sieve, "kernel IV": kernel_iv}


def errors_of(seed: int, tiny: bool) -> dict[str, float]:
    system = random_system(seed)
    (X, y, Z), points = system.sample(1000 if tiny else 10_000, seed), system.sample(20 if tiny else 500, seed + 1).X
    found = {name: peer(X, y, Z, points) for name, peer in PEERS.items()}
    try:
        found["DIV"] = DIV(seed, **effort(tiny)).fit(X, y, instruments=Z).predict(points)
    except (InputError, ConvergenceError):
        found["DIV"] = np.nan
    truth = system.mean(points)
    return {name: np.mean((predicted - truth) ** 2) for name, predicted in found.items()}


def random_models(tiny: bool) -> Rows:
    errors = pd.DataFrame([errors_of(seed, tiny) for seed in range(FIRST_SEED, FIRST_SEED + (1 if tiny else 30))])
    refused, errors = errors["DIV"].isna().sum(), errors.dropna()
    over_best = errors.div(errors[list(PEERS)].min(axis=1), axis=0)
    for name, own in errors.items():
        yield {
            "method": name,
            "geometric mean MSE": float(np.exp(np.log(own).mean())),
            "at worst, ÷ the best peer": over_best[name].max(),
            "cases over twice that": (over_best[name] > 2).sum(),
            "refused": refused if name == "DIV" else 0,
        }


TABLES = (random_models,)
