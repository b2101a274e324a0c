"""X by predictor: a categorical column counts once, and holds codes."""

from dataclasses import replace

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.data.column_statistics import column_statistics
from causalshift.data.matrix import MISSING, Indicators, Matrix
from causalshift.data.schema import Schema


def most_related(terms: Floats, scores: Floats, features: Schema, most: int) -> Integers:
    """The positions of the `most` predictors whose `terms`, the dense rows of X, correlate most with scores (n, s)."""
    if len(features.names) <= most:
        return np.arange(len(features.names))
    centred = np.nan_to_num(terms - column_statistics(terms).mean)
    related = np.abs(centred.T @ (scores - scores.mean(axis=0))).max(axis=1)
    related /= np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    starts = [terms.start for terms in features.slices]
    return np.argsort(-np.maximum.reduceat(related, starts), kind="stable")[:most]


def predictor_values(X: Matrix, positions: Integers) -> Floats:
    """Some predictors (n, p), with a code for a category and NaN for a gap. The other columns are not read."""
    values, starts = np.empty((X.length, len(positions)), order="F"), _part_starts(X)
    owners = np.searchsorted(starts, positions, "right") - 1
    for owner in np.unique(owners):
        part, wanted = X.parts[owner], owners == owner
        if isinstance(part, Indicators):
            part = np.where(part.codes < 0, np.nan, part.codes)
        elif part.ndim == 2 and wanted.sum() < part.shape[1]:
            part = part[:, positions[wanted] - starts[owner]]
        values[:, wanted] = replace(X, parts=(part,)).take()
    return values


def with_predictor(X: Matrix, position: int, values: Floats) -> Matrix:
    """A copy of a few rows of X with other values (n,) for one predictor, which are codes for a category."""
    parts = list(X.copy().parts)
    starts = _part_starts(X)
    owner = np.searchsorted(starts, position, "right") - 1
    if isinstance(parts[owner], Indicators):
        parts[owner] = replace(parts[owner], codes=np.nan_to_num(values, nan=MISSING).astype(int))
    else:
        parts[owner][:, position - starts[owner]] = values
    return Matrix(tuple(parts), X.length)


def _part_starts(X: Matrix) -> Integers:
    """The position of each part's first predictor."""
    counts = [1 if isinstance(part, Indicators) else width for part, width in zip(X.parts, X.widths, strict=True)]
    return np.cumsum([0, *counts])[:-1]
