"""Intervals calibrated on held-out environments, around any regressor."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import InputError, NoMinimiser, listing
from causalshift.base.labels import Label, Labelled
from causalshift.base.settings import check_choice
from causalshift.core.dataset import (
    Dataset,
    check_environments,
    check_indexes,
    check_length,
    is_flat,
    prepare,
    to_environments,
    to_weights,
)
from causalshift.core.estimator import Estimator
from causalshift.core.methods import method_of
from causalshift.core.protocols import Model, Predictor, Summary
from causalshift.core.schema import Columns, Schema
from causalshift.core.scikit import ScikitEstimator, clone
from causalshift.core.state import State
from causalshift.linear.protocols import FitsMoments
from causalshift.outcomes.regressor import Regressor
from causalshift.probabilistic.model import Probabilistic
from causalshift.probabilistic.symmetric import Symmetric
from causalshift.robustness.calibration.conformal import GUARANTEES, Conformity, conformity
from causalshift.robustness.foreign import ForeignRefit, own_models, predictive_distribution, with_tuning_fixed
from causalshift.robustness.refit import Refit, refit_of
from causalshift.selection.cross_fit import cross_fit
from causalshift.selection.folds import FEWEST_HELD_OUT, random_ranks, sample_quota


@dataclass(frozen=True)
class Calibration:
    """A fitted estimator, and the size of its errors in held-out environments."""

    columns: Columns
    rows: dict[Label, int]
    estimator: Predictor
    conformity: Conformity


class Calibrated(Probabilistic, Regressor[Calibration]):
    """Add intervals that are sized by the estimator's errors in environments that it did not see.

    New environments are assumed to be exchangeable with the training ones, the reference aside.

    Parameters
    ----------
    estimator : a causalshift estimator other than `DIV`, or any scikit-learn regressor
    guarantee : "average" or "each"
        "average" aims at the level on average over new environments, and "each" within nine in ten of them.

    Attributes
    ----------
    estimator_ : estimator
        The fit to all rows. Its own fitted attributes, such as `coef_`, can be read from the wrapper too.
    promise_ : str
        What the intervals can be expected to do.
    highest_level_ : float
        The highest level of an interval that the held-out rows support. A higher one is refused.
    coverage_ : Series
        The coverage of 90% intervals in each held-out environment.

    Examples
    --------
    >>> model = Calibrated(DRIG()).fit(X, y, environment=site)
    >>> lower, upper = model.predict_interval(X_new, level=0.9).T
    """

    def __init__(self, estimator: Model | ScikitEstimator, guarantee: str = "average") -> None:
        self.estimator = estimator
        self.guarantee = guarantee

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None, anchors: Any = None) -> Self:
        """Fit the estimator to all rows, and again without each fold of environments.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        y : array, series or frame of shape (n,) or (n, k)
        environment : labels of shape (n,)
            At least three, besides any reference.
        sample_weight : array of shape (n,), optional
        anchors : array or frame of shape (n, q), optional
            For an estimator that takes them.

        Returns
        -------
        self
        """
        check_choice("guarantee", self.guarantee, GUARANTEES)
        others = {"environment": environment, "sample_weight": sample_weight, "anchors": anchors}
        given = {name: values for name, values in others.items() if values is not None}
        if method := method_of(self.estimator):
            if method.causal:
                raise InputError(
                    f"{method.class_name} predicts under interventions, which held-out rows cannot check. "
                    "Use its own intervals."
                )
            if anchors is not None and "anchors" not in method.roles:
                raise InputError(f"{method.class_name} does not take anchors. Leave them out.")
            self.fit_dataset(prepare(X, y, outcome=self.outcome_, **given))
        else:
            self._fit_foreign(X, y, given)
        if self._fitted.conformity.falls_short:
            warnings.warn(self.promise_, stacklevel=2)
        return self

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit one of causalshift's estimators to rows that are already checked, and return the wrapper."""
        # Both checks come before the fit, which may be slow.
        check_environments(data.environments.counts)
        _check_candidates(data.environments.labels)
        return self.calibrate(clone(_own(self.estimator)).fit_dataset(data), data)

    def calibrate(self, model: Model, data: Dataset, labels: Iterable[Label] | None = None) -> Self:
        """Wrap one of causalshift's models that is already fitted, and return the wrapper.

        Parameters
        ----------
        model : fitted estimator
        data : Dataset
            Its training rows, or a sample of them.
        labels : iterable of labels, optional
            The only environments that may be held out.
        """
        template = clone(model).set_params(**model.tuned_settings())
        moments = model.training_statistics().moments if isinstance(model, FitsMoments) else None
        candidates = held_out_labels(model, data.environments.labels if labels is None else labels)
        refit = refit_of(template, data, moments)
        found = self._measure(model, refit, candidates, data.environments, data.y.take(), data.weights)
        self._record = Calibration(model.columns_, model.environments_, model, found)
        return self

    def _fit_foreign(self, X: Any, y: Any, given: dict[str, Any]) -> None:
        check_indexes(X=X, y=y, **given)
        responses, schema = self.outcome_.encode(y)
        environments = to_environments(given.get("environment"), responses.length)
        weights = to_weights(given.get("sample_weight"), responses.length)
        check_length("y", responses.length, np.shape(X)[0])
        template: Any = self.estimator
        refit = ForeignRefit(template, X, y, given, environments, responses)
        model = refit.fit()
        refit = replace(refit, template=with_tuning_fixed(template, model))
        candidates = held_out_labels(model, environments.labels)
        found = self._measure(model, refit, candidates, environments, responses.take(), weights)
        self._record = Calibration(Columns(Schema(), schema, flat=is_flat(y)), environments.rows, model, found)

    def _measure(
        self,
        model: Predictor,
        refit: Refit,
        candidates: list[Label],
        environments: Labelled,
        y: Floats,
        weights: Floats | None,
    ) -> Conformity:
        """The size of the held-out errors, on a sample of each candidate's rows."""
        _check_candidates(candidates)
        sampled = random_ranks(environments.codes, np.random.default_rng(0)) < sample_quota(len(environments.labels))
        if weights is not None:
            sampled &= weights > 0

        def predict(fitted: Predictor, rows: Integers) -> Floats:
            return np.stack(_mean_and_spread(fitted, refit.inputs(rows)), axis=1)

        held_out = cross_fit(refit.folds(candidates), refit.fit, predict, wanted=sampled, every_fold=False)
        if len(candidates) - len(held_out.left_out) < FEWEST_HELD_OUT:
            raise NoMinimiser(
                f"Without any one of the environments {listing(held_out.left_out)}, there is no fit at this gamma, "
                "which leaves too few to calibrate on. Lower gamma, or add a ridge penalty (alpha)."
            )
        rows = held_out.rows
        if not len(rows):
            raise InputError("No held-out rows are left to calibrate on. Use larger environments.")
        errors = np.abs(y[rows] - held_out.predictions[:, 0])
        if not np.isfinite(errors).all():
            raise InputError("The estimator predicts NaN or infinity in a held-out environment. Use a steadier one.")
        spreads = held_out.predictions[:, 1]
        found = conformity(
            errors=errors,
            spreads=spreads,
            usual=spreads if (spreads == 1).all() else _mean_and_spread(model, refit.inputs(rows))[1],
            environments=environments.subset(rows),
            weights=None if weights is None else weights[rows],
            guarantee=self.guarantee,
        )
        return replace(found, left_out=held_out.left_out)

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return self.estimator_.n_features_in_

    @property
    def estimator_(self) -> Any:
        """The wrapped estimator, fitted to all rows."""
        return self._fitted.estimator

    @property
    def promise_(self) -> str:
        """What the intervals can be expected to do, in words."""
        return self._fitted.conformity.promise

    @property
    def highest_level_(self) -> float:
        """The highest level of an interval that the held-out rows support."""
        return self._fitted.conformity.highest_level

    @property
    def coverage_(self) -> pd.Series:
        """How 90% intervals cover in each held-out environment. They were sized on these same errors."""
        return pd.Series(self._fitted.conformity.coverage, name="coverage").rename_axis("environment")

    def predict(self, X: Any) -> Floats:
        """Predict the mean (n,) or (n, k) for each row of X (n, p), as the wrapped estimator does."""
        return self._fitted.estimator.predict(X)

    def predict_distribution(self, X: Any) -> Symmetric:
        """Predict the distribution of y for each row of X (n, p): the mean, plus or minus the held-out errors."""
        found = self._fitted.conformity
        mean, spread = _mean_and_spread(self._fitted.estimator, X, spread=found.tempering.power > 0)
        return Symmetric(mean, found.tempering.scale(spread), found.radii, found.highest_level, self.columns_.flat)

    def kept_in_training(self) -> list[Label]:
        """Return the labels of the environments that the wrapped models never hold out."""
        return [label for model in own_models(self.estimator_, fitted=True) for label in model.kept_in_training()]

    def feature_scales(self) -> Floats | None:
        """Return the wrapped model's training mean and standard deviation (2, p) of X's columns, if it keeps them."""
        return self.estimator_.feature_scales() if isinstance(self.estimator_, Estimator) else None

    def summary(self) -> Summary:
        """Return the wrapped model's summary, with what the intervals promise."""
        if isinstance(self.estimator_, Estimator):
            return replace(self.estimator_.summary(), intervals=self.promise_)
        return Summary(type(self.estimator_).__name__, self.promise_)

    def _write_record(self, *, statistics: bool) -> State:
        return {"estimator": self.estimator_, "errors": self._fitted.conformity.state()}

    def _read_record(self, state: State, columns: Columns, rows: dict[Label, int]) -> Calibration:
        model = state["estimator"]
        if not isinstance(model, Estimator) or model.columns_ != columns:
            raise ValueError("the wrapped model has other columns")
        found = Conformity.from_state(state["errors"], columns.responses.width, rows)
        return Calibration(columns, rows, model, found)

    if not TYPE_CHECKING:  # a type checker must go on rejecting names that the wrapper lacks

        def __getattr__(self, name: str) -> Any:
            if name == "_fitted":  # its NotFittedError is an AttributeError, which leads here
                return object.__getattribute__(self, name)
            if name.endswith("_") and not name.startswith("_"):
                return getattr(self._fitted.estimator, name)
            raise AttributeError(f"Calibrated has no attribute {name!r}. The wrapped model is estimator_.")


def unwrapped(model: Predictor) -> Predictor:
    """The fitted model inside `Calibrated`, or the model itself."""
    while isinstance(model, Calibrated):
        model = model.estimator_
    return model


def held_out_labels(model: Predictor, labels: Iterable[Label]) -> list[Label]:
    """The environments that can stand for new ones: not the reference, nor an adaptive model's target."""
    kept = {label for each in own_models(model, fitted=True) for label in each.kept_in_training()}
    return [label for label in labels if label not in kept]


def _own(estimator: object) -> Model:
    if not isinstance(estimator, Estimator):
        raise InputError(f"{type(estimator).__name__} takes the user's own X and y. Call fit.")
    return estimator


def _check_candidates(candidates: Iterable[Label]) -> None:
    if (count := len(list(candidates))) < FEWEST_HELD_OUT:
        raise InputError(
            f"Calibration needs at least {FEWEST_HELD_OUT} environments to hold out, besides any reference, and the "
            f"samples have {count}. Pass environment= with more labels, or use a model's own intervals."
        )


def _mean_and_spread(model: Predictor, X: Any, *, spread: bool = True) -> tuple[Floats, Floats]:
    """Both (n, k). A model with no spread of its own has 1."""
    if spread and (distribution := predictive_distribution(model, X)) is not None:
        return _as_columns(distribution.mean), _as_columns(distribution.std)
    mean = _as_columns(np.asarray(model.predict(X), dtype=float))
    return mean, np.ones_like(mean)


def _as_columns(values: Floats) -> Floats:
    return values[:, None] if values.ndim == 1 else values
