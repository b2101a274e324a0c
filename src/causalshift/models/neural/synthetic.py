"""Synthetic rows that stand in for DIV's training covariates, so that a model need not hold real ones.

1. Each column is blurred. A number becomes the mean of five neighbouring values, and a category or a 0/1 value
   that fewer than five rows hold moves to other rows, picked at random.
2. The rows are split at medians into cells of at least twenty, which keeps clusters and curved dependence.
3. Within a cell, each column takes the blurred value of a row of its own, and a Gaussian copula ties these choices
   together. Skew, bounds and a mass at zero therefore survive, and so does correlation among many columns.
"""

import hashlib
import math

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from causalshift.base.arrays import Floats, Integers
from causalshift.base.disclosure import FEWEST_ROWS, microaggregated
from causalshift.data.sampling import systematic_sample
from causalshift.data.schema import Schema
from causalshift.models.neural.network import Singles

_FEWEST_IN_CELL = 20
_SCORE_NOISE = 0.15  # on the normal scores, so that the copula does not hold a cell's ranks exactly
_WEIGHT_PRIORITY = 3.0  # weights are capped within a cell, so cells are split by weight before much else


def synthetic_rows(rows: Singles, weights: Floats, schema: Schema, count: int) -> Singles:
    """Draw `count` rows with about the joint distribution of `rows` (n, schema.width) under `weights` (n,).

    `rows` are standardised. The same rows always give the same result.
    """
    if not schema.width:
        return np.empty((count, 0), np.float32)
    # Whoever knew the random numbers could undo the mixing, so they come from the rows and not from a stored seed.
    rng = np.random.default_rng(int.from_bytes(hashlib.sha256(rows.tobytes()).digest()))
    blocks = [rows[:, terms] for terms in schema.slices]

    # One value for each input column: a category is its code, the one indicator that lies above its mean.
    values = [block.argmax(axis=1) if block.shape[1] > 1 else block[:, 0] for block in blocks]
    blurred = np.empty((len(rows), len(values)))
    for j, column in enumerate(values):
        discrete = schema.widths[j] > 1 or len(np.unique(column)) <= 2
        blurred[:, j] = _move_rare_values(column, rng) if discrete else microaggregated(column.astype(float))

    cells = _split_into_cells(blurred, weights)
    masses = np.array([weights[cell].sum() for cell in cells])
    counts = np.bincount(systematic_sample(masses, count, rng.random()), minlength=len(cells))
    by_cell = [_draw_in_cell(blurred[cell], weights[cell], n, rng) for cell, n in zip(cells, counts, strict=True)]
    drawn = rng.permutation(np.vstack(by_cell))

    columns = []
    for block, codes, column in zip(blocks, values, drawn.T, strict=True):
        if block.shape[1] == 1:
            columns.append(column)
        else:
            present, first = np.unique(codes, return_index=True)
            columns.append(block[first[np.searchsorted(present, column)]])  # the indicators of each drawn code
    return np.column_stack(columns).astype(np.float32)


def synthetic_from_resample(resample: Singles, training_rows: int, schema: Schema) -> Singles:
    """Replace rows that were drawn with replacement from `training_rows` real ones by as many synthetic rows.

    The copies of one real row must not pass for several rows. So equal rows count as one, unless there are far more
    of them than the drawing explains, as there are when all columns are categories.
    """
    if not schema.width:
        return resample
    distinct, repeats = np.unique(resample, axis=0, return_counts=True)
    expected = len(resample) / max(training_rows, 1)
    most_by_chance = math.ceil(expected + 4 * math.sqrt(expected) + 2)
    copies = np.maximum(repeats // most_by_chance, 1)
    weights = np.repeat(repeats / copies, copies)
    return synthetic_rows(np.repeat(distinct, copies, axis=0), weights, schema, len(resample))


def _move_rare_values(column: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Swap each rarely held value with that of a random row, so that it does not point to its holder."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    moved = column.copy()
    for row in np.flatnonzero(counts[codes] < FEWEST_ROWS):
        other = rng.integers(len(column))
        moved[row], moved[other] = moved[other], moved[row]
    return moved


def _ranks(table: np.ndarray, rng: np.random.Generator) -> Integers:
    """Each value's rank in its column, from 0, with ties broken at random."""
    return np.lexsort((rng.random(table.shape), table), axis=0).argsort(axis=0)


def _split_into_cells(table: Floats, weights: Floats) -> list[Integers]:
    """The rows of each cell. A cell is halved along its most spread column for as long as both halves are large."""
    ranks = rankdata(table, axis=0)
    ranks /= np.maximum(ranks.std(axis=0), 1)
    positions = np.column_stack([ranks, _WEIGHT_PRIORITY * weights / weights.mean()])
    cells: list[Integers] = []
    pending: list[Integers] = [np.arange(len(table))]
    while pending:
        cell = pending.pop()
        lower = _lower_half(positions[cell])
        if lower is None:
            cells.append(cell)
        else:
            pending += [cell[lower], cell[~lower]]
    return cells


def _lower_half(positions: Floats) -> np.ndarray | None:
    """Mark the rows below the best cut, which never parts equal values; None if no cut leaves enough on both sides."""
    ordered = np.sort(positions, axis=0)
    cuts = np.arange(_FEWEST_IN_CELL, len(positions) - _FEWEST_IN_CELL + 1)
    allowed = ordered[cuts - 1] < ordered[cuts]
    if not allowed.any():
        return None
    column = np.where(allowed.any(axis=0), positions.var(axis=0), -1).argmax()
    cuts = cuts[allowed[:, column]]
    cut = cuts[np.abs(cuts - len(positions) / 2).argmin()]
    return positions[:, column] < ordered[cut, column]


def _draw_in_cell(cell: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Draw rows with the cell's own margins and a Gaussian copula fitted to its ranks."""
    # The heaviest rows count alike, or the draws would gather around a single one.
    shares = np.minimum(weights, np.sort(weights)[-FEWEST_ROWS:][0])
    shares /= shares.sum()
    ranks = _ranks(cell, rng)
    order = ranks.argsort(axis=0)
    upper = np.cumsum(shares[order], axis=0)  # where each value's stretch of its column's distribution ends
    middle = np.take_along_axis(upper, ranks, axis=0) - shares[:, None] / 2
    scores = ndtri(np.clip(middle, 1e-9, 1 - 1e-9)) + _SCORE_NOISE * rng.standard_normal(cell.shape)
    scores *= np.sqrt(shares)[:, None]
    levels = ndtr(rng.standard_normal((count, len(cell))) @ (scores / np.linalg.norm(scores, axis=0)))
    picks = np.column_stack([np.searchsorted(ends[:-1], at) for ends, at in zip(upper.T, levels.T, strict=True)])
    return np.take_along_axis(np.take_along_axis(cell, order, axis=0), picks, axis=0)
