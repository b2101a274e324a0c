"""What adapting gained when it was tried on the held-out environments."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.threads import map_ahead

LABELS = (0, 10, 50, 200)
_TRIALS = {10: 30, 50: 20, 200: 6}
_FEWEST_TRIALS = 4
_FEWEST_SCORED, _MOST_SCORED = 10, 200
_LEAST_ERROR_RATIO = 1e-3  # so that intervals keep a width where y can be told exactly
_LEAST_GAIN = 0.01

# For one environment: the mean loss before and after adapting, and the mean size of the errors before and after.
BeforeAfter = tuple[float, float, float, float]


@dataclass(frozen=True)
class LearningCurve:
    """One value for each number of `labels`. Where no environment had the rows for a trial, it is NaN."""

    loss_ratios: Annotated[Floats, "labels"]  # after adapting, over before; 1 where there was no gain
    error_ratios: Annotated[Floats, "labels"]  # the same for the errors' size, by which intervals narrow
    environments: Annotated[Integers, "labels"]  # how many took part
    labels: tuple[int, ...] = LABELS

    def at(self, labels: int) -> tuple[float, float]:
        """Both ratios for some number of labels, at least 1. Past the largest number that was tried, they stay put."""
        known = np.flatnonzero(self.environments[1:]) + 1
        if not len(known):
            return np.nan, 1.0
        places = np.log1p([0, *np.take(self.labels, known)])
        loss, error = (
            float(np.interp(np.log1p(labels), places, [1, *each[known]]))
            for each in (self.loss_ratios, self.error_ratios)
        )
        return loss, error


def trace_learning_curve(
    members: list[Integers],
    unlabelled: list[BeforeAfter],
    trial: Callable[[int, Integers, Integers], BeforeAfter],
    cost: int,
) -> LearningCurve:
    """Sum up the `unlabelled` trials, and run others with each number of labels.

    `trial` takes an environment's number, its rows to label and its rows to score. A higher `cost` means fewer trials.
    """
    rng = np.random.default_rng(0)
    results = [(*_ratios(unlabelled), len(unlabelled))]
    if unlabelled and not _gains_clearly(unlabelled):  # no label will tell if this step goes wrong, so it is not taken
        results = [(1.0, 1.0, len(unlabelled))]
    for labels in LABELS[1:]:
        large = [place for place, rows in enumerate(members) if len(rows) >= labels + _FEWEST_SCORED]
        chosen = list(islice(cycle(large), max(_TRIALS[labels] // cost, _FEWEST_TRIALS)))
        orders = [rng.permutation(members[place]) for place in chosen]
        jobs = [
            (place, rows[:labels], rows[labels:][:_MOST_SCORED]) for place, rows in zip(chosen, orders, strict=True)
        ]
        trials = list(map_ahead(lambda job: trial(*job), jobs))
        results.append((*_ratios(trials), len(set(chosen))))
    losses, errors, environments = map(np.array, zip(*results, strict=True))
    for each in (losses, errors):  # trials are noisy, and more labels are no worse than fewer
        each[1:] = np.minimum.accumulate(each[1:])
    return LearningCurve(losses, errors, environments)


def _gains_clearly(trials: list[BeforeAfter]) -> bool:
    """Whether the mean gain is over half of its standard error, and not slight."""
    before, after, _, _ = np.transpose(trials)
    gains = before - after
    return bool(gains.mean() > max(0.5 * gains.std() / np.sqrt(len(gains)), _LEAST_GAIN * before.mean()))


def _ratios(trials: list[BeforeAfter]) -> tuple[float, float]:
    """Of the losses and of the errors, after over before."""
    if not trials:
        return np.nan, np.nan
    before, after, errors_before, errors_after = np.sum(trials, axis=0)
    if after >= before:
        return 1.0, 1.0
    return after / before, max(errors_after / errors_before, _LEAST_ERROR_RATIO)
