"""A result as a report may show it: the error of an environment with one row would give that row's y away."""

from dataclasses import replace

import pandas as pd

from causalshift.base.disclosure import FEWEST_ROWS, pooled_if_small
from causalshift.base.labels import Label
from causalshift.comparison.external_validation import ExternalValidation
from causalshift.comparison.result import Comparison


def with_small_environments_pooled(comparison: Comparison) -> Comparison:
    """The comparison in whose tables environments of under five rows share their figures with others."""
    rows, test_rows = _rows(comparison), comparison.test_rows
    intervals = comparison.test_intervals
    return replace(
        comparison,
        errors=_pooled(comparison.errors, rows),
        plain_errors=None if comparison.plain_errors is None else _pooled(comparison.plain_errors, rows),
        paths={name: _pooled(table, rows) for name, table in comparison.paths.items()},
        test_errors=None if comparison.test_errors is None else _pooled(comparison.test_errors, test_rows),
        test_intervals=None if intervals is None else _pooled(intervals[["coverage"]], test_rows),
    )


def without_small_environments(validation: ExternalValidation) -> ExternalValidation:
    """The metrics of the environments with five rows or more. Unlike a mean, an AUC cannot be pooled with another."""
    table = validation.by_environment
    return replace(validation, by_environment=table[table["n"] >= FEWEST_ROWS])


def has_small_environments(comparison: Comparison) -> bool:
    """Whether any figures are pooled."""
    return min([*_rows(comparison).values(), *comparison.test_rows.values()]) < FEWEST_ROWS


def _rows(comparison: Comparison) -> dict[Label, int]:
    """The rows that each training environment was scored on, which may be a sample of them."""
    rows = comparison.models[comparison.pooled].environments_
    return rows if comparison.predictions is None else rows | comparison.predictions.environments.rows


def _pooled(table: pd.DataFrame, rows: dict[Label, int]) -> pd.DataFrame:
    counts = [rows[label] for label in table.index]
    return pd.DataFrame(pooled_if_small(table.to_numpy(), counts), table.index, table.columns)
