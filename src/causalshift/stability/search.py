"""The search for the predictors whose link to y the environments disturb.

A predictor can be judged only beside others that are stable. So a stepwise search first finds a set whose residuals are
alike in all environments (as in Pfister et al. 2021). Then each predictor is tried beside that set, which changes
until it holds just those that pass.
"""

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.threads import serial_blas
from causalshift.data.dataset import Dataset
from causalshift.data.protocols import Outcome
from causalshift.stability.heterogeneity import NEGLIGIBLE, heterogeneity, invariant_departures
from causalshift.stability.regression import Subset, SubsetRegression
from causalshift.stability.sample import Sample, draw_sample
from causalshift.stability.trial import Trial

SIGNIFICANCE = 0.05
_RISK_WEIGHT, _SIZE_WEIGHT = 0.2, 0.03  # with more on the risk, consequences whose shifts nearly cancel win
_MOST_TRIMMED = 5
_REDUNDANT = 0.02  # the gain below which the others say all that a predictor has to say
_COINCIDENCES = 2  # at 1, fewer causes are blamed for shifts of y itself, and more consequences are missed
_QUICK_ROWS, _QUICK_PREDICTORS = 5_000, 20
# Clear evidence. With less, ordinary tables whose environments differ in y for other reasons raise false alarms.
_CLEAR_LEVEL, _CLEAR_HARM, _CLEAR_COINCIDENCES = 0.005, 4, 0.1
# Of y's variance. With less left over, the residuals are the regression's own error of shape, and show no disturbance.
_LEAST_RISK = 0.005


def unstable_predictors(data: Dataset, outcome: Outcome) -> Integers:
    """The positions, among the predictors, of those that are clearly unstable and do harm. It takes a small sample."""
    sample = draw_sample(data, outcome, _QUICK_ROWS, _QUICK_PREDICTORS)
    if sample is None:
        return np.empty(0, int)
    unstable, trials = search(SubsetRegression(sample), SIGNIFICANCE)
    clear = [j for j in sorted(unstable) if _is_clear(trials[j]) and _coincidences(trials, j) < _CLEAR_COINCIDENCES]
    return sample.positions[[j for j in clear if trials[j].risk > _LEAST_RISK]]


def search(regression: SubsetRegression, level: float) -> tuple[Subset, list[Trial]]:
    """The sample's unstable predictors, and each predictor's trial beside those that are not."""
    everything = _all_predictors(regression.sample)
    with serial_blas:
        kept = min((_descend(regression, start) for start in _starts(regression)), key=lambda end: end[0])[1]
        visited = set()
        while True:
            trials = [_try(regression, kept - {j}, j) for j in sorted(everything)]
            failing = frozenset(j for j in everything if trials[j].p_value < level)
            if kept in visited or failing == everything - kept:
                return frozenset(j for j in failing - kept if _coincidences(trials, j) < _COINCIDENCES), trials
            visited.add(kept)
            if cleared := everything - kept - failing:
                kept |= cleared
            else:  # one at a time, since one unstable predictor can make the others seem so
                kept -= {min(sorted(failing & kept), key=lambda j: trials[j].p_value)}


def _starts(regression: SubsetRegression) -> list[Subset]:
    """None, all, and all but the best single predictors. Those are often consequences, whose shifts can cancel."""
    everything = _all_predictors(regression.sample)
    risks = _fits(regression, [frozenset({j}) for j in sorted(everything)])[0]
    ranked = np.argsort(risks, kind="stable").tolist()
    trimmed = [everything - set(ranked[:count]) for count in range(1, _MOST_TRIMMED + 1)]
    return [frozenset(), everything, trimmed[_criterion(regression, trimmed).argmin()]]


def _try(regression: SubsetRegression, others: Subset, j: int) -> Trial:
    """A predictor that adds nothing to the others may still stand in for them in a model, so it is also tried alone."""
    beside = Trial(regression, others, j)
    if _is_clear(beside) or (beside.has_effect and beside.gain > _REDUNDANT):
        return beside
    alone = Trial(regression, frozenset(), j)
    return alone if alone.gain > _REDUNDANT and _is_clear(alone) else beside


def _is_clear(trial: Trial) -> bool:
    return trial.p_value < _CLEAR_LEVEL and trial.harm > _CLEAR_HARM


def _coincidences(trials: list[Trial], j: int) -> float:
    """How many of the shifted predictors would seem to do as much harm as this one, by coincidence."""
    return trials[j].p_coincidence * max(sum(trial.has_effect and trial.is_shifted for trial in trials), 1)


def _all_predictors(sample: Sample) -> Subset:
    return frozenset(range(len(sample.positions)))


def _descend(regression: SubsetRegression, subset: Subset) -> tuple[float, Subset]:
    """The criterion and the subset at which no single addition or removal helps."""
    best = _criterion(regression, [subset])[0]
    while True:
        neighbours = [subset ^ {j} for j in range(len(regression.sample.positions))]
        values = _criterion(regression, neighbours)
        if not values.min() < best:
            return best, subset
        best, subset = values.min(), neighbours[values.argmin()]


def _criterion(regression: SubsetRegression, subsets: list[Subset]) -> Floats:
    """Mostly the log variance of an environment's departure. Of subsets alike in that, a small one that fits wins."""
    risks, between = _fits(regression, subsets)
    sizes = np.array([len(subset) for subset in subsets])
    return np.log(between + 1 / regression.sample.sizes.mean()) + _RISK_WEIGHT * np.log(risks) + _SIZE_WEIGHT * sizes


def _fits(regression: SubsetRegression, subsets: list[Subset]) -> tuple[Floats, Floats]:
    """Each subset's risk within environments, and the heterogeneity of its residuals, as means over the responses."""
    sample = regression.sample
    fitted = regression.indexes(subsets)
    residuals = np.tile(sample.target, len(subsets)) - fitted
    risks = sample.weights @ sample.within(residuals) ** 2 + NEGLIGIBLE
    between = heterogeneity(sample, invariant_departures(sample, residuals, fitted)).sum(axis=0)
    return risks.reshape(len(subsets), -1).mean(axis=1), between.reshape(len(subsets), -1).mean(axis=1)
