"""What the boosted regressor and classifier share."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.base.settings import check_count, check_number, check_seed, check_tunable
from causalshift.base.threads import serial_blas, thread_count
from causalshift.data.dataset import Dataset, check_environments
from causalshift.data.estimator import OVERFLOW
from causalshift.data.protocols import Fact
from causalshift.data.schema import Columns
from causalshift.models.linear.statistics import DiagnosableModel, TrainingStatistics, statistics_of
from causalshift.models.linear.tuning import gamma_fact
from causalshift.models.trees.boosting import boost
from causalshift.models.trees.design import TreeDesign
from causalshift.models.trees.forest import Forest
from causalshift.models.trees.problem import TreeProblem, TreeSettings
from causalshift.models.trees.tuning import Tuning, tune
from causalshift.outcomes.classifier import check_several_classes
from causalshift.validation.rule import HeldOutRisks

_MOST_LEAVES = 1024
_ROWS_FOR_THREADS = 5_000  # below it, threads gain little, and stall each other badly on a busy machine


@dataclass(frozen=True)
class BoostedFit:
    """The result of a fit."""

    columns: Columns
    rows: dict[Label, int]
    forest: Forest
    tuning: Tuning
    statistics: TrainingStatistics


class BoostedModel(DiagnosableModel[BoostedFit]):
    """Boosted trees with the anchor penalty, for any outcome."""

    gamma: float | str
    n_estimators: int | str
    max_depth: int | None
    random_state: Any
    learning_rate: float

    @property
    def gamma_(self) -> float:
        """The γ in use."""
        return self._fitted.tuning.gamma

    @property
    def n_estimators_(self) -> int:
        """The number of rounds. Each grows one tree for each response, or for each of more than two classes."""
        return self._fitted.tuning.rounds

    @property
    def held_out_(self) -> HeldOutRisks | None:
        """The risks that gamma="auto" chose by; `.summary()` gives a table."""
        return self._fitted.tuning.held_out

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the gains of all splits, a categorical one counting once."""
        return self._fitted.forest.importances()

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the estimator."""
        gamma, settings = check_tunable("gamma", self.gamma), self._tree_settings()
        if len(data) < _ROWS_FOR_THREADS:
            settings = replace(settings, threads=1)
        data.check_finite(gaps=True)
        if gamma not in (None, 1) and data.anchors is None:
            check_environments(data.environments.counts)
        check_several_classes(data.columns)
        with serial_blas:  # whose idle threads would spin on the cores that LightGBM needs
            statistics = statistics_of(data)
            problem = TreeProblem.of(data, self.outcome_)
            tuning = tune(data, problem, gamma, settings)
            forest = boost(problem, tuning.gamma, replace(settings, rounds=tuning.rounds))
        self._record = BoostedFit(data.columns, data.environments.rows, forest, tuning, statistics)
        return self

    def predict_mean(self, X: Any) -> Floats:
        """Predict the mean (n, k) of y for each row of X (n, p): numbers, counts per unit or probabilities."""
        matrix = self._design(X)
        design = TreeDesign(matrix)
        if design.has_infinity():
            matrix.check_finite(self.coef_names_, gaps=True)
        scores = self._fitted.forest.predict(design.values)
        if not np.isfinite(scores).all():
            raise InputError(OVERFLOW)
        return self.outcome_.inverse_link(scores)

    def tuned_settings(self) -> dict[str, Any]:
        """Return γ and the number of rounds in use, by name."""
        return {"gamma": self.gamma_, "n_estimators": self.n_estimators_}

    def _tree_settings(self) -> TreeSettings:
        learning_rate = check_number("learning_rate", self.learning_rate, 1)
        if learning_rate == 0:
            raise InputError("learning_rate must be above 0. The default is 0.1.")
        settings = TreeSettings(learning_rate=learning_rate, seed=check_seed(self.random_state), threads=thread_count())
        if self.max_depth is not None:
            depth = check_count("max_depth", self.max_depth)
            settings = replace(settings, max_depth=depth, leaves=min(2**depth, _MOST_LEAVES))
        if check_tunable("n_estimators", self.n_estimators) is None:
            return settings
        return replace(settings, rounds=check_count("n_estimators", self.n_estimators, least=0), patience=None)

    def _facts(self) -> dict[str, Fact]:
        gamma = gamma_fact(self.gamma_, untuned=self.gamma == "auto" and self.held_out_ is None)
        rounds = "rounds of boosting" if self.n_estimators_ else "no trees, so every prediction is the same"
        return {"gamma": gamma, "n_estimators": Fact(self.n_estimators_, rounds)}
