"""With many labels, an environment gets trees of its own for what the basis cannot follow."""

from dataclasses import replace

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.threads import serial_blas
from causalshift.calibration.predictors import Predictors
from causalshift.data.dataset import to_environments
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Outcome
from causalshift.models.trees.boosting import boost_folds
from causalshift.models.trees.forest import Forest
from causalshift.models.trees.problem import TreeProblem, TreeSettings, threads_for
from causalshift.validation.plan import row_folds

FEWEST_FOR_TREES = 300
_TREES = TreeSettings(random_thresholds=True, least_rows=10, l2=5, rounds=500, patience=20)
_FOLDS = 4
_MOST_SCORES = 20


def grow_own_trees(
    outcome: Outcome, predictors: Predictors, X: Matrix, y: Floats, scores: Floats
) -> tuple[Forest | None, Floats]:
    """Trees that add to the raw `scores` (r, s) for as long as held-out rows gain, and those rows' scores with them."""
    if not len(predictors.positions) or scores.shape[1] > _MOST_SCORES:
        return None, scores
    problem = TreeProblem(predictors.design(predictors.values(X)), y, outcome, to_environments(None, len(y)))
    settings = replace(_TREES, threads=threads_for(len(y)))
    with serial_blas:
        boosted = boost_folds(problem, row_folds(len(y), _FOLDS), 1, settings, [scores] * _FOLDS)
    if not boosted.rounds:
        return None, scores
    held_out = np.empty_like(scores)
    held_out[boosted.scores.rows] = boosted.scores.predictions
    return Forest.weighted_sum(boosted.forests, np.full(_FOLDS, 1 / _FOLDS)), held_out
