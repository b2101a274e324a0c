"""`AnchorClassifier` against scikit-learn's logistic regression."""

import warnings
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmarks.measure import Rows, timed
from causalshift import AnchorClassifier

GAP = 1e-10  # in the mean log loss, above its minimum


def _table(rows: int, columns: int, correlation: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    site = rng.integers(10, size=rows)
    X = rng.standard_normal((columns, rows))
    for j in range(1, columns):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    X = np.ascontiguousarray(X.T)
    X += 0.3 * rng.normal(size=(10, columns))[site]
    scores = X @ rng.normal(size=columns) * 2 / np.sqrt(columns) + 0.3 * rng.normal(size=10)[site]
    return X, (rng.random(rows) < expit(scores)).astype(int), site


def _log_loss(model: AnchorClassifier | LogisticRegression, X: np.ndarray, y: np.ndarray) -> float:
    scores = X @ model.coef_[0] + model.intercept_[0]
    return float(np.mean(np.logaddexp(0, scores) - y * scores))


def peers(tiny: bool) -> Rows:
    """Whole fits without a ridge. Each of scikit-learn's solvers gets the loosest tolerance that comes within `GAP`."""
    rows, columns = (2000, 5) if tiny else (1_000_000, 50)
    budget = 0 if tiny else 2
    for correlation in (0, 0.8):
        X, y, site = _table(rows, columns, correlation)
        ours = {
            gamma: timed(partial(AnchorClassifier(gamma, 0).fit, X, y, environment=site), budget) for gamma in (1, 5)
        }
        least = _log_loss(ours[1][1], X, y)
        theirs = []
        for solver in ("lbfgs", "newton-cholesky", "newton-cg"):
            for tolerance in 10.0 ** -np.arange(4, 10):
                peer = LogisticRegression(C=np.inf, solver=solver, tol=tolerance, max_iter=1000)
                with warnings.catch_warnings(action="ignore"):
                    seconds = timed(partial(peer.fit, X, y), budget)[0]
                if (gap := _log_loss(peer, X, y) - least) < GAP:
                    theirs.append((seconds, solver, gap))
                    break
        peer_seconds, solver, gap = min(theirs)
        for gamma, (seconds, _) in ours.items():
            yield {
                "rows × columns": f"{rows:,} × {columns}",
                "correlation of neighbouring columns": correlation,
                "γ": gamma,
                "seconds": seconds,
                "fastest peer": solver,
                "peer's seconds": peer_seconds,
                "peer's time ÷ ours": peer_seconds / seconds,
                "peer's log loss − ours": gap if gamma == 1 else "",
            }


TABLES = (peers,)
