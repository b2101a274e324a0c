"""The ways of fitting a model again without a fold of environments, and how many folds each can afford."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalshift.base.arrays import Floats, Integers, Mask
from causalshift.base.labels import Label, find_label
from causalshift.data.dataset import Dataset
from causalshift.data.methods import method_of
from causalshift.data.protocols import Model
from causalshift.data.sampling import random_ranks
from causalshift.data.scikit import clone
from causalshift.models.linear.adaptive import AdaptiveDRIG
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.protocols import FitsMoments
from causalshift.models.linear.tuning import group_plan
from causalshift.validation.plan import FOLDS, Fold, FoldPlan, Split

QUICK_FOLDS = 10
_MOST_TARGETS = 50


@dataclass(frozen=True)
class Refit:
    """Fits a copy of `template` to the other rows or, if there is a `sample`, to those of them that are in it."""

    template: Model
    data: Dataset
    sample: Integers | None

    def fit(self, fold: Fold) -> Model:
        """A fit that has not seen the fold."""
        rows = fold.training if self.sample is None else self.sample[fold.within(self.sample).training]
        return clone(self.template).fit_dataset(self.data.subset(rows))

    def unseen(self, fold: Fold) -> Fold:
        """The part of a fold that the fit must do without, which is all of it unless the model adapts to it."""
        return fold


@dataclass(frozen=True)
class MomentRefit(Refit):
    """Fits to the other environments' moments, with no pass over the rows. So `data` may be a sample of them."""

    moments: Moments

    def fit(self, fold: Fold) -> Model:
        """A fit that has not seen the fold."""
        held_out = set(fold.labels)
        groups = self.moments.groups[[label in held_out for label in self.moments.labels]]
        model = clone(self.template)
        assert isinstance(model, FitsMoments)
        return model.fit_moments(self.moments.select(np.setdiff1d(self.moments.groups, groups)))


@dataclass(frozen=True)
class AdaptiveRefit(Refit):
    """Lets each environment play adaptive DRIG's target, with as many labels as the real one but at most half."""

    template: AdaptiveDRIG

    @cached_property
    def _y(self) -> Floats:
        return self.data.y.take()

    @cached_property
    def _in_target(self) -> Mask:
        environments = self.data.environments
        return environments.codes == find_label(self.template.adapt_to, environments.labels, "target adapt_to")

    @cached_property
    def _hidden(self) -> Mask:
        environments = self.data.environments
        labelled = np.count_nonzero(~np.isnan(self._y[self._in_target]))
        shown = np.minimum(labelled, np.ceil(environments.counts / 2))
        return random_ranks(environments.codes, np.random.default_rng(0)) >= shown[environments.codes]

    def unseen(self, fold: Fold) -> Fold:
        """The fold's rows whose y is hidden."""
        return replace(fold, rows=fold.rows[self._hidden[fold.rows]])

    def fit(self, fold: Fold) -> Model:
        """A fit for the fold's environment, without the real target and without the hidden y."""
        y = self._y.copy()
        y[fold.rows] = np.nan
        rows = self.data.with_response(y).subset(np.flatnonzero(~self._in_target))
        return clone(self.template).set_params(adapt_to=fold.labels[0]).fit_dataset(rows)


def refit_of(template: Model, data: Dataset, moments: Moments | None, sample: Integers | None = None) -> Refit:
    """The cheapest way to refit an unfitted `template`. `moments`, if given, are those of all training rows.

    A method that has to pass over the rows keeps to those in `sample`, if there is one.
    """
    if isinstance(template, AdaptiveDRIG):
        return AdaptiveRefit(template, data, None)
    if moments is not None and isinstance(template, FitsMoments) and data.time_order is None:
        return MomentRefit(template, data, None, replace(moments, time_order=None))
    return Refit(template, data, sample)


def affordable_plan(refit: Refit, candidates: Collection[Label]) -> FoldPlan:
    """A plan that holds out the `candidates`, in as many folds as this kind of fit can afford."""
    if isinstance(refit, AdaptiveRefit):
        step = math.ceil(len(candidates) / _MOST_TARGETS)
        return FoldPlan(tuple(Split((label,)) for label in list(candidates)[::step]))
    if isinstance(refit, MomentRefit):
        return _plan_of_moments(refit.moments, set(candidates))
    method = method_of(refit.template)
    most = FOLDS if method and (method.neural or method.option == "blend") else QUICK_FOLDS
    return FoldPlan.of_rows(refit.data, keep=set(refit.data.environments.labels) - set(candidates), most=most)


def _plan_of_moments(moments: Moments, candidates: set[Label]) -> FoldPlan:
    """Environments that share a scatter stay together."""
    group_of = {label: int(g) for label, g in zip(moments.labels, moments.groups, strict=True) if label in candidates}
    groups = group_plan(moments, kept=set(moments.groups.tolist()) - set(group_of.values()))
    held_out = [set(split.held_out) for split in groups.splits]
    return FoldPlan(tuple(Split(tuple(label for label, g in group_of.items() if g in each)) for each in held_out))
