"""What to expect in a new environment, in terms that need no training in statistics."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from causalshift.base.arrays import effective_rows, means_by_code
from causalshift.calibration.loss_forecast import LEVEL
from causalshift.calibration.model import CalibratedModel
from causalshift.data.protocols import Outcome
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.validation.held_out import HeldOut

SIGNIFICANCE = 0.05
_TOLERATED = 0.05  # a smaller shortfall in coverage is no failure, however many rows show it


def plain_errors(outcome: Outcome, held_out: HeldOut, losses: pd.Series) -> pd.Series:
    """By environment, the share of rows given the wrong class, or the root mean squared error of y or of a risk.

    `losses` are the mean losses of the same predictions. Several responses are in standard deviations there.
    """
    if outcome.quadratic or outcome.censored:
        return np.sqrt(losses)
    y, mean, codes = held_out.y, held_out.mean, held_out.environments.codes
    if outcome.categorical:
        wrong = 1 - y[np.arange(len(y)), mean.argmax(axis=1)]
        return pd.Series(means_by_code(codes, wrong, held_out.weights), losses.index)
    return pd.Series(np.sqrt(means_by_code(codes, CONTINUOUS.loss(y, mean), held_out.weights)), losses.index)


def effective_sizes(rows: HeldOut | None) -> pd.Series:
    """Each environment's effective number of rows, which uneven weights lower."""
    if rows is None:
        return pd.Series(dtype=float)
    return pd.Series(effective_rows(rows.environments.codes, rows.shares), pd.Index(rows.environments.labels))


def coverage_failures(model: CalibratedModel, held_out: HeldOut) -> pd.Series:
    """The coverage, lowest first, of the environments where it is further below 90% than chance explains."""
    coverage, effective = model.coverage_, effective_sizes(held_out)
    return undercovered(coverage, [effective.get(label, model.environments_[label]) for label in coverage.index])


def undercovered(coverage: pd.Series, rows: Any, promised: float = LEVEL) -> pd.Series:
    """Those shares of so many `rows` that are over 5 points below the `promised` one, and by more than chance explains.

    The test is binomial, with Bonferroni's correction. The lowest share comes first.
    """
    rows = np.round(rows).astype(int)
    chance = bdtr(np.round(coverage.to_numpy() * rows), rows, promised)
    return coverage[(coverage < promised - _TOLERATED) & (chance * len(coverage) < SIGNIFICANCE)].sort_values()
