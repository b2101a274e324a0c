"""`IVRegression` beside ivmodels and pyfixest, and the coverage of its sets."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from ivmodels import KClass
from ivmodels.tests import inverse_anderson_rubin_test

from benchmarks.measure import Rows, timed
from causalshift import IVRegression

_CLUSTERS = 50


def _ours(covariance: str, X: object, y: object, **roles: object) -> float:
    model = IVRegression(covariance=covariance).fit(X, y, **roles)
    model.confidence_set()
    return model.coef_[0]


def _ivmodels(X: np.ndarray, y: np.ndarray, Z: np.ndarray, W: np.ndarray) -> float:
    inverse_anderson_rubin_test(Z, X, y, C=W, critical_values="f")
    return KClass("tsls").fit(X, y, Z, W).coef_[0]


def speed(tiny: bool) -> Rows:
    rows, budget, rng = (2000, 0, np.random.default_rng(0)) if tiny else (1_000_000, 1, np.random.default_rng(0))
    for instruments, covariates in ((3, 5),) if tiny else ((1, 5), (5, 20)):
        Z, W, hidden = rng.normal(size=(rows, instruments)), rng.normal(size=(rows, covariates)), rng.normal(size=rows)
        X = (0.1 * Z.sum(axis=1) + W[:, 0] + hidden + rng.normal(size=rows))[:, None]
        y, cluster = X[:, 0] + W.sum(axis=1) - hidden + rng.normal(size=rows), rng.integers(1000, size=rows)
        z, w = [f"z{j}" for j in range(instruments)], [f"w{j}" for j in range(covariates)]
        frame = pd.DataFrame(np.hstack([Z, W]), columns=z + w).assign(x=X[:, 0], y=y, cluster=cluster)
        theirs, coef = timed(partial(_ivmodels, X, y, Z, W), budget)
        for errors, vcov in {"classical": "iid", "robust": "hetero", "clustered": {"CRV1": "cluster"}}.items():
            fit = partial(
                _ours, errors.replace("clustered", "robust"), cluster=cluster if errors == "clustered" else None
            )
            seconds, own = timed(partial(fit, X, y, instruments=Z, covariates=W), budget)
            from_frame = timed(partial(fit, frame[["x"]], frame.y, instruments=frame[z], covariates=frame[w]), budget)[
                0
            ]
            row = {"instruments, covariates": f"{instruments}, {covariates}", "errors": errors, "seconds": seconds}
            row |= {"frame ÷ arrays": from_frame / seconds, "ivmodels ÷ ours": theirs / seconds}
            if not tiny:
                import pyfixest

                formula = f"y ~ {' + '.join(w)} | x ~ {' + '.join(z)}"
                row["pyfixest ÷ ours"] = timed(partial(pyfixest.feols, formula, frame, vcov), budget)[0] / seconds
            yield row | {"gap to ivmodels": abs(own - coef)}


def simulate(rng: np.random.Generator, strength: float, errors: str, treatments: int = 1, rows: int = 1000) -> dict:
    """The arguments of `fit`. Every effect is 1, and each first stage has a mean F of about `strength`."""
    cluster, size = np.arange(rows) % _CLUSTERS, rows // _CLUSTERS

    def draw(columns: int) -> np.ndarray:
        own = rng.normal(size=(rows, columns))
        return (own + rng.normal(size=(_CLUSTERS, columns))[cluster]) / np.sqrt(2) if errors == "clustered" else own

    Z, noise = draw(3), draw(treatments + 1)
    inflation = {"equal": 1, "unequal": 2, "clustered": 1 + (size - 1) / 4}[errors]
    if errors == "unequal":
        noise *= np.sqrt((1 + Z[:, [0]] ** 2) / 2)
    X = Z[:, :treatments] * np.sqrt(3 * (strength - 1) * inflation / rows) + noise[:, 1:]
    y = X.sum(axis=1) + 0.9 * noise[:, 1] + 0.4 * noise[:, 0]
    return {"X": X, "y": y, "instruments": Z, "cluster": cluster if errors == "clustered" else None}


def coverage(tiny: bool) -> Rows:
    cases = [("equal", 1), ("unequal", 1), ("clustered", 1), ("equal", 2)]
    for errors, treatments in cases:
        for strength in (1, 10, 100):
            rng, covered = np.random.default_rng(0), {"ar": [], "clr": [], "wald": []}
            for _ in range(2 if tiny else 1000):
                model = IVRegression(covariance="classical" if errors == "equal" else "robust")
                with warnings.catch_warnings(action="ignore"):
                    model.fit(**simulate(rng, strength, errors, treatments))
                for test, found in covered.items():
                    found.append(any(low <= 1 <= high for low, high in model.confidence_set(0.95, test, 0)))
            shares = {f'`"{test}"`': f"{np.mean(found):.3f}" for test, found in covered.items()}
            yield {"errors": errors, "treatments": treatments, "F": strength, **shares}


TABLES = (speed, coverage)
