"""One method's held-out predictions, and its loss in each environment."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats, Integers, Mask, means_by_code
from causalshift.base.errors import ConvergenceError, InputError
from causalshift.blend.training import response_units
from causalshift.data.baseline_hazard import BaselineHazard
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Model, Outcome
from causalshift.data.scikit import clone
from causalshift.data.wrapper import find_ability, rows_for_ability
from causalshift.estimators.blend_model import BlendModel
from causalshift.models.cox.time_course import as_counts_over_time
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.protocols import FitsMoments
from causalshift.models.refit import Refit, refit_of
from causalshift.outcomes.horizon import Horizon
from causalshift.outcomes.survival_model import baseline_of
from causalshift.validation.cross_fit import CrossFit, cross_fit
from causalshift.validation.held_out import HeldOut
from causalshift.validation.path import HasPath, ModelPath
from causalshift.validation.plan import Fold, FoldPlan


@dataclass(frozen=True)
class Scores:
    """A method, fitted to all rows and scored."""

    model: Model
    errors: pd.Series  # by environment
    held_out: CrossFit  # the means (r, k), for an exposure of 1, that those errors come from
    path: pd.DataFrame = field(default_factory=pd.DataFrame)  # environments × the values with a fit in every fold


@dataclass(frozen=True)
class Scorer:
    """Scores methods on the same folds of the same rows. With no folds, it scores the training rows."""

    data: Dataset
    outcome: Outcome
    folds: list[Fold]
    moments: Moments | None  # those of `data`, which save most linear methods their pass over the rows
    advance: Callable[[float], None]
    wanted: Mask | None = None  # the rows to score, if not all
    sample: Integers | None = None  # the rows to fit to, if not all, for the methods that pass over them
    horizon: Horizon | None = None  # at which a time to event is scored

    def blend(self, blend: BlendModel, plan: FoldPlan) -> tuple["Scorer", Scores]:
        """Fit the blend, whose own cross-fit scores it. Also a scorer for the same rows, which may be a sample."""
        found = blend.cross_fit_dataset(self.data, plan)
        if self.horizon is not None:
            found = replace(found, predictions=found.predictions * self._courses_without(found.rows))
        self.advance(1)
        wanted = np.zeros(len(self.data), bool)
        wanted[found.rows] = True
        errors = self.errors(found.predictions, self.data.subset(found.rows))
        return replace(self, wanted=wanted), Scores(blend, errors, found)

    def tuned_once(self, template: Model) -> Scores:
        """Tune a model on all rows, as the blend's members are, and keep those settings in every fold."""
        model = clone(template).fit_dataset(self._fitted_rows)
        fixed = clone(template).set_params(**model.tuned_settings())
        return self.refitted(model, refit_of(fixed, self.data, None, self.sample), np.empty(0))

    def fitted(self, template: Model) -> Model:
        """A copy of an unfitted model, fitted to all rows or to the sample."""
        model = clone(template)
        if self.moments is not None and isinstance(model, FitsMoments):
            return model.fit_moments(self.moments)
        return model.fit_dataset(self._fitted_rows)

    def nested(self, model: Model) -> Scores:
        """Score a fitted model by fitting and tuning it again without each fold, and follow its path too."""
        along = find_ability(model, HasPath) if self.outcome.quadratic and self.data.y.width == 1 else None
        grid = np.empty(0) if along is None else along.path_grid()
        return self.refitted(model, refit_of(clone(model), self.data, self.moments, self.sample), grid)

    def refitted(self, model: Model, refit: Refit, grid: Floats) -> Scores:
        """Score a fitted `model` by its refits, and along `grid` where they have a path."""

        def predict(fitted: Model, rows: Integers) -> Floats:
            X = self.data.X.subset(rows)
            predictions = np.full((len(rows), 1 + len(grid), self.data.y.width), np.nan)
            predictions[:, 0] = self.means(fitted, X)
            if (path := path_within(fitted, grid)) is not None:
                X = rows_for_ability(fitted, HasPath, X)
                for value, fit in zip(path.values, path, strict=True):
                    predictions[:, 1 + np.searchsorted(grid, value)] = fit.predict_mean(X)
            self.advance(1 / max(len(self.folds), 1))
            return predictions

        if self.folds:
            found = cross_fit(self.folds, refit.fit, predict, wanted=self.wanted)
        else:
            every_row = np.arange(len(self.data))
            found = CrossFit(every_row, predict(model, every_row))
        if not np.isfinite(found.predictions[:, 0]).all():
            raise InputError("It predicts NaN or infinity in a held-out environment.")
        rows = self.data.subset(found.rows)
        errors = [self.errors(found.predictions[:, j], rows) for j in range(1 + len(grid))]
        path = pd.DataFrame(dict(zip(grid.tolist(), errors[1:], strict=True))).dropna(axis=1)
        return Scores(model, errors[0], CrossFit(found.rows, found.predictions[:, 0]), path)

    def means(self, model: Model, X: Matrix) -> Floats:
        """A model's predictions (n, k) for an exposure of 1. Hazards are on the data's baseline at the horizon."""
        means, baseline = model.predict_mean(X), model.columns_.baseline
        return means if baseline is None else means * self._relative(baseline, X)

    def held_out(self, means: Floats, rows: Dataset) -> HeldOut:
        """The rows with such predictions, as they are scored."""
        if self.horizon is None:
            return HeldOut.of(rows, rows.expected(means), np.ones_like(means))
        assert rows.times is not None
        risks = baseline_of(self.data.columns).risks(rows.X, means, [self.horizon.time])
        y = np.column_stack([rows.times, rows.y.take()])
        return HeldOut(y, risks, np.ones_like(risks), rows.environments, rows.weights, horizon=self.horizon)

    def errors(self, means: Floats, rows: Dataset) -> pd.Series:
        """The mean loss of such predictions, in each environment of `rows` whose follow-up reaches any horizon."""
        losses = means_by_code(rows.environments.codes, self.losses(means, rows), rows.weights)
        errors = pd.Series(losses, pd.Index(rows.environments.labels, name="environment"))
        if self.horizon is None:
            return errors
        self.horizon.check_reached(losses)
        return errors.dropna()

    def losses(self, means: Floats, rows: Dataset) -> Floats:
        """Each row's loss (n,), for such predictions."""
        if self.horizon is not None:
            scored = self.held_out(means, rows)
            happened, factors = self.horizon.as_classes(scored.y, rows.environments.codes, rows.weights)
            return factors * (happened - scored.mean[:, 0]) ** 2
        return self.outcome.loss(rows.y.take() / self._units, rows.expected(means) / self._units)

    def _courses_without(self, rows: Integers) -> Floats:
        """The factors (r, 1) on the blend's hazards in some rows, from baselines that did not see their environment."""
        found = cross_fit(
            self.folds,
            lambda fold: baseline_of(as_counts_over_time(self.data.subset(fold.training)).columns),
            lambda baseline, own: self._relative(baseline, self.data.X.subset(own)),
        )
        factors = np.ones((len(self.data), 1))
        factors[found.rows] = found.predictions
        return factors[rows]

    def _relative(self, baseline: BaselineHazard, X: Matrix) -> Floats:
        assert self.horizon is not None
        own, common = (
            each.cumulative(X, np.array([[self.horizon.time]])) for each in (baseline, baseline_of(self.data.columns))
        )
        return own / np.maximum(common, np.finfo(float).tiny)

    @cached_property
    def _fitted_rows(self) -> Dataset:
        return self.data if self.sample is None else self.data.subset(self.sample)

    @cached_property
    def _units(self) -> Floats:
        return response_units(self.data.y.take(), self.outcome)


def path_within(model: Model, values: Floats) -> ModelPath[Model] | None:
    """The model's path over those of `values` at which it exists; None if it has none, or the solver fails."""
    along = find_ability(model, HasPath)
    if len(values) and along is not None and len(values := np.intersect1d(values, along.path_grid())):
        with suppress(ConvergenceError):
            return along.path(values)
    return None
