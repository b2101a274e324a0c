"""The ways of fitting one of our models again without a fold of environments."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from causalshift.base.arrays import Floats, Integers, Mask
from causalshift.base.labels import Label, find_label
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Matrix
from causalshift.data.methods import method_of
from causalshift.data.protocols import Model, Predictor
from causalshift.data.scikit import clone
from causalshift.models.linear.adaptive import AdaptiveDRIG
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.protocols import FitsMoments
from causalshift.models.linear.tuning import group_folds
from causalshift.validation.folds import affordable_folds, random_ranks
from causalshift.validation.plan import Fold, FoldPlan

_SLOW_FOLDS = 4
_MOST_REHEARSALS = 50


class Refit(Protocol):
    """What `cross_fit` needs of a model and its training rows."""

    def folds(self, candidates: list[Label]) -> list[Fold]:
        """Folds of the environments that may be held out, as many as this kind of fit can afford."""

    def fit(self, fold: Fold) -> Predictor:
        """A fit that has not seen the fold."""

    def inputs(self, rows: Integers) -> Any:
        """Some rows of X, as that fit takes them."""


@dataclass(frozen=True)
class RowRefit:
    """Fits a copy of `template` to the other rows."""

    template: Model
    data: Dataset

    def folds(self, candidates: list[Label]) -> list[Fold]:
        """Up to ten folds, or four for a slow method."""
        method = method_of(self.template)
        most = _SLOW_FOLDS if method and (method.neural or method.option == "blend") else 10
        return FoldPlan.of_rows(self.data, keep=set(self.data.environments.labels) - set(candidates), most=most).folds(
            self.data.environments
        )

    def fit(self, fold: Fold) -> Model:
        """A fit that has not seen the fold."""
        return clone(self.template).fit_dataset(self.data.subset(fold.training))

    def inputs(self, rows: Integers) -> Matrix:
        """Some rows of X."""
        return self.data.X.subset(rows)


@dataclass(frozen=True)
class SampleRefit(RowRefit):
    """Fits to those of the other rows that are in a sample."""

    sample: Integers

    def fit(self, fold: Fold) -> Model:
        """A fit that has not seen the fold."""
        return clone(self.template).fit_dataset(self.data.subset(self.sample[fold.within(self.sample).training]))


@dataclass(frozen=True)
class MomentRefit(RowRefit):
    """Fits to the other environments' moments, with no pass over the rows. So `data` may be a sample of them."""

    moments: Moments

    def folds(self, candidates: list[Label]) -> list[Fold]:
        """Up to twenty folds, or four if the columns are many. Environments that share a scatter stay together."""
        moments, wanted = self.moments, set(candidates)
        is_candidate = np.array([label in wanted for label in moments.labels])
        folds, most = [], affordable_folds(moments.columns.features.width)
        for groups in group_folds(moments, np.unique(moments.groups[is_candidate]), most):
            members = np.flatnonzero(np.isin(moments.groups, groups) & is_candidate)
            folds.append(Fold.of(self.data.environments, [moments.labels[i] for i in members]))
        return folds

    def fit(self, fold: Fold) -> Model:
        """A fit that has not seen the fold."""
        held_out = set(fold.labels)
        groups = self.moments.groups[[label in held_out for label in self.moments.labels]]
        model = clone(self.template)
        assert isinstance(model, FitsMoments)
        return model.fit_moments(self.moments.select(np.setdiff1d(self.moments.groups, groups)))


@dataclass(frozen=True)
class AdaptiveRefit(RowRefit):
    """Lets each environment play adaptive DRIG's target, with as many labels as the real one but at most half."""

    template: AdaptiveDRIG

    @cached_property
    def _y(self) -> Floats:
        return self.data.y.take()

    @cached_property
    def _in_target(self) -> Mask:
        environments = self.data.environments
        return environments.codes == find_label(self.template.adapt_to, environments.labels, "target adapt_to")

    def folds(self, candidates: list[Label]) -> list[Fold]:
        """One fold for each of up to 50 environments, holding the rows whose y is hidden."""
        environments = self.data.environments
        labelled = np.count_nonzero(~np.isnan(self._y[self._in_target]))
        shown = np.minimum(labelled, np.ceil(environments.counts / 2))
        hidden = random_ranks(environments.codes, np.random.default_rng(0)) >= shown[environments.codes]
        step = math.ceil(len(candidates) / _MOST_REHEARSALS)
        whole = [Fold.of(environments, [label]) for label in candidates[::step]]
        return [Fold(fold.labels, fold.rows[hidden[fold.rows]], fold.total) for fold in whole]

    def fit(self, fold: Fold) -> Model:
        """A fit for the fold's environment, without the real target and without the hidden y."""
        y = self._y.copy()
        y[fold.rows] = np.nan
        rows = self.data.with_response(y).subset(np.flatnonzero(~self._in_target))
        return clone(self.template).set_params(adapt_to=fold.labels[0]).fit_dataset(rows)


def refit_of(template: Model, data: Dataset, moments: Moments | None, sample: Integers | None = None) -> RowRefit:
    """The cheapest way to refit an unfitted `template`. `moments`, if given, are those of all training rows.

    A method that has to pass over the rows keeps to those in `sample`, if there is one.
    """
    if isinstance(template, AdaptiveDRIG):
        return AdaptiveRefit(template, data)
    if moments is not None and isinstance(template, FitsMoments) and data.time_order is None:
        return MomentRefit(template, data, moments)
    return RowRefit(template, data) if sample is None else SampleRefit(template, data, sample)
