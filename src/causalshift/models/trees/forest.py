"""A sum of trees, as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalshift.base.arrays import Floats, Integers, Mask, totals
from causalshift.base.threads import thread_count
from causalshift.data.state import State, read_array
from causalshift.models.trees.backend import lightgbm
from causalshift.models.trees.tiny_units import factors_for_splits, magnified

CATEGORICAL, MISSING_LEFT, MISSING_IS_NAN = 1, 2, 8  # the bits of LightGBM's decision_type, from its tree.h
_BY_TREE = ("sizes", "features", "thresholds", "missing_left", "left", "right", "gains", "category_sets", "values")
_ROWS_PER_THREAD = 200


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

    levels: Integers
    constant: Floats
    sizes: Integers
    features: Integers
    thresholds: Floats
    missing_left: Mask
    left: Integers
    right: Integers
    gains: Floats
    category_sets: NDArray[np.uint32]
    values: Floats

    def predict(self, values: Any, threads: int | None = None) -> Floats:
        """The raw scores (n, s) for the `values` (n, p) of a `TreeDesign`, or for some of their rows."""
        rows = values.shape[0]
        if not rows or not len(self.sizes):
            return np.tile(self.constant, (rows, 1))
        threads = 1 if rows < 2 * _ROWS_PER_THREAD else threads or thread_count()
        values = magnified(values, self._factors)
        return self._booster.predict(values, raw_score=True, num_threads=threads).reshape(rows, -1) + self.constant

    def leaves(self, values: Any) -> Integers:
        """For each row of the `values` (n, p) and each tree, the position (n, T) of its leaf among all leaves."""
        within_trees = self._booster.predict(magnified(values, self._factors), pred_leaf=True, num_threads=1)
        return within_trees.reshape(-1, len(self.sizes)) + starts_of(self.sizes + 1)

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

    def state(self) -> State:
        """What a model file holds."""
        return {name: getattr(self, name) for name in ("constant", *_BY_TREE)}

    @classmethod
    def from_state(cls, state: State, levels: Integers, width: int) -> "Forest":
        """The forest that `state` wrote, of `width` scores on columns with these `levels`.

        LightGBM trusts its input, so all that it will rely on is checked here.
        """
        features = _read_integers(state, "features", None, 0, len(levels) - 1)
        splits = len(features)
        sizes = _read_integers(state, "sizes", None, 0, splits)
        if sizes.sum() != splits or len(sizes) % width:
            raise ValueError("the sizes of the trees do not match their splits")
        category_sets = read_array(state, "category_sets", (int(words_for(levels)[features].sum()),), "u")
        forest = cls(
            levels=levels,
            constant=_read_finite(state, "constant", width),
            sizes=sizes,
            features=features,
            thresholds=_read_finite(state, "thresholds", splits),
            missing_left=read_array(state, "missing_left", (splits,), "b"),
            left=_read_integers(state, "left", splits, -1 - splits, splits),
            right=_read_integers(state, "right", splits, -1 - splits, splits),
            gains=_read_finite(state, "gains", splits),
            category_sets=category_sets.astype(np.uint32),
            values=_read_finite(state, "values", splits + len(sizes)),
        )
        _check_trees(forest)
        return forest

    @cached_property
    def _factors(self) -> Floats:
        return factors_for_splits(self.features, self.thresholds, len(self.levels))

    @cached_property
    def _booster(self) -> Any:
        thresholds = magnified(self.thresholds, self._factors[self.features])
        return lightgbm().Booster(model_str=_model_text(replace(self, thresholds=thresholds)))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # without the cached booster


def words_for(levels: Integers) -> Integers:
    """The 32-bit words that hold one bit for each level."""
    return (levels + 31) // 32


def starts_of(sizes: Integers) -> Integers:
    """Where each of several runs starts, if they stand one after another."""
    return np.cumsum(sizes) - sizes


def _read_integers(state: State, name: str, length: int | None, lowest: int, highest: int) -> Integers:
    array = read_array(state, name, (length,), "i")
    if len(array) and not lowest <= int(array.min()) <= int(array.max()) <= highest:
        raise ValueError(f"the trees' {name} are out of range")
    return array.astype(np.int32)


def _read_finite(state: State, name: str, length: int) -> Floats:
    array = read_array(state, name, (length,))
    if not np.isfinite(array).all():
        raise ValueError(f"the trees' {name} are not finite")
    return array.astype(float)


def _check_trees(forest: Forest) -> None:
    """Every child is a later split or a leaf of its own tree, and has one parent. So every descent ends at a leaf."""
    tree = np.repeat(np.arange(len(forest.sizes)), forest.sizes)
    size, start = forest.sizes[tree], starts_of(forest.sizes)[tree]
    place = np.arange(len(tree)) - start
    children = np.array([forest.left, forest.right])
    inside = np.where(children >= 0, (children > place) & (children < size), children >= -1 - size)
    numbered = 2 * start + tree + size + 1 + children  # a tree's children lie from −1 − size to size − 1
    if not inside.all() or np.bincount(numbered.ravel()).max(initial=0) > 1:
        raise ValueError("the splits do not form trees")


def _model_text(forest: Forest) -> str:
    """The forest without its constant, in LightGBM's text format."""
    columns, width = len(forest.levels), len(forest.constant)
    lines = ["tree", "version=v4", f"num_class={width}", f"num_tree_per_iteration={width}", "label_index=0"]
    lines += [f"max_feature_idx={columns - 1}", "feature_names=" + " ".join(f"x{j}" for j in range(columns))]
    lines += ["feature_infos=" + " ".join(["none"] * columns), ""]
    words = words_for(forest.levels)[forest.features]
    word_edges = np.concatenate([[0], np.cumsum(words)])
    decisions = np.where(words > 0, CATEGORICAL, MISSING_LEFT * forest.missing_left) + MISSING_IS_NAN
    for tree, (start, size) in enumerate(zip(starts_of(forest.sizes).tolist(), forest.sizes.tolist(), strict=True)):
        splits = slice(start, start + size)
        categorical = words[splits] > 0
        arrays: dict[str, np.ndarray] = {
            "split_feature": forest.features[splits],
            "threshold": np.where(categorical, np.cumsum(categorical) - 1, forest.thresholds[splits]),
            "decision_type": decisions[splits],
            "left_child": forest.left[splits],
            "right_child": forest.right[splits],
            "leaf_value": forest.values[start + tree : start + tree + size + 1],
        }
        if categorical.any():
            arrays["cat_boundaries"] = np.concatenate([[0], np.cumsum(words[splits][categorical])])
            arrays["cat_threshold"] = forest.category_sets[word_edges[start] : word_edges[start + size]]
        lines += [f"Tree={tree}", f"num_leaves={size + 1}", f"num_cat={categorical.sum()}"]
        lines += [f"{name}={' '.join(map(repr, array.tolist()))}" for name, array in arrays.items()]
        lines += ["shrinkage=1", "", ""]
    return "\n".join([*lines, "end of trees", ""])
