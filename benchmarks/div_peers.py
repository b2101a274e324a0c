"""EconML's sieve two-stage least squares, and our own spline control function, sieve and kernel IV."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist, pdist
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

Features = Callable[[np.ndarray, np.ndarray | None], np.ndarray]  # of some columns and the covariates


class Case(NamedTuple):
    """Training rows, the points to predict at, and the true interventional mean there."""

    X: np.ndarray
    y: np.ndarray
    Z: np.ndarray
    points: np.ndarray
    truth: np.ndarray
    W: np.ndarray | None = None
    points_W: np.ndarray | None = None


def _splines(values: np.ndarray, knots: int) -> Callable[[np.ndarray], np.ndarray]:
    if len(np.unique(values)) < knots:
        return lambda at: at
    spline = SplineTransformer(knots, knots="quantile", extrapolation="linear").fit(values)
    return lambda at: np.hstack([10 * at, spline.transform(at)])


def _tensor(values: np.ndarray, knots: int, W: np.ndarray | None) -> Features:
    """Splines of the values, times those of each covariate."""
    own, others = _splines(values, knots), [] if W is None else [_splines(column[:, None], 15) for column in W.T]

    def features(at: np.ndarray, at_W: np.ndarray | None) -> np.ndarray:
        design = own(at)
        for j, other in enumerate(others):
            left, right = (np.column_stack([np.ones(len(at)), each]) for each in (design, other(at_W[:, [j]])))
            design = (left[:, :, None] * right[:, None]).reshape(len(at), -1)
        return design

    return features


def _ridge(design: np.ndarray, target: np.ndarray, least: float = 1) -> RidgeCV:
    """Each peer's `least` penalty is the one that served it best on other seeds."""
    return RidgeCV(np.geomspace(least, 100, 6)).fit(design, target)


def control_function(case: Case) -> np.ndarray:
    first = _tensor(case.Z, 5, case.W)(case.Z, case.W)
    residual = case.X - _ridge(first, case.X[:, 0], 0.1).predict(first)[:, None]
    curve, controls = _tensor(case.X, 8, case.W), _splines(residual, 5)(residual)
    at = np.hstack([curve(case.points, case.points_W), np.tile(controls.mean(axis=0), (len(case.points), 1))])
    return _ridge(np.hstack([curve(case.X, case.W), controls]), case.y, 0.1).predict(at)


def sieve(case: Case) -> np.ndarray:
    curve, first = _tensor(case.X, 5, case.W), _tensor(case.Z, 10, case.W)(case.Z, case.W)
    expected = _ridge(first, curve(case.X, case.W)).predict(first).reshape(len(first), -1)
    return _ridge(expected, case.y).predict(curve(case.points, case.points_W))


def kernel_iv(case: Case) -> np.ndarray:
    """Two ridge stages on Nyström features of Gaussian kernels with the median bandwidth, each on half the rows."""

    def beside(values: np.ndarray, W: np.ndarray | None) -> np.ndarray:
        return values if W is None else np.hstack([values, W])

    def features(values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        scale = values.std(axis=0)
        centers, distances = values[: 100 * values.shape[1]], pdist(values[:500] / scale)
        bandwidth = np.median(distances[distances > 0])

        def kernel(at: np.ndarray) -> np.ndarray:
            return np.exp(-cdist(at / scale, centers / scale, "sqeuclidean") / (2 * bandwidth**2))

        sizes, directions = np.linalg.eigh(kernel(centers))
        return lambda at: kernel(at) @ (directions[:, sizes > 1e-8] / np.sqrt(sizes[sizes > 1e-8]))

    X, Z, half = beside(case.X, case.W), beside(case.Z, case.W), len(case.y) // 2
    of_x, of_z = features(X), features(Z)
    expected = _ridge(of_z(Z[:half]), of_x(X[:half])).predict(of_z(Z[half:]))
    return _ridge(expected, case.y[half:]).predict(of_x(beside(case.points, case.points_W)))


def econml_sieve(case: Case) -> np.ndarray:
    """Newey and Powell's estimator on polynomials: cubic, or a line if the treatment or instrument is binary."""
    from econml.iv.sieve import SieveTSLS

    def scaled(values: np.ndarray | None, like: np.ndarray | None) -> np.ndarray:
        return np.zeros((len(case.y), 1)) if values is None or like is None else (values - like.mean(0)) / like.std(0)

    curved = min(len(np.unique(case.X)), len(np.unique(case.Z))) > 2
    of_x, of_z = PolynomialFeatures(3 if curved else 1), PolynomialFeatures(4 if curved else 1)
    model = SieveTSLS(t_featurizer=of_x, x_featurizer=PolynomialFeatures(3), z_featurizer=of_z, dt_featurizer=None)
    X, W, points = scaled(case.X, case.X), scaled(case.W, case.W), scaled(case.points, case.X)
    model.fit(case.y, X, Z=scaled(case.Z, case.Z), X=W)
    # It gives only effects. What they leave of y is the level, which depends on the covariates alone.
    left, at = case.y - model.effect(W, T0=0 * X, T1=X), scaled(case.points_W, case.W)[: len(points)]
    level = _ridge(PolynomialFeatures(3).fit_transform(W), left).predict(PolynomialFeatures(3).fit_transform(at))
    return level + model.effect(at, T0=0 * points, T1=points)


PEERS = {"EconML": econml_sieve, "control function": control_function, "sieve": sieve, "kernel IV": kernel_iv}
