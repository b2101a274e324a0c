"""The methods that `compare` tries, each fitted and tuned without the environments it is scored on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from causalshift.data.arrays import Floats, Integers, means_by_code
from causalshift.data.dataset import Dataset
from causalshift.data.errors import ConvergenceError, InputError
from causalshift.data.labels import Label
from causalshift.linear.baselines import Constant, DivergenceDRO, GroupDRO, LeastSquares, WassersteinDRO
from causalshift.linear.estimators import DRIG, AnchorRegression
from causalshift.linear.moments import Moments
from causalshift.linear.pooled import Pooled
from causalshift.linear.tuning import GAMMAS
from causalshift.linear.wasserstein_dro import flattening_radius
from causalshift.neural.engression import Engression
from causalshift.neural.ipp import NeuralIPP
from causalshift.probabilistic.ipp import IPP
from causalshift.robustness.refit import rest_of

POOLED = "least squares"
PATHS = {"anchor": GAMMAS, "DRIG": GAMMAS, "IPP": np.array([0.0, 1, 3, 10, 30, 70])}


def entrants(moments: Moments, reference: Label, *, tuned: bool, neural: bool) -> dict[str, Any]:
    """With too few environments to tune inside each fold, every method gets one moderate value set in advance."""
    models = {
        "constant": Constant(),
        POOLED: LeastSquares(),
        "reference least squares": LeastSquares(reference),
        "group DRO": GroupDRO(),
        "Wasserstein DRO": WassersteinDRO("auto" if tuned else 0.05 * flattening_radius(Pooled.of(moments))),
        "divergence DRO": DivergenceDRO("auto" if tuned else 0.5),
        "anchor": AnchorRegression("auto" if tuned else 5, reference),
        "DRIG": DRIG(
            "auto" if tuned else min(5, (1 + DRIG(1, reference).fit_moments(moments).gamma_max_) / 2), reference
        ),
        "IPP": IPP("auto" if tuned else 5, restarts=0),
    }
    if neural:
        models["engression"] = Engression(0, verbose=False)
        models["neural IPP"] = NeuralIPP(10, random_state=0, verbose=False)
    return models


def errors_by_environment(model: Any, data: Dataset) -> Floats:
    squares = (data.y.take()[:, 0] - np.ravel(model.predict(data.X))) ** 2
    return means_by_code(data.environments.codes, squares, data.weights)


@dataclass
class Contest:
    """Collects errors fold by fold. A method that fails anywhere is out, with its reason in `failures`."""

    models: dict[str, Any]
    advance: Callable[[float], None]
    failures: dict[str, str] = field(default_factory=dict)
    _errors: list[pd.DataFrame] = field(default_factory=list)
    _paths: dict[str, list[pd.DataFrame]] = field(default_factory=dict)

    def fit(self, data: Dataset, moments: Moments | None) -> dict[str, Any]:
        """`moments`, if given, are those of `data`, and save most methods their pass over the rows."""
        fitted = {}
        for name, template in self.models.items():
            try:
                if name not in self.failures:
                    model = clone(template)
                    fitted[name] = (
                        model.fit_moments(moments) if moments and hasattr(model, "fit_moments") else model._fit(data)
                    )
            except (InputError, ConvergenceError) as error:
                if name == POOLED:
                    raise
                self.failures[name] = str(error)
            self.advance(1)
        return fitted

    def score(self, fitted: dict[str, Any], data: Dataset) -> None:
        index = pd.Index(data.environments.labels, name="environment")
        self._errors.append(
            pd.DataFrame({name: errors_by_environment(model, data) for name, model in fitted.items()}, index)
        )
        for name in PATHS.keys() & fitted.keys():
            path = {
                value: errors_by_environment(model, data) for value, model in along(fitted[name], PATHS[name]).items()
            }
            self._paths.setdefault(name, []).append(pd.DataFrame(path, index))

    def hold_out(self, data: Dataset, moments: Moments | None, rows: Integers) -> None:
        rest = data.subset(rest_of(rows, len(data)))
        if moments:
            moments = moments.select(np.unique(np.delete(data.environments.codes, rows)))
        self.score(self.fit(rest, moments), data.subset(rows))

    @property
    def errors(self) -> pd.DataFrame:
        """Environments × methods."""
        return pd.concat(self._errors)[[name for name in self.models if name not in self.failures]]

    @property
    def paths(self) -> dict[str, pd.DataFrame]:
        """By method: environments × the values that had a fit in every fold."""
        joined = {name: pd.concat(self._paths[name]).dropna(axis=1) for name in PATHS if name not in self.failures}
        return {name: table for name, table in joined.items() if not table.empty}


def along(model: Any, values: Floats) -> dict[float, Any]:
    """The fits on a model's path that exist."""
    values = values[values < 0.99 * getattr(model, "gamma_max_", np.inf)]
    try:
        return dict(zip(values.tolist(), model.path(values), strict=True))
    except ConvergenceError:
        return {}
