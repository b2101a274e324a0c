"""The user's own estimators as members."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import InputError
from causalshift.blend.members import Candidate, Rows
from causalshift.blend.training import Training
from causalshift.data.protocols import Model
from causalshift.data.scikit import clone


@dataclass(frozen=True)
class EstimatorMember:
    """The weighted mean of what some fits of one estimator predict."""

    models: list[Model]
    shares: Floats  # (len(models),)
    units: Floats  # (k,) by which the blend divides y

    def mean(self, rows: Rows) -> Floats:
        """The mean (n, k) of y for an exposure of 1, in the blend's units."""
        return np.tensordot(self.shares, [model.predict_mean(rows.X) for model in self.models], axes=1) / self.units


def extra(training: Training) -> list[Candidate]:
    """Each estimator in `extra`, fitted to the user's own y and weights."""
    return [_candidate(training, name, template) for name, template in training.settings.extra.items()]


def _candidate(training: Training, name: str, template: Model) -> Candidate:
    fit = partial(_fit, training, name, template)
    models = [fit(fold.training) for fold in training.folds]

    def final() -> EstimatorMember:
        fits = [*models, fit(np.arange(len(training.rows)))] if training.refits else models
        used = np.flatnonzero(training.shares)
        return EstimatorMember([fits[place] for place in used], training.shares[used], training.units)

    return Candidate(name, [EstimatorMember([model], np.ones(1), training.units) for model in models], final)


def _fit(training: Training, name: str, template: Model, rows: Integers) -> Model:
    try:
        return clone(template).fit_dataset(training.rows.subset(rows))
    except InputError as error:
        raise InputError(f"extra[{name!r}] could not be fitted: {error}") from error
