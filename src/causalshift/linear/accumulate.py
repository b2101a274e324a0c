"""The one pass over the rows: sums of products about a pivot row of each environment."""

from itertools import pairwise

import numpy as np

from causalshift.data.arrays import Floats, Integers
from causalshift.data.matrix import Matrix
from causalshift.data.threads import blocks

_BLOCK_CELLS = 2**18


def accumulate(
    matrix: Matrix, codes: Integers, weights: Floats | None, groups: Integers, start: int, stop: int
) -> tuple[Floats, Floats, Floats]:
    """Mass (m,), means (m, d) and centred scatter by group (g, d, d) of rows `start` to `stop`.

    Each environment's rows are shifted by one of their own, so that a large offset costs no digits
    and a constant column gives exact zeros. Environments with no row here get mass 0.
    """
    count, width = len(groups), matrix.width
    pivots, sums = np.zeros((count, width)), np.zeros((count, width))
    scatter = np.zeros((int(groups.max()) + 1, width, width))
    seen, group_of = [False] * count, groups.tolist()
    # Sorting by group, then environment, lets one product serve all of a group's rows in a block.
    rank = np.argsort(np.argsort(groups, kind="stable")).astype(codes.dtype)

    # Rows are sorted within short spans, which keeps reads local. A span is long enough to give each
    # environment a run of rows that is worth a BLAS call.
    run = max(400, 4 * width)
    size = min(max(_BLOCK_CELLS // width, min(run, 4096), min(count * run, 2 * _BLOCK_CELLS // width)), stop - start)
    buffer, ones = matrix.buffer(size), np.ones(size)
    with np.errstate(all="ignore"):
        for span in blocks(start, stop, max(size, count * run)):
            order = np.argsort(rank.take(codes[span]), kind="stable") + span.start
            for piece in blocks(0, len(order), size):
                rows = order[piece]
                block, block_codes = matrix.take(rows, buffer), codes.take(rows)
                block_weights = ones if weights is None else weights.take(rows)
                edges = [0, *(np.flatnonzero(block_codes[1:] != block_codes[:-1]) + 1).tolist(), len(rows)]
                present = block_codes[edges[:-1]].tolist()
                done = 0
                for i, (first, last) in enumerate(pairwise(edges)):
                    code, segment, weight = present[i], block[first:last], block_weights[first:last]
                    if not seen[code]:
                        seen[code] = True
                        pivots[code] = segment[0 if weights is None else weight.argmax()]
                    segment -= pivots[code]
                    sums[code] += weight @ segment
                    if weights is not None:
                        segment *= np.sqrt(weight)[:, None]
                    if last == len(rows) or group_of[present[i + 1]] != group_of[code]:
                        scatter[group_of[code]] += block[done:last].T @ block[done:last]
                        done = last

        mass = np.bincount(codes[start:stop], None if weights is None else weights[start:stop], count)
        offsets = sums / np.where(mass > 0, mass, 1)[:, None]
        add_outer(scatter, groups, offsets, -mass.astype(float))
        return mass.astype(float), pivots + offsets, scatter


def add_outer(scatter: Floats, groups: Integers, vectors: Floats, factors: Floats) -> None:
    """Add factors[e]·vectors[e]vectors[e]ᵀ to the scatter of each environment's group, in place."""
    scaled = vectors * factors[:, None]
    if len(scatter) == len(groups):
        for rows in blocks(0, len(groups), max(1, _BLOCK_CELLS // scatter[0].size)):
            scatter[groups[rows]] += scaled[rows, :, None] * vectors[rows, None, :]
    else:
        for group, matrix in enumerate(scatter):
            matrix += scaled[groups == group].T @ vectors[groups == group]
