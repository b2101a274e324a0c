"""γ and the number of rounds, chosen on held-out environments."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, means_by_code
from causalshift.base.errors import InputError
from causalshift.data.dataset import Dataset
from causalshift.models.trees.boosting import boost_folds
from causalshift.models.trees.problem import TreeProblem, TreeSettings
from causalshift.validation.cross_fit import CrossFit, tuning_folds
from causalshift.validation.folds import FEWEST_HELD_OUT
from causalshift.validation.hold_out import risks_along
from causalshift.validation.plan import Fold
from causalshift.validation.rule import HeldOutRisks, choose

GAMMAS = (1.0, 4.0, 16.0, 64.0)


@dataclass(frozen=True)
class Tuning:
    """γ and the rounds, with the risks by which γ was chosen, if it was."""

    gamma: float
    rounds: int
    held_out: HeldOutRisks | None = None


def tune(data: Dataset, problem: TreeProblem, gamma: float | None, settings: TreeSettings) -> Tuning:
    """Choose γ if it is None, and the rounds if the settings have a patience."""
    if gamma is None and len(data.environments.labels) < FEWEST_HELD_OUT:
        gamma = 1.0
    if gamma is not None and settings.patience is None:
        return Tuning(gamma, settings.rounds)
    if len(data) == 1:
        raise InputError('n_estimators="auto" holds rows out, and there is only 1 sample. Fit on more rows.')
    folds = tuning_folds(data)
    held_out: HeldOutRisks | None = None
    rounds: dict[float, int] = {}
    if gamma is None:
        gamma, held_out, rounds = _choose_gamma(problem, folds, settings)
    if settings.patience is None:
        return Tuning(gamma, settings.rounds, held_out)
    if gamma not in rounds:
        rounds[gamma] = boost_folds(problem, folds, gamma, settings).rounds
    return Tuning(gamma, rounds[gamma], held_out)


def _choose_gamma(
    problem: TreeProblem, folds: list[Fold], settings: TreeSettings
) -> tuple[float, HeldOutRisks | None, dict[float, int]]:
    """γ, the risks along the grid, and the rounds at each value tried. It goes on only while the choice moves."""
    codes = np.unique(np.concatenate([problem.environments.codes[fold.rows] for fold in folds]))
    labels = [problem.environments.labels[code] for code in codes]
    choices, rounds = [], {}

    def risks_at(gamma: float) -> Floats:
        boosted = boost_folds(problem, folds, gamma, settings)
        rounds[gamma] = boosted.rounds
        return _risks(problem, boosted.scores)[codes]

    def settled(held_out: HeldOutRisks) -> bool:
        choices.append(choose(held_out))
        return len(choices) > 1 and choices[-1] == choices[-2]

    held_out = risks_along(np.array(GAMMAS), labels, map(risks_at, GAMMAS), neutral=1.0, enough=settled)
    return 1.0 if held_out is None else choose(held_out), held_out, rounds


def _risks(problem: TreeProblem, scores: CrossFit) -> Floats:
    """The mean held-out loss of each environment. Several responses count alike, whatever their units."""
    rows = scores.rows
    y, mean = problem.y[rows], problem.outcome.inverse_link(scores.predictions)
    if problem.exposure is not None:
        mean = mean * problem.exposure[rows, None]
    if problem.loss.quadratic:
        scales = problem.units / np.sqrt(np.mean(problem.units**2))
        y, mean = y / scales, mean / scales
    weights = None if problem.weights is None else problem.weights[rows]
    return means_by_code(problem.environments.codes[rows], problem.outcome.loss(y, mean), weights)
