"""The compiled loops that send a block of rows through trees. Importing this module imports Numba, which is slow.

The innermost loops run over rows and have no branch, so the compiler turns them into vector instructions, as in
the vectorised QuickScorer of Lucchese et al. (2016).

Numba checks no index, and widens every integer to 64 bits. The casts to `narrow` undo the widening, so that a vector
holds more rows. An unsigned index spares the test for a negative one.

The arguments are plain arrays, described in `BinnedForest`. Numba's cache would pickle a class of ours, and fail after
an upgrade that renamed it.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.models.trees.binned_forest import Unsigned


def _compiled(function: Callable[..., None]) -> Any:
    try:
        return numba.njit(function, nogil=True, cache=True)
    except RuntimeError:  # Numba can write to no folder, so each process compiles for itself
        return numba.njit(function, nogil=True)


@_compiled
def find_bins(all_edges: Floats, edge_starts: Integers, columns: Floats, bins: Unsigned) -> None:
    """Put the bins of the values `columns` (q, n) in the first n columns of `bins`, which starts as zeros."""
    rows, gap = columns.shape[1], np.iinfo(bins.dtype).max
    probes = np.empty(rows)
    for j in range(len(columns)):
        edges = all_edges[edge_starts[j] : edge_starts[j + 1]]
        candidates = len(edges) + 1
        while candidates > 1:  # a binary search, with all rows in step
            half = candidates // 2
            for row in range(rows):  # joined with the next loop, this compiles to a branch and is ten times slower
                probes[row] = edges[np.uintp(bins[j, row] + half - 1)]
            for row in range(rows):
                bins[j, row] += half * (probes[row] < columns[j, row])
            candidates -= half
        for row in range(rows):
            bins[j, row] = gap if np.isnan(columns[j, row]) else bins[j, row]


@_compiled
def add_trees(
    trees: tuple[np.ndarray, ...], bins: Unsigned, leaf_values: Floats, nodes: Unsigned, sums: Floats
) -> None:
    """Add to `sums` (s, n) the values of the leaves that n rows reach. Tree t adds to `sums[t mod s]`.

    `bins` (q, m) may be padded to m ≥ n rows, and `nodes` (m,) is room for each row's place in a tree. All rows start
    at the root. Each split in turn moves the rows that stand at it to a child, which is a later split or a leaf. So
    after the last split every row is at its leaf.
    """
    sizes, columns, shifts, bounds, set_starts, category_sets, lefts, rights = trees
    narrow, rows, first = bins.dtype.type, sums.shape[1], 0
    for tree, size in enumerate(sizes):
        for row in range(len(nodes)):
            nodes[row] = 0
        for split in range(first, first + size):
            here = narrow(split - first)
            if rows == 1 and nodes[0] != here:
                continue
            j, left, right = np.uintp(columns[split]), lefts[split], rights[split]
            for word in range(set_starts[split + 1] - set_starts[split]):
                bits = category_sets[set_starts[split] + word]
                for row in range(len(nodes) if bits else 0):
                    in_word = narrow(bins[j, row] >> 5) == narrow(word)
                    in_set = np.uint32(bits >> np.uint32(bins[j, row] & 31)) & 1 != 0
                    nodes[row] = left if (nodes[row] == here) & in_word & in_set else nodes[row]
            shift, bound = shifts[split], bounds[split]
            for row in range(len(nodes)):
                child = left if narrow(bins[j, row] + shift) < bound else right
                nodes[row] = child if nodes[row] == here else nodes[row]
        score, offset = tree % len(sums), first + tree - size
        for row in range(rows):
            sums[score, row] += leaf_values[np.uintp(offset + nodes[row])]
        first += size
