"""Small trees that tell, from x and the prediction, how large an error to expect."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
from scipy.optimize import minimize

from causalshift.base.arrays import Floats
from causalshift.base.saved import Inherited
from causalshift.base.threads import map_ahead, serial_blas
from causalshift.data.matrix import Matrix
from causalshift.data.schema import Schema
from causalshift.models.trees.boosting import boost_folds
from causalshift.models.trees.design import TreeDesign
from causalshift.models.trees.forest import Forest
from causalshift.models.trees.problem import TreeProblem, TreeSettings
from causalshift.outcomes.counts import COUNTS
from causalshift.validation.held_out import HeldOut

# For steps. With many bins, the edge of a small group falls close to that of a bin.
_SHARP = TreeSettings(learning_rate=0.4, leaves=3, least_rows=40, bins=1023, rounds=100, patience=10)
_SMOOTH = TreeSettings(
    0.3, leaves=8, least_rows=40, feature_fraction=0.7, random_thresholds=True, bins=63, rounds=200, patience=15
)
_MOST_WEIGHT = 1.5
_BINNED_ROWS = 5_000
_FEWEST_ROWS = 200
_MOST_COLUMNS = 1_000  # past it, the trees see the prediction and the spread alone
_MOST_RESPONSES = 10
_LEAST_GAIN = 0.003  # in the held-out log likelihood of a row; less would narrow the intervals by under 0.3%
_CHANCE_GAIN = 10  # over all rows: more than choosing the rounds and the weights gains from noise alone


@dataclass(frozen=True)
class ErrorTrees:
    """For each response, the log of the factor by which an error is larger than the model's spread says."""

    features: Annotated[Schema | None, Inherited("columns.features")]  # the columns of X, if the trees see them
    forests: Annotated[list[Forest | None], "k", "q=seen_columns + 2, s=1"]

    def factors(self, X: Matrix, mean: Floats, spread: Floats) -> Floats:
        """The factors (n, k) for rows of X with these predictions and spreads (n, k)."""
        seen = None if self.features is None else X
        logs = np.zeros(mean.shape)
        for j, forest in enumerate(self.forests):
            if forest is not None:
                logs[:, j] = forest.predict(_design(seen, mean[:, j], spread[:, j]).values)[:, 0]
        return np.exp(logs)

    @property
    def seen_columns(self) -> int:
        """How many of X's columns the trees see."""
        return 0 if self.features is None else len(self.features.names)

    def is_sound(self) -> bool:
        """Whether the forests tell only how the size follows x, and not its level."""
        return not any(forest.constant.any() for forest in self.forests if forest is not None)


def fit_error_trees(held_out: HeldOut, sizes: Floats, scale: Floats) -> tuple[ErrorTrees | None, Floats]:
    """Trees for absolute errors (r, k) that are thought proportional to `scale` (r, k), or None if they do not help.

    Also each row's factor (r, k), from trees that did not see its environment.
    """
    factors = np.ones(sizes.shape)
    if len(sizes) < _FEWEST_ROWS or sizes.shape[1] > _MOST_RESPONSES:
        return None, factors
    X = held_out.X if held_out.X is not None and held_out.X.width <= _MOST_COLUMNS else None
    forests: list[Forest | None] = []
    for j in range(sizes.shape[1]):
        by_mean, by_spread = held_out.follows_x(j)  # no tree splits on a column of zeros
        design = _design(X, held_out.mean[:, j] * by_mean, held_out.spread[:, j] * by_spread)
        forest, factors[:, j] = _fit_response(design, held_out, sizes[:, j], scale[:, j])
        forests.append(forest)
    trees = ErrorTrees(None if X is None else held_out.features, forests)
    return (trees if any(forests) else None), factors


def _fit_response(design: TreeDesign, held_out: HeldOut, sizes: Floats, scale: Floats) -> tuple[Forest | None, Floats]:
    """Sharp and smooth trees, with the weights that fit the held-out sizes best, and their factors (r,).

    The weights may add up to more than 1, since trees that stop early fall short of a large step.
    """
    if not sizes.any():
        return None, np.ones(len(sizes))
    folds, shares = held_out.folds, held_out.shares
    unitless, exposure = sizes[:, None] / sizes.mean(), scale / scale.mean()  # as counts are, whatever y's units
    problem = TreeProblem(design, unitless, COUNTS, held_out.environments, held_out.weights, exposure=exposure)
    with serial_blas:
        kinds = list(map_ahead(partial(boost_folds, problem, folds, 1), (_SHARP, _SMOOTH)))
    forests, logs = [], np.zeros((len(sizes), 2))
    for kind, boosted in enumerate(kinds):
        # Each fold's constant errs against its held-out level. Only how the size follows x is wanted here.
        constants = np.repeat([each.constant[0] for each in boosted.forests], [len(fold.rows) for fold in folds])
        logs[boosted.scores.rows, kind] = boosted.scores.predictions[:, 0] - constants
        forests += [replace(each, constant=np.zeros(1)) for each in boosted.forests]

    def held_out_misfit(weights: Floats) -> float:
        return misfit(sizes, scale * np.exp(logs @ weights), shares)

    best = minimize(held_out_misfit, np.full(2, 0.5), method="SLSQP", bounds=[(0, _MOST_WEIGHT)] * 2)
    if best.fun > misfit(sizes, scale, shares) - max(_LEAST_GAIN, _CHANCE_GAIN * shares @ shares / shares.sum() ** 2):
        return None, np.ones(len(sizes))
    return Forest.weighted_sum(forests, np.repeat(best.x / len(folds), len(folds))), np.exp(logs @ best.x)


def misfit(sizes: Floats, scale: Floats, shares: Floats) -> float:
    """Minus the mean log likelihood, up to a constant, of Laplace errors whose `sizes` follow `scale`."""
    tiny = np.finfo(float).tiny
    return float(np.sum(shares @ np.log(scale) / shares.sum() + np.log(shares @ (sizes / scale) + tiny)))


def _design(X: Matrix | None, mean: Floats, spread: Floats) -> TreeDesign:
    own = np.column_stack([mean, spread])
    return TreeDesign(Matrix((own,), len(own)) if X is None else X.beside(X.like(own)), _BINNED_ROWS)
