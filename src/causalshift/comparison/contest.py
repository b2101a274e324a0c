"""Every method, fitted and scored on the same held-out rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import ConvergenceError, InputError
from causalshift.base.labels import Label, find_label
from causalshift.base.progress import progress
from causalshift.blend.estimator_members import ExtraFailed
from causalshift.blend.training import cross_fitted_rows
from causalshift.comparison.candidates import BLEND, BOOSTING, Conditions, linear_candidates
from causalshift.comparison.scoring import Scorer, Scores
from causalshift.data.dataset import Dataset
from causalshift.data.gaps import column_means, fill_gaps, has_gaps
from causalshift.data.protocols import Model, Outcome
from causalshift.estimators.blend import BlendClassifier, BlendRegressor
from causalshift.estimators.blend_model import BlendModel
from causalshift.estimators.blend_survival import BlendSurvival
from causalshift.models.adapter import as_given
from causalshift.models.imputed import Imputed
from causalshift.models.linear.grouping import compact_moments
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.reference import find_reference
from causalshift.models.refit import QUICK_FOLDS
from causalshift.models.trees.estimators import BoostedClassifier, BoostedRegressor
from causalshift.outcomes.horizon import Horizon
from causalshift.validation.folds import FEWEST_HELD_OUT
from causalshift.validation.plan import FOLDS, Fold, FoldPlan


@dataclass(frozen=True)
class Contest:
    """The rows, and the rules by which methods meet on them."""

    data: Dataset
    outcome: Outcome
    named_reference: Any
    linear_only: bool
    neural: bool
    most_folds: int | None = None  # if the user chose them
    horizon: Horizon | None = None

    @cached_property
    def fill(self) -> Floats:
        """What stands in the gaps of X (p,), for the methods that need complete rows."""
        return column_means(self.data.X, self.data.weights)

    @cached_property
    def sampled_data(self) -> Dataset:
        """The rows on which methods that pass over them are compared."""
        return self.data if self.sample is None else self.data.subset(self.sample)

    @cached_property
    def moments(self) -> Moments | None:
        """Those of all rows, gaps filled, where y is continuous and rows outnumber columns."""
        if not self.outcome.quadratic or self.data.X.width >= len(self.data):
            return None
        return compact_moments(replace(self.data, X=fill_gaps(self.data.X, self.fill)), self.named_reference)

    @cached_property
    def reference(self) -> Label | None:
        """The environment that is never held out: the one named or, among linear methods, the one that varies least.

        A user who chooses the folds expects every other environment in them, so DRIG then picks its own in each fold.
        """
        labels, moments = self.data.environments.labels, self.moments
        if self.named_reference is not None:
            return labels[find_label(self.named_reference, labels, "reference")]
        if moments is None or not self.linear_only or self.most_folds:
            return None
        return labels[find_reference(moments, moments.masses / moments.masses.sum(), None)]

    @cached_property
    def candidates(self) -> list[Label]:
        """The environments that may be held out."""
        return [label for label in self.data.environments.labels if label != self.reference]

    @cached_property
    def plan(self) -> FoldPlan:
        """Who is held out, for every method and for the blend's members. The linear methods alone afford more folds."""
        if self.most_folds:
            return FoldPlan.of_rows(self.data, keep=[self.reference], most=self.most_folds, forward=self.most_folds)
        return FoldPlan.of_rows(self.data, keep=[self.reference], most=QUICK_FOLDS if self.linear_only else FOLDS)

    @cached_property
    def folds(self) -> list[Fold]:
        """The plan's folds. The linear methods alone need three environments in them."""
        too_few = self.linear_only and len(self.plan.held_out) < FEWEST_HELD_OUT
        return [] if too_few else self.plan.folds(self.data.environments)

    @cached_property
    def sample(self) -> Integers | None:
        """Of many rows, the positions of those that the methods pass over and are scored on."""
        rows = cross_fitted_rows(self.data, np.random.default_rng(0))
        return rows if len(rows) < len(self.data) else None

    @cached_property
    def conditions(self) -> Conditions:
        """What decides the linear methods' settings."""
        environments = self.data.environments
        counts = [len(np.unique(environments.codes[fold.training])) for fold in self.folds]
        fewest = min(counts, default=len(environments.labels))
        return Conditions(self.outcome, self.moments, self.reference, fewest, self.neural)

    @cached_property
    def templates(self) -> dict[str, Model]:
        """The unfitted linear and neural methods. The constant comes first, and then the pooled fit."""
        return linear_candidates(self.conditions, self.data)

    @property
    def pooled(self) -> str:
        """The name of the pooled linear fit."""
        return list(self.templates)[1]

    @cached_property
    def scorer(self) -> Scorer:
        """What scores predictions that are already made."""
        return Scorer(self.data, self.outcome, [], None, lambda _: None, horizon=self.horizon)

    def blend(self, **settings: Any) -> BlendModel | None:
        """The unfitted blend with these settings, if it takes part."""
        if self.linear_only:
            return None
        if self.outcome.censored:
            return BlendSurvival(reference=self.reference, shift=settings["shift"], ordered=settings["ordered"])
        if self.outcome.categorical:
            return BlendClassifier(reference=self.reference, **settings)
        return BlendRegressor(reference=self.reference, outcome=self.outcome.name, **settings)

    def run(
        self, blend: BlendModel | None, extras: dict[str, Model], verbose: bool | None
    ) -> tuple[dict[str, Scores], list[str]]:
        """Each method's scores, and a note on each that failed."""
        fits, scores, notes = {}, {}, []

        @contextmanager
        def noting_failure(name: str) -> Iterator[None]:
            failures = Exception if name in extras else (InputError, ConvergenceError)  # each library has its own
            try:
                yield
            except failures as error:
                if name == self.pooled:
                    raise
                notes.append(f"{name} was left out: {error}".partition("\n")[0])

        with progress("Comparing", len(self.templates) + len(extras) + 2 * (blend is not None), verbose) as advance:
            # With gaps, fill-ins are learnt inside each fold, so the moments of all rows are of no use.
            moments = self.moments if self.moments and self.moments.separate and not self._gaps else None
            wanted = None if self.sample is None else np.isin(np.arange(len(self.data)), self.sample)
            scorer = Scorer(self.data, self.outcome, self.folds, moments, advance, wanted, self.sample, self.horizon)
            for name, template in (self.templates | extras).items():
                with noting_failure(name):
                    fits[name] = scorer.fitted(self._for_these_rows(template))
            if blend is not None:
                scorer, scores[BLEND] = self._blended(
                    scorer, blend, {name: extras[name] for name in extras if name in fits}
                )
            if blend is not None and not self.outcome.censored:
                with noting_failure(BOOSTING):
                    scores[BOOSTING] = scorer.tuned_once(self._boosting())
            for name, model in fits.items():
                with noting_failure(name):
                    scores[name] = scorer.nested(model)
        return {name: scores[name] for name in (*self.templates, BOOSTING, BLEND, *extras) if name in scores}, notes

    def _blended(self, scorer: Scorer, blend: BlendModel, extras: dict[str, Model]) -> tuple[Scorer, Scores]:
        """Fit the blend with those extras that can be members. It keeps only those that got some weight."""
        if not extras:
            return scorer.blend(blend.set_params(extra=None) if blend.extra else blend, self.plan)
        members = {name: as_given(each) for name, each in extras.items()}
        try:
            found = scorer.blend(blend.set_params(extra=members), self.plan)
        except ExtraFailed as failure:
            if failure.name not in extras:
                raise
            return self._blended(scorer, blend, {name: each for name, each in extras.items() if name != failure.name})
        blend.set_params(
            extra={name: each for name, each in members.items() if blend.weights_by_regime_.loc[name].any()} or None
        )
        return found

    def _boosting(self) -> Model:
        return BoostedClassifier(gamma=1) if self.outcome.categorical else BoostedRegressor(1, self.outcome.name)

    def _for_these_rows(self, template: Model) -> Model:
        return Imputed(template) if self._gaps and not template.allows_missing() else template

    @cached_property
    def _gaps(self) -> bool:
        return has_gaps(self.data.X)
