"""The trials in words: each predictor's verdict, with its reason and evidence."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from causalshift.base.arrays import Mask, rows_by_code
from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.base.labels import sorted_labels
from causalshift.stability.regression import SubsetRegression
from causalshift.stability.sample import Sample
from causalshift.stability.search import search
from causalshift.stability.trial import HALF, Trial

MOST_ROWS, MOST_PREDICTORS = 10_000, 40
STABLE, UNSTABLE, UNTESTED = "stable", "unstable", "untested"
FOLLOWED, NOT_FOLLOWED = "y follows its shifts", "y does not follow its shifts"
REVERSES, VANISHES = "its effect reverses", "its effect vanishes"
NEVER_SHIFTED, NO_EFFECT, UNCLEAR, NOT_EXAMINED = "never shifted", "no effect seen", "evidence unclear", "not examined"
_VERDICTS = {FOLLOWED: STABLE, NOT_FOLLOWED: UNSTABLE, REVERSES: UNSTABLE, VANISHES: UNSTABLE}
EVIDENCE_COLUMNS = ["verdict", "reason", "environments", "carry-over", "standard error", "p-value"]


@dataclass(frozen=True)
class Verdicts:
    """What the search found, with one row for each of a table's predictors. See `StableSelector`."""

    table: pd.DataFrame
    slopes: pd.DataFrame  # predictors × environments


def judge(sample: Sample | None, names: tuple[str, ...], level: float) -> Verdicts:
    """The verdicts on the predictors with these `names`, of which the sample may hold only some."""
    predictors = pd.Index(names, name="predictor")
    rows = [_row(NOT_EXAMINED) for _ in names]
    labels = pd.Index([] if sample is None else sample.labels, name="environment")
    slopes = np.full((len(names), len(labels)), np.nan)
    if sample is not None:
        regression = SubsetRegression(sample)
        unstable, trials = search(regression, level)
        for j, (position, trial) in enumerate(zip(sample.positions, trials, strict=True)):
            if j in unstable:
                rows[position] = _unstable_row(trial, level)
            else:
                rows[position] = _other_row(trial, Trial(regression, frozenset(), j), level)
            if trial.has_effect:
                slopes[position] = np.where(_varies(sample, j), trial.slopes[0], np.nan)
    return Verdicts(
        pd.DataFrame(rows, predictors, EVIDENCE_COLUMNS),
        pd.DataFrame(slopes, predictors, labels).reindex(columns=sorted_labels(labels)),
    )


def _unstable_row(trial: Trial, level: float) -> list[object]:
    vanishes = trial.p_slopes_reach(HALF) < level
    if not vanishes.any():
        return _row(NOT_FOLLOWED, trial, trial.disturbed())
    return _row(REVERSES if (trial.p_slopes_reach(0) < level).any() else VANISHES, trial, vanishes)


def _other_row(trial: Trial, alone: Trial, level: float) -> list[object]:
    if not trial.has_effect:
        return _row(NO_EFFECT)
    if trial.p_value < level:  # it may be a coincidence
        return _row(UNCLEAR, trial)
    if not (trial.is_shifted and alone.is_shifted):
        return _row(NEVER_SHIFTED)
    return _row(FOLLOWED if trial.p_carried < level else UNCLEAR, trial)


def _row(reason: str, trial: Trial | None = None, environments: Mask | None = None) -> list[object]:
    """A value for each of `EVIDENCE_COLUMNS`."""
    verdict = _VERDICTS.get(reason, UNTESTED)
    if trial is None:
        return [verdict, reason, (), np.nan, np.nan, np.nan]
    named = () if environments is None else sorted_labels(compress(trial.sample.labels, environments))
    carry_over = trial.carry_over if reason == NOT_FOLLOWED or trial.is_shifted else (np.nan, np.nan)
    return [verdict, reason, named, *carry_over, trial.p_value]


def _varies(sample: Sample, j: int) -> Mask:
    """The environments (m,) in which five rows differ from the predictor's commonest value. Fewer give no slope."""
    values = pd.util.hash_pandas_object(pd.DataFrame(sample.terms[:, sample.owners == j]), index=False).to_numpy()
    unlike = [len(rows) - np.unique(values[rows], return_counts=True)[1].max() for rows in rows_by_code(sample.codes)]
    return np.array(unlike) >= FEWEST_ROWS
