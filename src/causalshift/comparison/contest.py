"""Every method, fitted and scored on the same held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import ConvergenceError, InputError
from causalshift.base.labels import Label, find_label
from causalshift.base.progress import progress
from causalshift.blend import training as fitting
from causalshift.comparison.candidates import BLEND, BOOSTING, Conditions, linear_candidates
from causalshift.comparison.extras import UserRows
from causalshift.comparison.scoring import Scorer, Scores
from causalshift.data.dataset import Dataset
from causalshift.data.estimator import Estimator
from causalshift.data.gaps import column_means, fill_gaps, has_gaps
from causalshift.data.protocols import Model, Outcome
from causalshift.estimators.blend import BlendClassifier, BlendRegressor
from causalshift.estimators.blend_model import BlendModel
from causalshift.estimators.calibrated import Calibrated
from causalshift.models.imputed import Imputed
from causalshift.models.linear.grouping import compact_moments
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.reference import find_reference
from causalshift.models.trees.estimators import BoostedClassifier, BoostedRegressor
from causalshift.outcomes.classes import CLASSES
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.validation.folds import FEWEST_HELD_OUT
from causalshift.validation.plan import Fold, FoldPlan


@dataclass(frozen=True)
class Contest:
    """The rows, and the rules by which methods meet on them."""

    data: Dataset
    outcome: Outcome
    named_reference: Any
    linear_only: bool
    neural: bool

    @cached_property
    def fill(self) -> Floats:
        """What stands in the gaps of X (p,), for the methods that need complete rows."""
        return column_means(self.data.X, self.data.weights)

    @cached_property
    def moments(self) -> Moments | None:
        """Those of all rows, gaps filled, where y is continuous and rows outnumber columns."""
        if self.outcome != CONTINUOUS or self.data.X.width >= len(self.data):
            return None
        return compact_moments(replace(self.data, X=fill_gaps(self.data.X, self.fill)), self.named_reference)

    @cached_property
    def reference(self) -> Label | None:
        """The environment that is never held out: the one named or, among linear methods, the one that varies least."""
        labels, moments = self.data.environments.labels, self.moments
        if self.named_reference is not None:
            return labels[find_label(self.named_reference, labels, "reference")]
        if moments is None or not self.linear_only:
            return None
        return labels[find_reference(moments, moments.masses / moments.masses.sum(), None)]

    @cached_property
    def candidates(self) -> list[Label]:
        """The environments that may be held out."""
        return [label for label in self.data.environments.labels if label != self.reference]

    @cached_property
    def folds(self) -> list[Fold]:
        """The blend's own folds. The linear methods alone can afford more, but need three environments in them."""
        folds = FoldPlan.of_rows(
            self.data, keep=[self.reference], most=10 if self.linear_only else fitting.FOLDS
        ).folds(self.data.environments)
        return [] if self.linear_only and sum(len(fold.labels) for fold in folds) < FEWEST_HELD_OUT else folds

    @cached_property
    def sample(self) -> Integers | None:
        """Of many rows, the positions of those that the methods pass over and are scored on."""
        rows = fitting.cross_fitted_rows(self.data, np.random.default_rng(0))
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
        return {
            name: self._for_these_rows(each) for name, each in linear_candidates(self.conditions, self.data).items()
        }

    @property
    def pooled(self) -> str:
        """The name of the pooled linear fit."""
        return list(self.templates)[1]

    def blend(self, **settings: Any) -> BlendModel | None:
        """The unfitted blend with these settings, if it takes part."""
        if self.linear_only:
            return None
        if self.outcome == CLASSES:
            return BlendClassifier(reference=self.reference, **settings)
        return BlendRegressor(reference=self.reference, outcome=self.outcome.name, **settings)

    def run(
        self, blend: BlendModel | None, extras: dict[str, Any], user: UserRows, verbose: bool | None
    ) -> tuple[dict[str, Scores], list[str]]:
        """Each method's scores, and a note on each that failed."""
        scores, notes = {}, []
        with progress("Comparing", len(self.templates) + len(extras) + 2 * (blend is not None), verbose) as advance:
            # With gaps, fill-ins are learnt inside each fold, so the moments of all rows are of no use.
            moments = self.moments if self.moments and self.moments.separate and not self._gaps else None
            wanted = None if self.sample is None else np.isin(np.arange(len(self.data)), self.sample)
            scorer = Scorer(self.data, self.outcome, self.folds, moments, advance, wanted=wanted, sample=self.sample)
            entrants: dict[str, Callable[[], Scores]] = {}
            if blend is not None:
                scorer, blended = scorer.blend(blend)
            for name, template in self.templates.items():
                entrants[name] = partial(scorer.own, template)
            if blend is not None:
                entrants |= {BOOSTING: partial(scorer.tuned_once, self._boosting()), BLEND: lambda: blended}
            for name, estimator in extras.items():
                entrants[name] = partial(self._extra, scorer, estimator, user)
            for name, score in entrants.items():
                try:
                    scores[name] = score()
                except (InputError, ConvergenceError) as error:
                    if name == self.pooled:
                        raise
                    notes.append(f"{name} was left out: {error}")
        return scores, notes

    def _extra(self, scorer: Scorer, estimator: Any, user: UserRows) -> Scores:
        if isinstance(estimator, Estimator) and not isinstance(estimator, Calibrated):
            return scorer.own(self._for_these_rows(estimator))
        try:
            return scorer.foreign(user.refit(estimator, self.data))
        except (ValueError, TypeError) as error:  # how scikit-learn's estimators refuse gaps or text
            raise InputError(str(error).partition("\n")[0]) from error

    def _boosting(self) -> Model:
        return BoostedClassifier(gamma=1) if self.outcome == CLASSES else BoostedRegressor(1, self.outcome.name)

    def _for_these_rows(self, template: Model) -> Model:
        return Imputed(template) if self._gaps and not template.allows_missing() else template

    @cached_property
    def _gaps(self) -> bool:
        return has_gaps(self.data.X)
