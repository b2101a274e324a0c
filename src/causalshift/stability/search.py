"""The search for the predictors whose link to y the environments disturb.

A predictor can be judged only beside others that are stable. So a stepwise search first finds a set that predicts well
and alike in all environments (as in Fan et al. 2024). Then each predictor is tried beside that set, which changes until
it holds just those that pass.
"""

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.threads import serial_blas
from causalshift.data.dataset import Dataset
from causalshift.data.protocols import Outcome
from causalshift.stability.heterogeneity import NEGLIGIBLE, departures, heterogeneity
from causalshift.stability.regression import Subset, SubsetRegression
from causalshift.stability.sample import Sample, draw_sample
from causalshift.stability.trial import Trial

LEVEL = 0.05
_PENALTY = 30  # on heterogeneity, against the log risk: at 10 more consequences stay, and at 100 more causes go
_REDUNDANT = 0.02  # the gain below which the others say all that a predictor has to say
_QUICK_ROWS, _QUICK_PREDICTORS = 5_000, 20
# Clear evidence. With less, ordinary tables whose environments differ in y for other reasons raise false alarms.
_CLEAR_LEVEL, _CLEAR_HARM = 0.005, 4


def unstable_predictors(data: Dataset, outcome: Outcome) -> Integers:
    """The positions, among the predictors, of those that are clearly unstable and do harm. It takes a small sample."""
    sample = draw_sample(data, outcome, _QUICK_ROWS, _QUICK_PREDICTORS)
    if sample is None:
        return np.empty(0, int)
    unstable, trials = search(SubsetRegression(sample), LEVEL)
    return sample.positions[[j for j in sorted(unstable) if _is_clear(trials[j])]]


def search(regression: SubsetRegression, level: float) -> tuple[Subset, list[Trial]]:
    """The sample's unstable predictors, and each predictor's trial beside those that are not."""
    everything = _all_predictors(regression.sample)
    with serial_blas:
        kept = min((_descend(regression, start) for start in (frozenset(), everything)), key=lambda end: end[0])[1]
        visited = set()
        while True:
            trials = [_try(regression, kept - {j}, j) for j in sorted(everything)]
            failing = frozenset(j for j in everything if trials[j].p_value < level)
            if kept in visited or failing == everything - kept:
                return failing - kept, trials
            visited.add(kept)
            if cleared := everything - kept - failing:
                kept |= cleared
            else:  # one at a time, since one unstable predictor can make the others seem so
                kept -= {min(sorted(failing & kept), key=lambda j: trials[j].p_value)}


def _try(regression: SubsetRegression, others: Subset, j: int) -> Trial:
    """A predictor that adds nothing to the others may still stand in for them in a model, so it is also tried alone."""
    beside = Trial(regression, others, j)
    if _is_clear(beside) or (beside.has_effect and beside.gain > _REDUNDANT):
        return beside
    alone = Trial(regression, frozenset(), j)
    return alone if alone.gain > _REDUNDANT and _is_clear(alone) else beside


def _is_clear(trial: Trial) -> bool:
    return trial.p_value < _CLEAR_LEVEL and trial.harm > _CLEAR_HARM


def _all_predictors(sample: Sample) -> Subset:
    return frozenset(range(len(sample.positions)))


def _descend(regression: SubsetRegression, subset: Subset) -> tuple[float, Subset]:
    """The penalised risk and the subset at which no single addition or removal helps."""
    best = _penalised_risks(regression, [subset])[0]
    while True:
        neighbours = [subset ^ {j} for j in range(len(regression.sample.positions))]
        risks = _penalised_risks(regression, neighbours)
        if not risks.min() < best - 1 / len(regression.sample.y):  # a smaller step is noise
            return best, subset
        best, subset = risks.min(), neighbours[risks.argmin()]


def _penalised_risks(regression: SubsetRegression, subsets: list[Subset]) -> Floats:
    sample = regression.sample
    fitted = regression.indexes(subsets)
    residuals = np.tile(sample.target, len(subsets)) - fitted
    risks = sample.weights @ sample.within(residuals) ** 2 + NEGLIGIBLE
    between = heterogeneity(sample, departures(sample, residuals, fitted)).sum(axis=0)
    return (np.log(risks) + _PENALTY * between).reshape(len(subsets), -1).mean(axis=1)
