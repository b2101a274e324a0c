"""Filling the gaps in X, for models that need a number in every cell."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from causalshift.base.arrays import Floats, Mask
from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.base.threads import blocks
from causalshift.data.column_statistics import column_statistics
from causalshift.data.matrix import Indicators, Matrix


def column_means(X: Matrix, weights: Floats | None) -> Floats:
    """Each column's mean (p,) over the rows that have a value, or 0 if none has. A level's mean is its share."""
    return column_statistics(X, weights).mean


def too_rare(measured: Any, rows: int) -> Mask:
    """Marks the columns that have gaps, and so few `measured` values (p,) that their mean would give those away."""
    return (measured > 0) & (measured < min(FEWEST_ROWS, rows))


def without_rare_columns(X: Matrix) -> Matrix:
    """X with nothing but gaps in each numeric column that is `too_rare`."""
    parts = []
    for part in X.parts:
        if not isinstance(part, Indicators) and _part_has_gaps(part):
            own = replace(X, parts=(part,))
            measured = sum((~np.isnan(own.take(rows))).sum(axis=0) for rows in blocks(0, X.length, own.block_rows))
            if (rare := too_rare(measured, X.length)).any():
                part = _emptied(part, rare)
        parts.append(part)
    return replace(X, parts=tuple(parts))


def has_gaps(X: Matrix) -> bool:
    """Whether any value is missing or of an unknown category, in these rows or in others that share their memory."""
    return any(map(_part_has_gaps, X.parts))


def fill_gaps(X: Matrix, values: Floats) -> Matrix:
    """X with `values` (p,) in its gaps. Only the parts that have gaps are copied."""
    parts = []
    for part, own in zip(X.parts, np.split(values, np.cumsum(X.widths)[:-1]), strict=True):
        parts.append(_filled(part, own) if _part_has_gaps(part) else part)
    return replace(X, parts=tuple(parts))


def _part_has_gaps(part: Any) -> bool:
    if isinstance(part, Indicators):
        return part.fill is None and bool(part.codes.min(initial=0) < 0)
    values = part.data if sparse.issparse(part) else part
    return values.dtype.kind == "f" and bool(np.isnan(values.min(initial=0)))


def _emptied(part: Any, columns: Mask) -> Any:
    if sparse.issparse(part):
        emptied = part.tolil(copy=True)
        emptied[:, columns] = np.nan
        return emptied.tocsr()
    return np.where(columns, np.nan, part)


def _filled(part: Any, values: Floats) -> Any:
    if isinstance(part, Indicators):
        return replace(part, fill=values)
    if sparse.issparse(part):
        filled = part.copy()
        filled.data = np.where(np.isnan(part.data), values[part.indices], part.data)
        return filled
    return np.where(np.isnan(part), values, part)
