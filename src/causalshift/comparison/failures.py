"""What went wrong in a comparison: on the test data, or against the constant.

One test serves throughout. A figure fails if it is past what can be tolerated, and a one-sided test at 5% says that
chance does not explain its gap to what was promised.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from causalshift.base.arrays import Floats, shares_by_code
from causalshift.base.display import number
from causalshift.calibration.loss_forecast import LEVEL
from causalshift.comparison.candidates import CONSTANT
from causalshift.comparison.expectations import SIGNIFICANCE, effective_sizes, undercovered
from causalshift.comparison.wording import environment_listing, intervals_or_sets, subject
from causalshift.data.dataset import Dataset

if TYPE_CHECKING:
    from causalshift.comparison.result import Comparison

_FAR_OVER = 1.5  # times the held-out loss; a root mean squared error is then 22% larger
_SLIM = 0.05  # a lead over the constant, as a share of its loss


class SamplingErrors(NamedTuple):
    """The standard errors, from the sampling of rows, of two means over the test environments."""

    loss: float  # the recommended method's
    lead: float  # the constant's loss less that one

    @classmethod
    def of(cls, losses: Floats, constant: Floats, rows: Dataset) -> "SamplingErrors":
        """From each test row's loss (n,) under the recommended method and under the constant."""
        shares = shares_by_code(rows.environments.codes, rows.weights) / len(rows.environments.labels)
        return cls(*(float(np.linalg.norm(shares * (each - shares @ each))) for each in (losses, constant - losses)))


def failures_in_test(result: "Comparison") -> list[str]:
    """A sentence for each promise that the recommended model broke on the test data."""
    if result.recommended is None or result.test_sampling is None or result.leaks:
        return []
    name, sampling = result.recommended, result.test_sampling
    found = [_poor_coverage(result), _lost_lead(result, name, sampling.lead), _high_loss(result, name, sampling.loss)]
    return list(filter(None, found))


def mean_test_coverage_fails(result: "Comparison") -> bool:
    """Whether the mean over the test environments fails, which it can where each is too small to tell."""
    rows = effective_sizes(result.test_predictions)
    effective = len(rows) ** 2 / (1 / rows).sum()
    return not undercovered(pd.Series([result.test_coverage.mean()]), [effective]).empty


def _poor_coverage(result: "Comparison") -> str:
    """The promise is for the average environment, so a single one must also fall short of the worst held-out one."""
    coverage = result.test_coverage
    if coverage.empty or result.model is None:
        return ""
    start = f"On the test data, the 90% {intervals_or_sets(result.outcome)} cover"
    if mean_test_coverage_fails(result):
        failures = result.test_coverage_failures
        where = f", and too few in {environment_listing(failures)}" if len(coverage) > 1 and len(failures) else ""
        return f"{start} only {coverage.mean():.0%} of the rows{where}."
    rows = effective_sizes(result.test_predictions)[coverage.index]
    failures = undercovered(coverage, rows, min(LEVEL, result.model.coverage_.min()))
    if failures.empty:
        return ""
    return f"{start} {coverage.mean():.0%} of the rows on average, but far fewer in {environment_listing(failures)}."


def _lost_lead(result: "Comparison", name: str, sampling_error: float) -> str:
    assert result.test_errors is not None
    own, constant = result.test_errors[[name, CONSTANT]].mean()
    held_out = result.errors.mean()
    chance = ndtri(1 - SIGNIFICANCE) * sampling_error
    # The promise is the held-out lead, as a share of the constant's loss. Both sides are multiplied out.
    if name == CONSTANT or own < constant or (own - chance) * held_out[CONSTANT] <= held_out[name] * constant:
        return ""
    return (
        f"On the test data, {subject(name)} is no better than a constant: its {result.loss_name} is {number(own)}, "
        f"against {number(constant)}."
    )


def _high_loss(result: "Comparison", name: str, sampling_error: float) -> str:
    """Chance is both which rows were drawn and, as the held-out ones show it, which environments."""
    assert result.test_errors is not None
    held_out, test = result.errors[name], result.test_errors[name]
    between = held_out.var() * (1 / len(held_out) + 1 / len(test)) if len(held_out) > 1 else 0
    chance = ndtri(1 - SIGNIFICANCE) * np.sqrt(between + sampling_error**2)
    if test.mean() <= max(_FAR_OVER * held_out.mean(), held_out.mean() + chance):
        return ""
    return (
        f"The {result.loss_name} on the test data is {number(test.mean())}, far over the {number(held_out.mean())} "
        "of the held-out environments."
    )


def poor_lead(result: "Comparison") -> list[str]:
    """A sentence, if the recommended method's held-out lead over the constant is slim or may be chance."""
    name = result.recommended
    if name is None or name == CONSTANT or result.leaks:
        return []
    own, constant = result.errors[name], result.errors[CONSTANT]
    leads = constant - own
    figures = f"its {result.loss_name} is {number(own.mean())}, against {number(constant.mean())}"
    start = f"In held-out environments, {subject(name)}"
    if leads.mean() <= 0:
        return [f"{start} is no better than the constant, which ignores the predictors: {figures}."]
    if leads.mean() < _SLIM * constant.mean():
        return [f"{start} beats a constant by only {leads.mean() / constant.mean():.1%}: {figures}."]
    # Relative leads keep one environment with large losses from deciding. A method that wins everywhere passes.
    relative, losses = leads / (constant + own), int((leads < 0).sum())
    if losses and relative.mean() < stdtrit(len(leads) - 1, 1 - SIGNIFICANCE) * relative.sem():
        return [
            f"A constant beats {subject(name)} in {losses:,} of the {len(leads):,} held-out environments, so the lead "
            f"may be chance: on average {figures}."
        ]
    return []
