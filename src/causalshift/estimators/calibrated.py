"""Intervals, probabilities and class sets calibrated on held-out environments, around any estimator."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from causalshift.adaptation.summary import HeldOutSummary, calibrate_and_summarise
from causalshift.adaptation.wrapper import CalibratedWrapper
from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import InputError, NoMinimiser, listing
from causalshift.base.labels import Label
from causalshift.base.settings import check_choice
from causalshift.calibration.class_equation import for_far_rows_only, recalibrated
from causalshift.calibration.class_sets import ClassSets
from causalshift.calibration.conformal import GUARANTEES
from causalshift.calibration.forecast import Forecast
from causalshift.calibration.ignorance import learn_ignorance
from causalshift.calibration.model import Calibration
from causalshift.data.dataset import Dataset, check_environments, to_exposure
from causalshift.data.equation import EXACT, Equation, StandardErrors
from causalshift.data.matrix import Matrix
from causalshift.data.methods import method_of
from causalshift.data.protocols import Fact, Model, Outcome, ReadsOwnInput, Summary
from causalshift.data.sampling import FEWEST_SAMPLED, even_sample
from causalshift.data.schema import Columns
from causalshift.data.scikit import ScikitEstimator, clone
from causalshift.data.wrapper import find_ability
from causalshift.models.adapter import as_given, as_model
from causalshift.models.jackknife import jackknife
from causalshift.models.linear.adaptive import AdaptiveDRIG
from causalshift.models.linear.protocols import FitsMoments
from causalshift.models.refit import Refit, affordable_plan, refit_of
from causalshift.outcomes.bounds import check_bounds, find_bounds
from causalshift.outcomes.distributions.two_piece import TwoPiece
from causalshift.outcomes.regressor import times_exposure
from causalshift.validation.cross_fit import cross_fit
from causalshift.validation.drift import follow_drift, moved, recent_offset
from causalshift.validation.evaluation import predictive_distribution
from causalshift.validation.folds import FEWEST_HELD_OUT
from causalshift.validation.held_out import HeldOut
from causalshift.validation.plan import Fold

_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 50_000, 4_000, 4_000_000  # of y, in the sample that is calibrated on


@dataclass(frozen=True)
class CalibratedFit:
    """A fitted estimator, and what its errors in held-out environments showed."""

    columns: Columns
    rows: dict[Label, int]
    estimator: Model
    calibration: Calibration
    summary: HeldOutSummary | None
    # by how much the estimator's raw scores will fall short in the next environments
    drift: Annotated[Floats | None, "s"]
    corrects: bool = True  # whether predictions, like intervals, follow the drift and the bounds; not before format 3
    standard_errors: StandardErrors | None = None  # of the coefficients, if the estimator is linear

    def is_sound(self) -> bool:
        """Whether the model inside has the same columns, and any standard errors have one for each contrast."""
        responses, errors = self.columns.responses, self.standard_errors
        contrasts = responses.width - bool(responses.classes)
        return self.estimator.columns_ == self.columns and (errors is None or errors.values.shape[1] == contrasts)


class Calibrated(CalibratedWrapper[CalibratedFit]):
    """Add intervals, or calibrated probabilities and class sets, from errors in environments that were held out.

    New environments are assumed to be exchangeable with the training ones, the reference aside. The wrapper is a
    regressor or a classifier, as the estimator is.

    Parameters
    ----------
    estimator : a causalshift estimator other than `DIV` and `IVRegression`, or any scikit-learn regressor or classifier
    guarantee : "average" or "each"
        "average" aims at the level on average over new environments, and "each" within nine in ten of them.
    ordered : bool or "auto"
        Whether the environments follow each other in time. Later ones are then held out from earlier ones, and
        predictions follow a drift. "auto" says so of dates and periods.
    bounds : "auto" or (low, high), default "auto"
        The range of y, with None for an open end. No prediction or interval leaves it. "auto" takes an end only where
        y piles up against it, and `adapt` drops such an end if labels lie beyond it.

    Attributes
    ----------
    estimator_ : estimator
        The fit to all rows. Its own fitted attributes, such as `coef_`, can be read from the wrapper too.
    bounds_ : ndarray of shape (2,) or (k, 2)
        The range in use. An open end is infinite.
    promise_ : str
        What the intervals can be expected to do.
    highest_level_ : float
        The highest level that the held-out rows support. A higher one is refused.
    coverage_ : Series
        The coverage at a level of 90% in each held-out environment.
    coverage_by_prediction_ : Series
        That coverage in each fifth of the held-out rows, by their prediction.
    label_plan_ : DataFrame
        The loss to expect after `adapt` with 0, 10, 50 and 200 labels.
    classes_ : ndarray of shape (K,)
        Around a classifier.

    Examples
    --------
    >>> model = Calibrated(DRIG()).fit(X, y, environment=site)
    >>> lower, upper = model.predict_interval(X_new, level=0.9).T
    """

    _shares_attributes = True

    def __init__(
        self,
        estimator: Model | ScikitEstimator,
        guarantee: str = "average",
        ordered: bool | str = "auto",
        bounds: Any = "auto",
    ) -> None:
        self.estimator = estimator
        self.guarantee = guarantee
        self.ordered = ordered
        self.bounds = bounds

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        environment: Any = None,
        sample_weight: Any = None,
        anchors: Any = None,
        exposure: Any = None,
        event: Any = None,
    ) -> Self:
        """Fit the estimator to all rows, and again without each fold of environments.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        y : array, series or frame of shape (n,) or (n, k)
        environment : labels of shape (n,)
            At least three, besides any reference.
        sample_weight : array of shape (n,), optional
        anchors : array or frame of shape (n, q), optional
        exposure : array of shape (n,), optional
        event : array of shape (n,), optional
            These three, for an estimator that takes them.

        Returns
        -------
        self
        """
        check_choice("guarantee", self.guarantee, GUARANTEES)
        check_bounds(self.bounds, self.outcome_)
        others = {"environment": environment, "sample_weight": sample_weight, "anchors": anchors, "exposure": exposure}
        others["event"] = event
        given = {name: values for name, values in others.items() if values is not None}
        if method := method_of(self.estimator):
            if method.causal:
                raise InputError(
                    f"{method.class_name} predicts under interventions, which held-out rows cannot check. "
                    "Use its own intervals."
                )
            if unused := given.keys() - {"environment", "sample_weight", *method.roles}:
                raise InputError(f"{method.class_name} does not take {' or '.join(sorted(unused))}. Leave it out.")
        any_kind = isinstance(as_model(self.estimator), ReadsOwnInput)
        self._fit_inputs(X, y, **given, ordered=self.ordered, any_kind=any_kind)
        if self._fitted.calibration.conformity.falls_short and not self.outcome_.censored:
            warnings.warn(self.promise_, stacklevel=2)
        return self

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the wrapper."""
        # Both checks come before the fit, which may be slow.
        check_environments(data.environments.counts)
        _check_candidates(data.environments.labels)
        model = clone(as_model(self.estimator)).fit_dataset(data)
        _check_candidates(held_out_labels(model, data.environments.labels))
        return self.calibrate(model, data)

    def calibrate(
        self, model: Model, data: Dataset, labels: Iterable[Label] | None = None, sample: Integers | None = None
    ) -> Self:
        """Wrap a model that is already fitted, and return the wrapper.

        Parameters
        ----------
        model : fitted estimator
        data : Dataset
            Its training rows, or a sample of them.
        labels : iterable of labels, optional
            The only environments that may be held out.
        sample : positions of rows, optional
            The only rows that the refits pass over.
        """
        template = clone(model).set_params(**model.tuned_settings())
        moments = model.training_statistics().moments if isinstance(model, FitsMoments) else None
        candidates = held_out_labels(model, data.environments.labels if labels is None else labels)
        if isinstance(model, AdaptiveDRIG):  # its target is known, and is no later environment
            data = replace(data, time_order=None)
        columns, data = model.columns_, data.on_baseline(model.columns_.baseline)
        if reader := find_ability(model, ReadsOwnInput):  # intervals must not rest on a column that the model drops
            data = reader.without_unread_columns(data)
            columns = replace(columns, features=data.columns.features)
        calibration, summary, drift = self._measure(model, refit_of(template, data, moments, sample), candidates, data)
        errors = None
        if (equation := model.summary().equation) is not None:
            errors = jackknife(model, equation, data, sample)
            if isinstance(calibration, ClassSets) and calibration.ignorance is not None:
                calibration = replace(calibration, ignorance=for_far_rows_only(calibration.ignorance))
        self._record = CalibratedFit(
            columns, model.environments_, model, calibration, summary, drift, standard_errors=errors
        )
        return self

    def _measure(
        self, model: Model, refit: Refit, candidates: list[Label], data: Dataset
    ) -> tuple[Calibration, HeldOutSummary, Floats | None]:
        """Cross-fit a sample of each candidate's rows, and learn from the errors. Also tell the drift, if in time."""
        environments, responses = data.environments, data.columns.responses
        bounds = find_bounds(self.bounds, self.outcome_, data.y.take(), data.exposure)
        wanted = min(_MOST_ROWS, max(_MOST_CELLS // responses.width, _LEAST_ROWS))
        sampled = np.zeros(len(data), bool)
        sampled[even_sample(environments, wanted, np.random.default_rng(0), FEWEST_SAMPLED)] = True

        def recent(fitted: Model, training: Integers) -> Floats:
            return recent_offset(data, self.outcome_, training, lambda rows: fitted.predict_mean(data.X.subset(rows)))

        offsets: list[Floats] = []
        periods = np.zeros(len(data), int)

        def fit(fold: Fold) -> Model:
            fitted = refit.fit(fold)
            if data.time_order is not None:
                periods[fold.rows] = len(offsets)
                offsets.append(recent(fitted, fold.training))
            return fitted

        def predict(fitted: Model, rows: Integers) -> Floats:
            return np.stack(_mean_and_spread(fitted, data.X.subset(rows)), axis=1)

        folds = map(refit.unseen, affordable_plan(refit, candidates).folds(environments))
        found = cross_fit(folds, fit, predict, wanted=sampled, every_fold=False)
        if found.left_out and len(candidates) - len(found.left_out) < FEWEST_HELD_OUT:
            raise NoMinimiser(
                f"Without any one of the environments {listing(found.left_out)}, DRIG has no fit at this gamma, "
                "which leaves too few to calibrate on. Lower gamma, or add a ridge penalty (alpha)."
            )
        if not len(found.rows):
            raise InputError("No held-out rows are left to calibrate on. Use larger environments.")
        if not np.isfinite(found.predictions).all():
            raise InputError("The estimator predicts NaN or infinity in a held-out environment. Use a steadier one.")
        rows = data.subset(found.rows)
        mean, spread = found.predictions.swapaxes(0, 1)
        held_out = replace(HeldOut.of(rows, rows.expected(mean), spread, periods[found.rows]), left_out=found.left_out)
        drift = None
        if data.time_order is not None:
            held_out, share = follow_drift(self.outcome_, held_out, np.array(offsets)[held_out.periods])
            drift = share * recent(model, np.arange(len(data)))
        calibration, summary = calibrate_and_summarise(held_out, self.outcome_, bounds, self.guarantee)
        ignorance = learn_ignorance(held_out, self.outcome_, model.predict_mean if model.allows_missing() else None)
        return replace(calibration, ignorance=ignorance), summary, drift

    @property
    def outcome_(self) -> Outcome:
        """The kind of response that the wrapped estimator predicts."""
        return as_model(self.estimator).outcome_

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of X's columns, if it had any."""
        model: Any = self.wrapped()
        return model.feature_names_in_

    @property
    def estimator_(self) -> Any:
        """The wrapped estimator, fitted to all rows."""
        return as_given(self._fitted.estimator)

    def wrapped(self, ability: type = object) -> Model:
        """Return the fitted model inside, which any `ability` may be asked of."""
        return self._fitted.estimator

    def predict(self, X: Any, exposure: Any = None) -> np.ndarray:
        """Predict for each row of X (n, p): the mean, or the class of highest probability.

        The mean is the wrapped estimator's, moved by any drift and kept within the bounds. A count is for the given
        `exposure` (n,), or else for an exposure of 1.
        """
        fit = self._fitted
        unchanged = not fit.corrects or (fit.drift is None and fit.calibration.bounds.are_open)
        if unchanged and exposure is None and not self.outcome_.categorical:
            return fit.estimator.predict(X)  # in its own type, such as a frame
        return super().predict(X, exposure)

    def predict_mean(self, X: Any) -> Floats:
        """Predict the mean (n, k) for each row of X (n, p). For classes, these are the calibrated probabilities."""
        fit = self._fitted
        if isinstance(fit.calibration, ClassSets):
            return self.forecast(X).mean
        mean = fit.estimator.predict_mean(X)
        return fit.calibration.bounds.clip(moved(self.outcome_, mean, fit.drift)) if fit.corrects else mean

    def forecast(self, X: Any, exposure: Any = None) -> Forecast:
        """Return the means for X (n, p) at the `exposure` (n,), with the size of error to expect in each row."""
        return self._forecast_and_mean(X, exposure)[0]

    def predict_distribution(self, X: Any, exposure: Any = None) -> TwoPiece:
        """Predict the distribution of y for each row of X (n, p); for a count, at the `exposure` (n,) if given."""
        intervals = self._intervals()
        forecast, mean = self._forecast_and_mean(X, exposure)
        return intervals.distribution(
            forecast, flat=self.columns_.flat, predicted=None if self._fitted.corrects else mean
        )

    def _forecast_and_mean(self, X: Any, exposure: Any) -> tuple[Forecast, Floats]:
        """The forecast, which follows the drift and the bounds, and the estimator's own mean (n, k)."""
        fit = self._fitted
        X = self._design(X)
        mean, spread = _mean_and_spread(fit.estimator, X)
        center = times_exposure(moved(self.outcome_, mean, fit.drift), exposure, self.outcome_)
        if fit.corrects:
            center = fit.calibration.bounds.clip(center)
        forecast = fit.calibration.forecast(self.outcome_, X, center, spread, to_exposure(exposure, len(mean)))
        return forecast, times_exposure(mean, exposure, self.outcome_)

    def allows_missing(self) -> bool:
        """Return whether gaps and new categories are passed on to the wrapped estimator."""
        return as_model(self.estimator).allows_missing()

    def summary(self) -> Summary:
        """Return the wrapped model's summary, with what the intervals promise, and a linear one's final equation."""
        fit, facts = self._fitted, {}
        if fit.corrects:
            facts = self._bounds_facts()
            if fit.drift is not None and fit.drift.any():
                shown = ", ".join(f"{each:.4g}" for each in fit.drift[:3]) + ", ..." * (len(fit.drift) > 3)
                facts["drift"] = Fact(shown, "by which the intercept was moved, to follow the latest environments")
        own = super().summary()
        if own.equation is not None:
            own = own.with_equation(self._final(own.equation))
        return replace(own, intervals=self.promise_, facts=own.facts | facts)

    def _final(self, equation: Equation) -> Equation:
        """The estimator's equation, with all that `predict_mean` does to its scores."""
        fit, calibration, steps = self._fitted, self._fitted.calibration, list(equation.steps)
        equation = replace(equation, errors=fit.standard_errors)
        if fit.drift is not None and (fit.corrects or self.outcome_.categorical):
            equation = equation.transformed(1, fit.drift)
        if isinstance(calibration, ClassSets):
            return recalibrated(equation, calibration)
        if fit.corrects:
            for name, (low, high) in zip(fit.columns.responses.names, np.atleast_2d(self.bounds_), strict=True):
                if (low, high) != self.outcome_.support:
                    steps.append(f"Then {name} is clipped to the range from {EXACT(low)} to {EXACT(high)}.")
        return replace(equation, steps=tuple(steps))


def held_out_labels(model: Model, labels: Iterable[Label]) -> list[Label]:
    """The environments that can stand for new ones: not the reference, nor an adaptive model's target."""
    kept = set(model.kept_in_training())
    return [label for label in labels if label not in kept]


def _check_candidates(candidates: Iterable[Label]) -> None:
    if (count := len(list(candidates))) < FEWEST_HELD_OUT:
        raise InputError(
            f"Calibration needs at least {FEWEST_HELD_OUT} environments to hold out, besides any reference, and the "
            f"samples have {count}. Pass environment= with more labels, or use a model's own intervals."
        )


def _mean_and_spread(model: Model, X: Matrix) -> tuple[Floats, Floats]:
    """Both (n, k). A model with no spread of its own has 1."""
    if (distribution := predictive_distribution(model, X)) is not None:
        shape = (len(distribution), model.columns_.responses.width)
        return distribution.mean.reshape(shape), distribution.std.reshape(shape)
    mean = model.predict_mean(X)
    return mean, np.ones_like(mean)
