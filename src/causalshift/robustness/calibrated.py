"""Intervals calibrated on held-out environments, around any regressor."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from causalshift.data.arrays import Floats, Integers
from causalshift.data.dataset import Dataset, check_indexes, check_length, prepare, to_environments, to_weights
from causalshift.data.errors import InputError
from causalshift.data.estimator import Estimator
from causalshift.data.inputs import to_matrix
from causalshift.data.labels import Label, Labelled
from causalshift.data.matrix import Matrix
from causalshift.data.schema import Columns, Schema
from causalshift.data.settings import check_choice
from causalshift.neural.div import DIV
from causalshift.probabilistic.model import Probabilistic
from causalshift.probabilistic.symmetric import Symmetric
from causalshift.robustness.conformal import GUARANTEES, Conformity, conformity
from causalshift.robustness.foreign import foreign_fitter, take_rows
from causalshift.robustness.refit import Trial, environment_folds, own_trials, rest_of
from causalshift.selection.folds import FEWEST_HELD_OUT, random_ranks, sample_quota


@dataclass(frozen=True)
class Calibration:
    columns: Columns
    rows: dict[Label, int]
    estimator: Any
    conformity: Conformity


class Calibrated(Probabilistic, Estimator[Calibration]):
    """Adds intervals that are sized by the estimator's errors in environments it did not see.

    New environments are assumed to be exchangeable with the training ones, the reference aside.
    The fitted estimator is `estimator_`, and its fitted attributes, such as `coef_`, can be read here too.

    Parameters
    ----------
    estimator : a causalshift estimator other than `DIV`, or any scikit-learn regressor
    guarantee : "average" or "each"
        "average" aims at the level on average over new environments, and "each" within nine in ten of them.
    """

    def __init__(self, estimator: Any, guarantee: str = "average") -> None:
        self.estimator = estimator
        self.guarantee = guarantee

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None, anchors: Any = None) -> Self:
        """Fit the estimator to all rows, and again without each fold of environments."""
        found = self._fit_any(X, y, environment, sample_weight, anchors)._fitted.conformity
        if self.guarantee == "each" and min(len(found.coverage), found.fewest_rows) < 9:
            warnings.warn(found.promise, stacklevel=2)
        return self

    def _fit_any(self, X: Any, y: Any, environment: Any, sample_weight: Any, anchors: Any) -> Self:
        check_choice("guarantee", self.guarantee, GUARANTEES)
        if isinstance(self.estimator, Estimator):
            if isinstance(self.estimator, DIV):
                raise InputError(
                    "DIV predicts under interventions, which held-out rows cannot check. Use its own intervals."
                )
            if anchors is not None and not has_fit_parameter(self.estimator, "anchors"):
                raise InputError(f"{type(self.estimator).__name__} does not take anchors. Leave them out.")
            return self._fit(prepare(X, y, environment, sample_weight, anchors))

        check_indexes(X=X, y=y, environment=environment, sample_weight=sample_weight)
        responses, schema = to_matrix(y, "y")
        environments = to_environments(environment, responses.length)
        weights = to_weights(sample_weight, responses.length)
        check_length("y", responses.length, np.shape(X)[0])
        fit = foreign_fitter(
            self.estimator, X, y, {"environment": environment, "sample_weight": sample_weight, "anchors": anchors}
        )
        final = fit(None)
        folds = environment_folds(environments, responses, _candidates(final, environments.labels))
        trials = ((fit(rest_of(rows, responses.length)), take_rows(X, rows), rows) for rows in folds)
        columns = Columns(Schema(), schema, flat=np.ndim(y) == 1)
        return self._keep(final, columns, environments, trials, responses.take(), weights)

    def _fit(self, data: Dataset) -> Self:
        _candidates(None, data.environments.labels)  # before the fit, which may be slow
        return self._calibrate(clone(self.estimator)._fit(data), data)

    def _calibrate(self, final: Any, data: Dataset, labels: Iterable[Label] = ()) -> Self:
        """Around one of our estimators that is already fitted to `data`. Only `labels`, if given, are held out."""
        trials = own_trials(final, data, _candidates(final, labels or data.environments.labels))
        return self._keep(final, final.columns_, data.environments, trials, data.y.take(), data.weights)

    def _keep(
        self,
        final: Any,
        columns: Columns,
        environments: Labelled,
        trials: Iterable[Trial],
        y: Floats,
        weights: Floats | None,
    ) -> Self:
        scored = random_ranks(environments.codes, np.random.default_rng(0)) < sample_quota(len(environments.labels))
        scored &= True if weights is None else weights > 0
        parts: list[tuple[Integers, Floats, Floats, Floats]] = []
        for model, X, rows in trials:
            some = np.flatnonzero(scored[rows])
            if len(some):
                X = X.subset(some) if isinstance(X, Matrix) else take_rows(X, some)
                mean, spread = _mean_and_spread(model, X)
                parts.append((rows[some], np.abs(y[rows[some]] - mean), spread, _mean_and_spread(final, X)[1]))
        if not parts:
            raise InputError("No held-out rows are left to calibrate on. Use larger environments.")
        rows, errors, spreads, usual = map(np.concatenate, zip(*parts, strict=True))
        if not np.isfinite(errors).all():
            raise InputError("The estimator predicts NaN or infinity in a held-out environment. Use a steadier one.")
        found = conformity(
            errors,
            spreads,
            usual,
            environments.subset(rows),
            None if weights is None else weights[rows],
            self.guarantee,
        )
        self._record = Calibration(columns, getattr(final, "environments_", environments.rows), final, found)
        return self

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_"):
            return getattr(self._fitted.estimator, name)
        raise AttributeError(f"Calibrated has no attribute {name!r}. The wrapped model is estimator_.")

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def estimator_(self) -> Any:
        return self._fitted.estimator

    @property
    def promise_(self) -> str:
        """What the intervals can be expected to do, in words."""
        return self._fitted.conformity.promise

    @property
    def coverage_(self) -> pd.Series:
        """How 90% intervals cover in each held-out environment. They were sized on these same errors."""
        return pd.Series(self._fitted.conformity.coverage, name="coverage").rename_axis("environment")

    def predict(self, X: Any) -> Floats:
        return self.estimator_.predict(X)

    def predict_distribution(self, X: Any) -> Symmetric:
        found = self._fitted.conformity
        mean, spread = _mean_and_spread(self.estimator_, X, spread=found.tempering.power > 0)
        return Symmetric(mean, found.tempering.scale(spread), found.radii, self.columns_.flat)


def held_out_labels(model: Any, labels: Iterable[Label]) -> list[Label]:
    """The environments that can stand for new ones: not the reference, nor an adaptive model's target."""
    last = model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", model)
    kept = getattr(last, "reference_", None), getattr(last, "adapt_to", None)
    return [label for label in labels if label not in kept]


def _candidates(model: Any, labels: Iterable[Label]) -> list[Label]:
    candidates = held_out_labels(model, labels)
    if len(candidates) < FEWEST_HELD_OUT:
        raise InputError(
            f"Calibration needs at least {FEWEST_HELD_OUT} environments to hold out, besides any reference, and the "
            f"samples have {len(candidates)}. Pass environment= with more labels, or use a model's own intervals."
        )
    return candidates


def _mean_and_spread(model: Any, X: Any, spread: bool = True) -> tuple[Floats, Floats]:
    """Both (n, k). A model with no spread of its own has 1."""
    if spread and isinstance(model, Probabilistic):
        distribution = model.predict_distribution(X)
        return distribution.mean.reshape(len(distribution), -1), distribution.std.reshape(len(distribution), -1)
    mean = np.asarray(model.predict(X), dtype=float)
    mean = mean.reshape(len(mean), -1)
    return mean, np.ones_like(mean)
