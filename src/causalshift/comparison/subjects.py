"""Whether the same subjects recur in several environments, so that holding an environment out does not hold them out.

A subject shows as a combination of values, in the columns that are fixed for it. Discrete predictors repeat too, but as
often within an environment as between two, whereas a subject who is seen once in each repeats only between them.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from causalshift.base.arrays import Floats, Integers, rows_by_code
from causalshift.base.errors import listing
from causalshift.data.dataset import Dataset
from causalshift.data.predictor_columns import predictor_values

_MOST_ROWS, _MOST_COLUMNS, _MOST_TRIED = 60_000, 200, 20
_FEWEST_SUBJECTS = 30  # fewer are the levels of a factor, such as the hours of a day
_LEAST_SHARE = 0.2  # of the rows
_ABOVE_CHANCE = 3  # so that two matches in three are of one subject


@dataclass(frozen=True)
class RepeatedSubjects:
    """The `share` of rows whose subject is in another environment too, and the `columns` that show it."""

    columns: list[str]
    share: float

    def __str__(self) -> str:
        return (
            f"The same subjects (people, places or dates) seem to recur: {self.share:.0%} of the rows match a row of "
            f"another environment in {listing(self.columns, 5)}. So the errors and coverage to expect hold for these "
            "subjects in a new environment, and may be far too hopeful for new subjects. To predict for new ones, "
            "choose environments that keep each subject's rows together, such as groups of subjects."
        )


def find_repeated_subjects(data: Dataset) -> RepeatedSubjects | None:
    """Search the predictors for columns that identify the same subjects in different environments."""
    if len(data.environments.labels) < 2:
        return None
    data, features = data.subset(_sampled_rows(data.environments.codes)), data.columns.features
    positions = np.arange(0, len(features.names), len(features.names) // _MOST_COLUMNS + 1)
    if not len(positions) or data.environments.counts.max() < 2:
        return None
    values, environments = predictor_values(data.X, positions).T, data.environments.codes.astype(np.int64)
    columns = [pd.factorize(each, use_na_sentinel=False)[0] for each in values]
    for chosen in (_seen_once_in_each(columns, environments), _measured_together(columns, values)):
        if not chosen:
            continue
        subjects = _joint_codes(*(columns[j] for j in chosen))
        visits = pd.Series(environments).groupby(subjects).nunique().to_numpy()
        share = float(np.mean(visits[subjects] > 1))
        fixed = [j for j, each in enumerate(columns) if each.any() and _determines(subjects, each)]
        is_design = _is_grid(values[fixed], len(visits)) and not any(features.levels[positions[j]] for j in fixed)
        if (visits > 1).sum() >= _FEWEST_SUBJECTS and share >= _LEAST_SHARE and not is_design:
            return RepeatedSubjects([features.names[positions[j]] for j in fixed], share)
    return None


def _sampled_rows(codes: Integers) -> Integers:
    """Whole environments where they fit, since a sample of rows would part a subject's visits."""
    members, rng = sorted(rows_by_code(codes), key=lambda rows: rows[0]), np.random.default_rng(0)
    count = int(np.searchsorted(np.cumsum([len(rows) for rows in members]), _MOST_ROWS, "right"))
    if count < 2:
        return np.concatenate([rng.permutation(rows)[:_MOST_ROWS] for rows in members[:2]])
    return np.concatenate(members[:count])


def _seen_once_in_each(columns: list[Integers], environments: Integers) -> list[int]:
    """Columns that match far more often between environments than within them, by forward selection; or none.

    A column that is fixed for each subject removes only chance matches, and any other removes the true ones too.
    """
    all_within = _matching_pairs(environments)
    odds = (len(environments) * (len(environments) - 1) / 2 - all_within) / all_within

    def matches(key: Integers) -> tuple[float, float]:
        """The pairs that match between environments, and as many as those within them would lead one to expect."""
        within = _matching_pairs(_joint_codes(key, environments))
        return _matching_pairs(key) - within, odds * within

    def excess(key: Integers) -> float:
        between, expected = matches(key)
        return between - expected

    candidates = sorted(range(len(columns)), key=lambda j: -excess(columns[j]))[:_MOST_TRIED]
    chosen, key, best = [], np.zeros_like(environments), 0.0
    while candidates:
        gains = [excess(_joint_codes(key, columns[j])) for j in candidates]
        if max(gains) <= best:
            break
        chosen.append(candidates.pop(int(np.argmax(gains))))
        key, best = _joint_codes(key, columns[chosen[-1]]), max(gains)
    between, expected = matches(key)
    # Allow for a few more matches within environments than were seen, as none at all may be luck.
    return chosen if between > _ABOVE_CHANCE * (expected + 3 * odds) else []


def _measured_together(columns: list[Integers], values: Floats) -> list[int]:
    """Two columns of many values that determine each other and yet are unrelated in order; or none.

    Two measurements of a subject do that, however often it is seen in one environment. A column and its log do not.
    """
    repeating = [j for j, each in enumerate(columns) if _FEWEST_SUBJECTS <= each.max() + 1 <= len(each) / 2]
    for i, j in combinations(sorted(repeating, key=lambda j: -columns[j].max())[:_MOST_TRIED], 2):
        # Rounding lets a few subjects share a value.
        if _joint_codes(columns[i], columns[j]).max() > 1.1 * columns[j].max():
            continue
        # A smooth curve, such as a square or a sine, keeps neighbours in one column close in the other.
        first = np.unique(columns[i], return_index=True)[1]
        pairs = np.nan_to_num(values[[i, j]][:, first])
        neighbours = [other[np.argsort(own)] for own, other in (pairs, pairs[::-1])]
        if all(spearmanr(each[:-1], each[1:]).statistic < 0.8 for each in neighbours):
            return [i, j]
    return []


def _is_grid(values: Floats, combinations_seen: int) -> bool:
    """Whether columns (k, n) are the factors of a design, with all combinations present, and not measurements."""
    levels = [np.unique(each) for each in values]
    if len(levels) == 1:
        steps = np.diff(levels[0])
        return bool(np.allclose(steps, steps[:1]))
    return bool(np.log(2 * combinations_seen) > sum(np.log(len(each)) for each in levels))


def _joint_codes(*columns: Integers) -> Integers:
    """One code for each combination of these codes."""
    joint = columns[0]
    for column in columns[1:]:
        joint = pd.factorize(joint * (column.max() + 1) + column)[0]
    return joint


def _determines(key: Integers, column: Integers) -> bool:
    return bool(_joint_codes(key, column).max() == key.max())


def _matching_pairs(codes: Integers) -> float:
    counts = np.bincount(codes)
    return float(counts @ (counts - 1) / 2)
