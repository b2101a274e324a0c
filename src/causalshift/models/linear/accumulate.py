"""The one pass over the rows: sums of products about a pivot row of each environment."""

from itertools import pairwise

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.threads import blocks
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Matrix

_BLOCK_CELLS = 100_000
_LONG_RUN = 1000
_LONG_COLUMN = 40_000  # rows; on shorter pieces of a column, threads mostly wait for the interpreter
_UFUNC_BUFFER = 512  # NumPy copies runs shorter than its buffer into it, which doubles the time of a subtraction


def accumulate(data: Dataset, groups: Integers, start: int, stop: int) -> tuple[Floats, Floats, Floats]:
    """Mass (m,), means (m, d) and centred scatter by group (g, d, d) of rows `start` to `stop`.

    Each environment's rows are shifted by one of their own, so that a large offset costs no digits
    and a constant column gives exact zeros. Environments with no row here get mass 0.
    """
    X, codes, weights = data.X, data.environments.codes, data.weights
    rest = data.beyond_X
    count, p, width = len(groups), X.width, X.width + rest.width
    pivots, sums = np.zeros((count, width)), np.zeros((count, width + 1))  # the last sum is the mass
    scatter = np.zeros((int(groups.max()) + 1, width, width))
    # Sorting by group, then environment, lets one product serve all of a group's rows in a block.
    rank, group_of = np.argsort(np.argsort(groups, kind="stable")).astype(codes.dtype), groups.tolist()

    span_rows, size = _plan(X, count)
    size = min(size, stop - start)
    # X has a buffer to itself, so that rows are gathered straight into it. The other ends in √weight.
    left_buffer, right_buffer = X.buffer(size), np.ones((size, rest.width + 1), order="F")
    with np.errstate(all="ignore"):
        np.setbufsize(_UFUNC_BUFFER)  # until the block ends
        for span in blocks(start, stop, span_rows):
            order, edges = _runs(rank.take(codes[span]), size)
            order += span.start
            present = codes[order[edges[:-1]]].tolist()
            for i, (first, last) in enumerate(pairwise(edges)):
                code, base = present[i], first - first % size
                if first == base:
                    rows, done = order[base : base + size], 0
                    block = X.take(rows, left_buffer)
                    rest.take(rows, right_buffer)
                    if weights is not None:
                        right_buffer[: len(rows), -1] = np.sqrt(weights.take(rows))
                left, right = block[first - base : last - base], right_buffer[first - base : last - base]
                pivot, total, matrix = pivots[code], sums[code], scatter[group_of[code]]
                if not total[-1]:
                    heaviest = right[:, -1].argmax()
                    pivot[:p], pivot[p:] = left[heaviest], right[heaviest, :-1]
                left -= pivot[:p]
                right[:, :-1] -= pivot[p:]
                if weights is not None:
                    left *= right[:, -1:]
                    right[:, :-1] *= right[:, -1:]
                products = np.concatenate([right.T @ left, right.T @ right], axis=1)
                matrix[p:] += products[:-1, :-1]
                total += products[-1]
                if last - base == len(block) or group_of[present[i + 1]] != group_of[code]:
                    together, done = block[done : last - base], last - base
                    matrix[:p, :p] += together.T @ together

        scatter[:, :p, p:] = scatter[:, p:, :p].transpose(0, 2, 1)
        masses = sums[:, -1].copy()
        offsets = sums[:, :-1] / np.where(masses > 0, masses, 1)[:, None]
        add_outer(scatter, groups, offsets, -masses)
        return masses, pivots + offsets, scatter


def _runs(keys: Integers, size: int) -> tuple[Integers, list[int]]:
    """The order that sorts `keys`, and the edges of its runs of one key, cut again at every `size` rows."""
    edges = np.concatenate([np.cumsum(np.bincount(keys)), np.arange(0, len(keys), size)])
    return np.argsort(keys, kind="stable"), np.unique(edges).tolist()


def _plan(matrix: Matrix, environments: int) -> tuple[int, int]:
    """Rows of a span, which is sorted by environment, and of a block, which is gathered from it.

    A span gives each environment a run of rows that is worth a BLAS call. Data stored by column are
    gathered a whole span at a time if possible, since each pass over a span reads all its cache lines.
    """
    width = matrix.width
    size = max(_BLOCK_CELLS // width, min(8 * width, 4096))
    if matrix.by_row:
        return max(size, environments * max(4 * _LONG_RUN, 8 * width)), size
    most = max(size, 12 * _BLOCK_CELLS // width)
    span = max(size, min(_LONG_COLUMN, most), environments * max(_LONG_RUN, 2 * width))
    return span, min(span, most)


def add_outer(scatter: Floats, groups: Integers, vectors: Floats, factors: Floats) -> None:
    """Add factors[e]·vectors[e]vectors[e]ᵀ to the scatter of each environment's group, in place."""
    scaled = vectors * factors[:, None]
    if len(scatter) == len(groups):
        for rows in blocks(0, len(groups), max(1, _BLOCK_CELLS // scatter[0].size)):
            scatter[groups[rows]] += scaled[rows, :, None] * vectors[rows, None, :]
    else:
        for group, matrix in enumerate(scatter):
            matrix += scaled[groups == group].T @ vectors[groups == group]
