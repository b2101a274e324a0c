"""The user's own estimators as members."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import InputError
from causalshift.blend.members import Candidate, Rows
from causalshift.blend.training import Training
from causalshift.data.protocols import Model
from causalshift.data.scikit import clone
from causalshift.models.imputed import Imputed


class ExtraFailed(InputError):
    """One of the user's estimators cannot be a member."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(name, message)
        self.name, self._message = name, message

    def __str__(self) -> str:
        return self._message


@dataclass(frozen=True)
class EstimatorMember:
    """The weighted mean of what some fits of one estimator predict."""

    models: list[Model]
    shares: Annotated[Floats, "models"]
    units: Annotated[Floats, "k"]  # by which the blend divides y

    def mean(self, rows: Rows) -> Floats:
        """The mean (n, k) of y for an exposure of 1, in the blend's units."""
        return np.tensordot(self.shares, [model.predict_mean(rows.X) for model in self.models], axes=1) / self.units


def extra(training: Training) -> list[Candidate]:
    """Each estimator in `extra`, fitted to the user's own y and weights."""
    return [_candidate(training, name, template) for name, template in training.settings.extra.items()]


def _candidate(training: Training, name: str, template: Model) -> Candidate:
    fit = partial(_fit, training, name, template if template.allows_missing() else Imputed(template))
    models = [fit(fold.training) for fold in training.folds]

    def final() -> EstimatorMember:
        fits = [*models, fit(np.arange(len(training.rows)))] if training.refits else models
        used = np.flatnonzero(training.shares)
        return EstimatorMember([fits[place] for place in used], training.shares[used], training.units)

    return Candidate(name, [EstimatorMember([model], np.ones(1), training.units) for model in models], final)


def _fit(training: Training, name: str, template: Model, rows: Integers) -> Model:
    try:
        return clone(template).fit_dataset(training.rows.subset(rows))
    except Exception as error:  # each library has its own
        raise ExtraFailed(name, f"extra[{name!r}] could not be fitted: {error}") from error
