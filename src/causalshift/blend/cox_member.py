"""The base learner that a time to event falls back on where events are few."""

import numpy as np

from causalshift.base.errors import ConvergenceError, InputError
from causalshift.blend.linear_members import in_basis
from causalshift.blend.members import Candidate, ScoreMember
from causalshift.blend.training import Training
from causalshift.data.dataset import Dataset
from causalshift.models.cox.fitting import fit_cox

_EVENTS_PER_COLUMN = 10  # at which Cox regression keeps half of the weight: the usual rule for fitting one at all


def cox(training: Training) -> list[Candidate]:
    """Ridge Cox regression. With few events for each column, held-out losses are too noisy to displace it."""
    columns = training.expansions.width_of("straight")
    if not training.outcome.censored or not columns:
        return []
    data = in_basis(training, "straight")

    def fitted(rows: Dataset) -> ScoreMember:
        line = fit_cox(rows).line
        return ScoreMember(training.outcome, "straight", np.vstack([line.intercept, line.coef]))

    try:
        by_fold, whole = [fitted(data.subset(fold.training)) for fold in training.sample_folds], fitted(data)
    except (InputError, ConvergenceError):
        return []  # such as a fold without any event
    reserved = 1 / (1 + float(data.y.take().sum()) / columns / _EVENTS_PER_COLUMN)
    return [Candidate("Cox", by_fold, lambda: whole, reserved=reserved)]
