"""Every feature as a task, and beside it a peer that does the job, or a floor: less work of the same kind."""

import io
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_val_predict
from sklearn.neural_network import MLPRegressor
from statsmodels.regression.linear_model import OLS

import causalshift as cs
from benchmarks.ipp import bfgs_path
from benchmarks.linear import ivmodels
from causalshift.models.ipp.fitting import PENALTIES
from causalshift.models.linear.tuning import GAMMAS

STEPS = 300  # for the neural fits here; `neural.growth` has their default effort
Task = Callable[[], Any]


class Feature(NamedTuple):
    prepare: Callable[[], Task]  # does what the task takes for granted, such as fitting
    beside: str  # a key of `rivals`


def features(X: Any, y: Any, e: Any, treatment: Any, outcome: Any, folder: Path) -> dict[str, Feature]:
    """DIV has `treatment` and `outcome` in place of X and y, and the environment as its instrument."""
    instrument = pd.Categorical(e)
    models = {  # with the rival of each one's fit
        "anchor": (cs.AnchorRegression, "ivmodels, tuned"),
        "DRIG": (cs.DRIG, "ivmodels, tuned"),
        "adaptive DRIG": (lambda: cs.AdaptiveDRIG(e[0]), "scikit-learn"),
        "least squares": (cs.LeastSquares, "scikit-learn"),
        "group DRO": (cs.GroupDRO, "CVXPY, group"),
        "Wasserstein DRO": (cs.WassersteinDRO, "CVXPY, Wasserstein"),
        "divergence DRO": (cs.DivergenceDRO, "CVXPY, χ²"),
        "IPP": (cs.IPP, "BFGS"),
        "calibrated DRIG": (lambda: cs.Calibrated(cs.DRIG()), "scikit-learn, held out"),
        "engression": (partial(cs.Engression, 0, steps=STEPS), "plain network"),
        "neural IPP": (partial(cs.NeuralIPP, 10, random_state=0, steps=STEPS), "plain network"),
        "DIV": (partial(cs.DIV, 0, members=2, steps=STEPS), "plain network"),
    }

    def fit(name: str) -> Any:
        model = models[name][0]()
        if name == "DIV":
            return model.fit(treatment, outcome, instruments=instrument)
        return model.fit(X, y, environment=e)

    @cache
    def fitted(name: str) -> Any:
        """The first fit and prediction compile, and are not timed."""
        model = fit(name)
        model.predict((treatment if name == "DIV" else X)[:1])
        return model

    compare = partial(cs.compare, X, y, environment=e)

    def fitting(name: str, beside: str) -> Feature:
        return Feature(lambda: fitted(name) and partial(fit, name), beside)

    def calling(name: str, method: str, beside: str, *arguments: Any, **keywords: Any) -> Feature:
        return Feature(lambda: partial(getattr(fitted(name), method), *arguments, **keywords), beside)

    def loading() -> Task:
        cs.save(fitted("calibrated DRIG"), folder / "saved")
        return partial(cs.load, folder / "saved")

    found = {f"fit {name}": fitting(name, beside) for name, (_, beside) in models.items()}
    found["path, DRIG"] = calling("DRIG", "path", "ivmodels, path", np.linspace(0, 1, len(GAMMAS)))
    found["path, IPP"] = calling("IPP", "path", "BFGS", PENALTIES)
    found["path, neural IPP"] = calling("neural IPP", "path", "plain network", [1, 10])
    found["standard errors"] = calling("DRIG", "standard_errors", "statsmodels", X, y, environment=e)
    found["predict, linear"] = calling("DRIG", "predict", "scikit-learn's predict", X)
    for name in ("IPP", "calibrated DRIG"):
        found[f"intervals, {name}"] = calling(name, "predict_interval", "statsmodels' intervals", X)
    for name in ("engression", "neural IPP", "DIV"):
        rows = treatment if name == "DIV" else X
        found[f"predict, {name}"] = calling(name, "predict", "noise", rows)
        found[f"intervals, {name}"] = calling(name, "predict_interval", "noise", rows)
    return found | {
        "evaluate": Feature(lambda: partial(cs.evaluate, fitted("DRIG"), X, y, environment=e), "pandas, errors"),
        "diagnose": Feature(lambda: partial(cs.diagnose, fitted("DRIG"), X, y, e), "pandas, covariances"),
        "compare": Feature(lambda: compare, "scikit-learn, nested"),
        "report": Feature(lambda: partial(cs.report.write_report, compare(), folder / "r.html"), "empty plots"),
        "save": Feature(lambda: partial(cs.save, fitted("calibrated DRIG"), folder / "saved"), "joblib.dump"),
        "load": Feature(loading, "joblib.load"),
    }


def rivals(X: np.ndarray, y: np.ndarray, e: np.ndarray, folder: Path) -> dict[str, Task]:
    """docs/benchmarks.md describes each."""
    labels, line, frame = np.unique(e), cp.Variable(X.shape[1] + 1), pd.DataFrame(X)
    grid = GAMMAS[1:]  # ivmodels has no fit at 0
    residual, threshold = y - X @ line[1:] - line[0], cp.Variable()
    least_squares, ols = LinearRegression().fit(X, y), OLS(y, X).fit()
    calibrated = cs.Calibrated(cs.DRIG()).fit(X, y, environment=e)
    joblib.dump(calibrated, folder / "pickled")

    def solving(objective: Any) -> Task:
        return lambda: cp.Problem(cp.Minimize(objective)).solve()

    def nested() -> None:
        for label in labels[1:]:
            rows = e != label
            GridSearchCV(Ridge(), {"alpha": GAMMAS}, cv=LeaveOneGroupOut()).fit(X[rows], y[rows], groups=e[rows])

    def network() -> None:
        rows = np.resize(np.arange(len(y)), 2 * STEPS * 256)
        with warnings.catch_warnings(action="ignore"):  # that one pass does not converge
            MLPRegressor(hidden_layer_sizes=(64, 64), batch_size=256, max_iter=1).fit(X[rows], y[rows])

    def plots() -> None:
        for _ in range(9):
            Figure().subplots().figure.savefig(io.BytesIO(), format="svg")

    return {
        "ivmodels, tuned": lambda: [ivmodels(X[e != k], y[e != k], e[e != k], g) for k in labels[1:] for g in grid],
        "ivmodels, path": lambda: [ivmodels(X, y, e, gamma) for gamma in grid],
        "scikit-learn": lambda: LinearRegression().fit(X, y),
        "CVXPY, group": solving(cp.maximum(*(cp.sum_squares(residual[e == k]) / np.sum(e == k) for k in labels))),
        "CVXPY, Wasserstein": solving(cp.norm(residual) / np.sqrt(len(y)) + 0.1 * cp.norm(line[1:])),
        "CVXPY, χ²": solving(threshold + np.sqrt(1.3 / len(y)) * cp.norm(cp.pos(cp.square(residual) - threshold))),
        "BFGS": partial(bfgs_path, X, y, e, "log"),
        "scikit-learn, held out": partial(cross_val_predict, LinearRegression(), X, y, groups=e, cv=LeaveOneGroupOut()),
        "plain network": network,
        "statsmodels": lambda: OLS(y, X).fit(cov_type="HC0").bse,
        "scikit-learn's predict": partial(least_squares.predict, X),
        "statsmodels' intervals": lambda: ols.get_prediction(X).conf_int(obs=True, alpha=0.1),
        "noise": lambda: np.random.default_rng(0).standard_normal((len(y), 512), np.float32),
        "pandas, errors": lambda: pd.Series((y - least_squares.predict(X)) ** 2).groupby(e).agg(["size", "mean"]),
        "pandas, covariances": lambda: frame.groupby(e).cov(),
        "scikit-learn, nested": nested,
        "empty plots": plots,
        "joblib.dump": partial(joblib.dump, calibrated, folder / "pickled"),
        "joblib.load": partial(joblib.load, folder / "pickled"),
    }
