"""`IVRegression` beside ivmodels and pyfixest, and the coverage of its sets."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from ivmodels import KClass
from ivmodels.tests import inverse_anderson_rubin_test

from benchmarks.measure import Rows, timed
from causalshift import IVRegression
from causalshift.models.iv.robust_sets import RobustTests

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


# Rows in each unit or cluster, and what else differs from 3 strong normal instruments with equal errors.
_DESIGNS: dict[str, dict] = {
    "fixed effects, 2 rows a unit": {"sizes": [2] * 60, "fixed": True},
    "the same, 1 instrument, unequal errors": {"sizes": [2] * 60, "fixed": True, "count": 1, "unequal": True},
    "3 rows a unit, 1 instrument, unequal errors": {"sizes": [3] * 50, "fixed": True, "count": 1, "unequal": True},
    "1 to 12 rows a unit, unequal errors": {"sizes": [1, 2, 2, 3, 12] * 10, "fixed": True, "unequal": True},
    "60 covariates in 150 rows, 1 instrument, unequal": {"sizes": [150], "covariates": 60, "count": 1, "unequal": True},
    "70 covariates in 100 rows, unequal": {"sizes": [100], "covariates": 70, "unequal": True},
    "lognormal instruments": {"sizes": [150], "kind": "lognormal"},
    "lognormal instruments, unequal errors": {"sizes": [150], "kind": "lognormal", "unequal": True},
    "a dummy of 6 rows, unequal errors": {"sizes": [150], "kind": "dummies", "count": 1, "unequal": True},
    "3 dummies of 6 rows, unequal errors": {"sizes": [150], "kind": "dummies", "unequal": True},
    "fixed effects, useless instruments": {"sizes": [2] * 40, "fixed": True, "unequal": True, "slope": 0},
    "9 clusters": {"sizes": [20] * 9, "clustered": True},
    "40 clusters of 2, fixed effects": {"sizes": [2] * 40, "clustered": True, "fixed": True, "unequal": True},
    "21 clusters, one with 100 of 160 rows": {"sizes": [3] * 20 + [100], "clustered": True},
    "24 clusters of 2 to 40 rows": {"sizes": [2, 5, 10, 40] * 6, "clustered": True},
}


def _design(
    rng: np.random.Generator,
    sizes: list[int],
    count: int = 3,
    kind: str = "normal",
    covariates: int = 0,
    slope: float = 3,
    fixed: bool = False,
    unequal: bool = False,
    clustered: bool = False,
) -> dict:
    """The arguments of `fit`, with an effect of 1. Unequal errors grow with an instrument."""
    unit = np.repeat(np.arange(len(sizes)), sizes)
    draws = rng.normal(size=(len(unit), count + 2)) + clustered * rng.normal(size=(len(sizes), count + 2))[unit]
    Z, noise = draws[:, 2:], draws[:, :2]
    if kind == "lognormal":
        Z = np.exp(Z)
    if kind == "dummies":
        Z = 3.0 * (np.arange(len(unit))[:, None] // 6 == np.arange(count))
    if unequal:
        noise = noise * np.sqrt((1 + Z[:, [0]] ** 2) / 2)
    W = np.eye(len(sizes))[unit, 1:] if fixed else rng.normal(size=(len(unit), covariates))
    x = slope * Z.sum(axis=1) + W.sum(axis=1) + 0.5 * noise[:, 0] + noise[:, 1]
    roles = {"instruments": Z, "covariates": W if W.size else None, "cluster": unit if clustered else None}
    return {"X": x[:, None], "y": x + W.sum(axis=1) + noise[:, 0], **roles}


def _verdicts(model: IVRegression) -> list[float]:
    """Whether each 95% set holds the effect, and whether Hansen's test rejects."""
    ar, wald = (any(low <= 1 <= high for low, high in model.confidence_set(test=test)) for test in ("ar", "wald"))
    if model.overidentification_ is None:
        return [ar, ar, wald, np.nan]
    fit, error = model.record_to_save(), model.standard_errors_[0]
    tests = RobustTests(fit.form, fit.scores, fit.coef, 0, error)  # testing one effect is far quicker than the set
    clr = tests.likelihood_ratio_p_value(np.arctan((1 - fit.coef[0]) / error)) >= 0.05
    return [ar, clr, wald, model.overidentification_.p_value < 0.05]


def leverage(tiny: bool, draws: int = 2000, seed: int = 2027) -> Rows:
    for number, (name, design) in enumerate(_DESIGNS.items()):
        rng = np.random.default_rng([seed, number])
        with warnings.catch_warnings(action="ignore"):
            found = [_verdicts(IVRegression().fit(**_design(rng, **design))) for _ in range(2 if tiny else draws)]
        shares = ["" if np.isnan(share) else f"{share:.3f}" for share in np.mean(found, axis=0)]
        yield {"design": name, **dict(zip(('`"ar"`', '`"clr"`', '`"wald"`', "J rejects"), shares, strict=True))}


TABLES = (speed, coverage, leverage)
