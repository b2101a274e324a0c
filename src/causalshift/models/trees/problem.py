"""What is boosted, and with which settings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.base.labels import Labelled
from causalshift.base.threads import thread_count
from causalshift.data.dataset import Dataset
from causalshift.data.protocols import Outcome
from causalshift.models.trees.backend import usable_threads
from causalshift.models.trees.design import TreeDesign
from causalshift.models.trees.losses import TreeLoss

_ROWS_PER_THREAD = 20_000


@dataclass(frozen=True, eq=False)
class TreeProblem:
    """The rows to boost on. `dataclasses.replace` gives another outcome or other weights on the same design.

    Attributes
    ----------
    design : TreeDesign
    y : ndarray of shape (n, k)
        As the outcome encodes it.
    outcome : Outcome
    environments : Labelled
    weights, exposure : ndarrays of shape (n,), optional
    anchors : ndarray of shape (n, q), optional
    """

    design: TreeDesign
    y: Floats
    outcome: Outcome
    environments: Labelled
    weights: Floats | None = None
    exposure: Floats | None = None
    anchors: Floats | None = None

    @classmethod
    def of(cls, data: Dataset, outcome: Outcome) -> "TreeProblem":
        """The problem of a data set whose numbers have been checked."""
        anchors = None if data.anchors is None else data.anchors.take()
        return cls(TreeDesign(data.X), data.y.take(), outcome, data.environments, data.weights, data.exposure, anchors)

    @property
    def loss(self) -> TreeLoss:
        """The outcome's loss."""
        return TreeLoss(self.outcome, self.outcome.score_width(self.y.shape[1]))

    @cached_property
    def units(self) -> Floats:
        """What y is divided by (s,), so that neither the settings nor single precision depend on its units."""
        sizes = self.outcome.units(self.y, self.weights)
        return np.where(sizes > 0, sizes, 1)


@dataclass(frozen=True)
class TreeSettings:
    """How trees are grown.

    Attributes
    ----------
    learning_rate : float
    leaves, max_depth : int
        The most leaves and levels of a tree. A depth of None sets no limit.
    least_rows : int
        The rows that LightGBM aims to leave in a leaf. A small table lowers it to a twentieth, but not below 5.
    l2 : float
        The ridge on the leaves' values, in rows of curvature 1.
    feature_fraction : float
        The share of columns that each tree draws.
    random_thresholds : bool
        Whether each split tries one random threshold of each column, as extremely randomised trees do.
    bins : int
        The most thresholds that a column offers. Fewer are quicker, and coarser in its tails.
    seed : int
    rounds : int
        The number of rounds or, with early stopping, the most.
    patience : int or None
        Folds stop after this many rounds without a lower held-out loss. With None they run all `rounds`.
    threads : int
    """

    learning_rate: float = 0.1
    leaves: int = 31
    max_depth: int | None = None
    least_rows: int = 20
    l2: float = 0.0
    feature_fraction: float = 1.0
    random_thresholds: bool = False
    bins: int = 255
    seed: int = 0
    rounds: int = 1000
    patience: int | None = 30
    threads: int = 1

    def parameters(self, rows: int, loss: TreeLoss) -> dict[str, Any]:
        """LightGBM's parameters for a fit to so many rows, but for the objective."""
        least_rows = min(self.least_rows, max(rows // 20, FEWEST_ROWS))
        return {
            "learning_rate": self.learning_rate,
            "num_leaves": self.leaves,
            "max_depth": self.max_depth or -1,
            "min_data_in_leaf": least_rows,
            "min_data_per_group": least_rows,
            "cat_smooth": least_rows / 2,  # a category with fewer rows is not split off
            "lambda_l2": self.l2,
            # Where the curvature vanishes, a Newton step has no bound. No tree moves a log or log odds by more than 1.
            "max_delta_step": 0 if loss.quadratic else 1 / self.learning_rate,
            "feature_fraction": self.feature_fraction,
            "extra_trees": self.random_thresholds,
            "num_class": loss.width,
            "seed": self.seed,
            "num_threads": usable_threads(self.threads),
            "force_col_wise": True,  # otherwise a timing run chooses, and the sums' rounding differs between fits
            "deterministic": True,
            "metric": "None",
            "verbosity": -1,
        }


def threads_for(rows: int) -> int:
    """The threads that one forest on so many rows can keep busy."""
    return min(thread_count(), rows // _ROWS_PER_THREAD + 1)
