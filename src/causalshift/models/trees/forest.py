"""A sum of trees, as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from causalshift.base.arrays import Floats, Integers, Mask, totals
from causalshift.base.saved import Mark
from causalshift.models.trees.binned_forest import BinnedForest

_BY_TREE = ("sizes", "features", "thresholds", "missing_left", "left", "right", "gains", "category_sets", "values")


@dataclass(frozen=True, eq=False)
class Forest:
    """s raw scores, each a constant plus trees. Tree t adds to score t mod s.

    The arrays hold the S splits, and the S + T leaves, of one tree after another.

    Attributes
    ----------
    levels : ndarray of shape (p,)
        The number of categories of each predictor, or 0 for a numeric one.
    constant : ndarray of shape (s,)
    sizes : ndarray of shape (T,)
        The number of splits of each tree.
    features, thresholds, missing_left : ndarrays of shape (S,)
        A number goes left if it is at most the threshold, and a missing one if `missing_left`.
    left, right : ndarrays of shape (S,)
        A later split i of the same tree, or its leaf j as −1 − j.
    gains : ndarray of shape (S,)
        How much each split lowered the training loss.
    category_sets : ndarray of uint32
        For each split on a categorical column, one bit for each level that goes left. All else goes right.
    values : ndarray of shape (S + T,)
        What each leaf adds to the score.
    """

    levels: Annotated[Integers, "q"]
    constant: Annotated[Floats, "s", Mark.FINITE]
    sizes: Annotated[Integers, "T"]
    features: Annotated[Integers, "S < q"]
    thresholds: Annotated[Floats, "S", Mark.FINITE]
    missing_left: Annotated[Mask, "S"]
    left: Annotated[Integers, "S"]
    right: Annotated[Integers, "S"]
    gains: Annotated[Floats, "S", Mark.FINITE]
    category_sets: Annotated[NDArray[np.uint32], "words"]
    values: Annotated[Floats, "S + T", Mark.FINITE]

    def predict(self, values: Any, threads: int | None = None) -> Floats:
        """The raw scores (n, s) for the `values` (n, p) of a `TreeDesign`, or for some of their rows."""
        return self._binned.sum_trees(values, self.values, len(self.constant), threads) + self.constant

    def leaves(self, values: Any) -> Integers:
        """For each row of the `values` (n, p) and each tree, the position (n, T) of its leaf among all leaves."""
        positions = np.arange(len(self.values), dtype=float)
        return self._binned.sum_trees(values, positions, len(self.sizes), 1).astype(np.int64)

    def scaled(self, factor: float | Floats) -> "Forest":
        """The forest whose scores are `factor` times these. It is one number, or one (s,) for each score."""
        factors = np.broadcast_to(factor, self.constant.shape)
        by_leaf = np.repeat(np.resize(factors, len(self.sizes)), self.sizes + 1)
        return replace(self, constant=self.constant * factors, values=self.values * by_leaf)

    @classmethod
    def weighted_sum(cls, forests: Sequence["Forest"], weights: Sequence[float] | Floats) -> "Forest":
        """One forest whose scores are the weighted sum of those of several, on the same columns."""
        terms = [
            replace(forest.scaled(weight), gains=forest.gains * abs(weight))
            for forest, weight in zip(forests, weights, strict=True)
        ]
        joined = {name: np.concatenate([getattr(term, name) for term in terms]) for name in _BY_TREE}
        return cls(terms[0].levels, np.sum([term.constant for term in terms], axis=0), **joined)

    def importances(self) -> Floats:
        """Each predictor's share (p,) of the gains. All are 0 if there is no split."""
        gains = totals(self.features, self.gains, len(self.levels))
        return gains / (gains.sum() or 1)

    def is_sound(self) -> bool:
        """Whether the arrays hold whole trees. The compiled loops check no index, and rely on this."""
        splits = len(self.features)
        counted = ((self.sizes >= 0) & (self.sizes <= splits)).all() and self.sizes.sum() == splits
        if not counted or len(self.sizes) % len(self.constant) or (self.levels != self.levels.astype(np.uint32)).any():
            return False
        return len(self.category_sets) == words_for(self.levels)[self.features].sum() and _are_trees(self)

    @cached_property
    def _binned(self) -> BinnedForest:
        features, columns = np.unique(self.features, return_inverse=True)
        levels, numeric = self.levels[features], self.levels[self.features] == 0
        code_columns = np.repeat(np.arange(len(features)), levels)
        codes = np.arange(len(code_columns)) - starts_of(levels)[code_columns]
        # Complex numbers sort by their real part, here the column, and then by their imaginary part.
        pairs = np.append(columns + 1j * np.where(numeric, self.thresholds, 0), code_columns + 1j * codes)
        edges, places = np.unique(pairs, return_inverse=True)
        edge_starts = np.searchsorted(edges.real, np.arange(len(features) + 1))
        bounds = places[: len(columns)] - edge_starts[columns] + 1 + self.missing_left
        children = np.array([self.left, self.right])
        children = np.where(children >= 0, children, np.repeat(self.sizes, self.sizes) - 1 - children)
        narrow = np.min_scalar_type(max(np.diff(edge_starts).max(initial=0) + 1, children.max(initial=0)))
        return BinnedForest(
            features=features.astype(np.int64),
            edges=edges.imag.copy(),
            edge_starts=edge_starts,
            columns=columns,
            shifts=self.missing_left.astype(narrow),
            bounds=np.where(numeric, bounds, 0).astype(narrow),
            set_starts=np.append(0, np.cumsum(words_for(self.levels)[self.features])),
            left=children[0].astype(narrow),
            right=children[1].astype(narrow),
            sizes=self.sizes.astype(np.int64),
            category_sets=self.category_sets.astype(np.uint32),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # without the cached `_binned`


def words_for(levels: Integers) -> Integers:
    """The 32-bit words that hold one bit for each level."""
    return (levels + 31) // 32


def starts_of(sizes: Integers) -> Integers:
    """Where each of several runs starts, if they stand one after another."""
    return np.cumsum(sizes) - sizes


def _are_trees(forest: Forest) -> bool:
    """Every child is a later split or a leaf of its own tree, and has one parent. So every descent ends at a leaf."""
    tree = np.repeat(np.arange(len(forest.sizes)), forest.sizes)
    size, start = forest.sizes[tree], starts_of(forest.sizes)[tree]
    place = np.arange(len(tree)) - start
    children = np.array([forest.left, forest.right])
    inside = np.where(children >= 0, (children > place) & (children < size), children >= -1 - size)
    numbered = 2 * start + tree + size + 1 + children  # a tree's children lie from −1 − size to size − 1
    return bool(inside.all() and np.bincount(numbered.ravel()).max(initial=0) <= 1)
