"""Remove the leaves that fewer than five training rows reach.

LightGBM estimates a leaf's rows from its share of the curvature when it applies `min_data_in_leaf`. With classes,
counts or sample weights, one heavy row can so pass for twenty.
"""

from dataclasses import replace

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.models.trees.forest import Forest, starts_of, words_for


def child_nodes(sizes: Integers, left: Integers, right: Integers) -> Integers:
    """The children (2, S) of a `Forest`'s splits as positions among its nodes: all S splits, and then all leaves."""
    children = np.array([left, right])
    first_split, first_leaf = np.repeat(starts_of(sizes), sizes), np.repeat(starts_of(sizes + 1), sizes)
    return np.where(children >= 0, first_split + children, len(left) + first_leaf - 1 - children)


def without_small_leaves(forest: Forest, rows: Integers, split_values: Floats) -> Forest:
    """The forest without the splits that set fewer than five rows apart.

    Such a split gives way to its other child if that is a large subtree, and otherwise becomes a leaf. `rows` has the
    training rows of each node, and `split_values` (S,) what each split would add to the score as a leaf.
    """
    splits, trees = len(forest.features), np.arange(len(forest.sizes))
    children = child_nodes(forest.sizes, forest.left, forest.right)
    large = rows[children] >= FEWEST_ROWS
    kept = large.all(axis=0)
    if kept.all():
        return forest

    stand_in = np.arange(len(rows))
    side, skipped = np.nonzero(large & ~kept & (children < splits))
    stand_in[skipped] = children[side, skipped]
    while (stand_in[stand_in] != stand_in).any():
        stand_in = stand_in[stand_in]
    children = stand_in[children[:, kept]]
    roots = stand_in[np.where(forest.sizes > 0, starts_of(forest.sizes), splits + starts_of(forest.sizes + 1))]

    tree_of = np.append(np.repeat(trees, forest.sizes), np.repeat(trees, forest.sizes + 1))
    kept_splits = np.flatnonzero(kept)
    leaves = np.setdiff1d(np.append(children, roots), kept_splits)
    leaves = leaves[np.argsort(tree_of[leaves], kind="stable")]
    sizes = np.bincount(tree_of[kept_splits], minlength=len(trees)).astype(forest.sizes.dtype)
    numbers = np.zeros(len(rows), forest.left.dtype)  # within its tree, as `left` and `right` refer to a node
    numbers[kept_splits] = np.arange(len(kept_splits)) - np.repeat(starts_of(sizes), sizes)
    numbers[leaves] = -1 - (np.arange(len(leaves)) - np.repeat(starts_of(sizes + 1), sizes + 1))
    return replace(
        forest,
        sizes=sizes,
        features=forest.features[kept],
        thresholds=forest.thresholds[kept],
        missing_left=forest.missing_left[kept],
        left=numbers[children[0]],
        right=numbers[children[1]],
        gains=forest.gains[kept],
        category_sets=forest.category_sets[np.repeat(kept, words_for(forest.levels)[forest.features])],
        values=np.append(split_values, forest.values)[leaves],
    )
