"""From LightGBM's model text to a `Forest` that knows what to do with gaps that training did not have."""

import re

import numpy as np
from numpy.typing import NDArray

from causalshift.base.arrays import Floats, Integers, Mask
from causalshift.models.trees.design import TreeDesign
from causalshift.models.trees.forest import Forest, starts_of, words_for
from causalshift.models.trees.pruning import child_nodes, without_small_leaves

_MISSING_LEFT, _MISSING_IS_NAN = 2, 8  # bits of LightGBM's decision_type, from its tree.h
_LARGEST = float(np.finfo(float).max)


class _TreeText:
    """The lines "name=numbers" of all trees."""

    def __init__(self, text: str) -> None:
        self._text = text.partition("end of trees")[0]

    def read(self, name: str, dtype: type = np.int32) -> np.ndarray:
        return np.fromstring(" ".join(re.findall(f"\n{name}=(.*)", self._text)).strip(), dtype, sep=" ")


def extract_forest(model_text: str, constant: Floats, design: TreeDesign, rows: Integers | slice) -> Forest:
    """The trees of a model that was trained on these `rows` of the design, plus a `constant` (s,).

    Where those rows have no gap in a column, a gap goes to the child that had more rows, and so does a category that
    they lack. LightGBM itself would read a missing number as 0, and send every such category to the right.
    Every leaf holds at least five of the rows.
    """
    text = _TreeText(model_text)
    sizes, features, decisions = text.read("num_leaves") - 1, text.read("split_feature"), text.read("decision_type")
    left, right = text.read("left_child"), text.read("right_child")
    categorical = design.levels[features] > 0

    has_gaps = np.zeros(len(design.levels), bool)
    for feature in np.unique(features[categorical | (decisions & _MISSING_IS_NAN > 0)]):
        has_gaps[feature] = np.isnan(design.column(feature, rows)).any()
    node_rows = np.append(text.read("internal_count"), text.read("leaf_count"))
    left_rows, right_rows = node_rows[child_nodes(sizes, left, right)]
    missing_left = np.where(has_gaps[features], decisions & _MISSING_LEFT > 0, left_rows > right_rows)

    # A missing category always goes right, so the children change places.
    swapped = categorical & ~has_gaps[features] & missing_left
    forest = Forest(
        levels=design.levels,
        constant=constant,
        sizes=sizes,
        features=features,
        thresholds=np.clip(text.read("threshold", float) / design.factors[features], -_LARGEST, _LARGEST),
        missing_left=missing_left & ~categorical,
        left=np.where(swapped, right, left),
        right=np.where(swapped, left, right),
        gains=text.read("split_gain", float),
        category_sets=_category_sets(text, features[categorical], swapped[categorical], design, rows),
        values=text.read("leaf_value", float),
    )
    return without_small_leaves(forest, node_rows, text.read("internal_value", float))


def _category_sets(
    text: _TreeText, features: Integers, swapped: Mask, design: TreeDesign, rows: Integers | slice
) -> NDArray[np.uint32]:
    """The sets of the categorical splits, each padded to its column's length, and complemented where `swapped`."""
    words = words_for(design.levels)[features]
    sets = np.zeros(words.sum(), np.uint32)
    steps = np.diff(text.read("cat_boundaries"))
    written = steps[steps > 0]  # each tree's boundaries start again from 0
    shifts = np.repeat(starts_of(words) - starts_of(written), written)
    sets[shifts + np.arange(len(shifts))] = text.read("cat_threshold", np.uint32)

    for feature in np.unique(features[swapped]):
        seen = np.zeros(32 * words_for(design.levels)[feature], bool)
        seen[design.column(feature, rows).astype(int)] = True
        seen_words = np.packbits(seen, bitorder="little").view("<u4")
        places = starts_of(words)[swapped & (features == feature), None] + np.arange(len(seen_words))
        sets[places] = seen_words & ~sets[places]
    return sets
