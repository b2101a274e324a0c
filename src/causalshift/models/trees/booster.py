"""One LightGBM model in training."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from causalshift.base.arrays import Floats, Integers, Reals
from causalshift.models.trees.backend import lightgbm
from causalshift.models.trees.extraction import extract_forest
from causalshift.models.trees.forest import Forest
from causalshift.models.trees.gradient import AnchorGradient
from causalshift.models.trees.problem import TreeProblem, TreeSettings
from causalshift.models.trees.screening import screened_columns
from causalshift.numerics.anchor_space import AnchorSpace

Checkpoint = tuple[int, Floats]  # the rounds that grew trees, and the correction (s,) of the constant


class Booster:
    """Boosts on some rows, in increasing order, or on all (a slice), from the raw scores `start` (n, s) if given.

    LightGBM sees y in the problem's `units`. The forest is in y's own, and does not include `start`.
    """

    def __init__(
        self, problem: TreeProblem, rows: Integers | slice, gamma: float, settings: TreeSettings, start: Floats | None
    ) -> None:
        self._levels, self._features = problem.design.levels, screened_columns(problem, rows)
        if len(self._features) < len(self._levels):
            problem = replace(problem, design=problem.design.of_columns(self._features))
        self._problem, self._rows, self._start, self._loss = problem, rows, start, problem.loss
        self._settings = settings
        self._weights: Reals | None = None
        if problem.weights is not None:
            self._weights = (problem.weights[rows] / problem.weights[rows].mean()).astype(np.float32)
        self._constant = self._loss.best_constant(*self._y_and_offset(rows), self._weights)
        training, self._y = self._labelled(rows)
        training.set_weight(self._weights)

        codes = problem.environments.codes[rows]
        anchors = None if problem.anchors is None else problem.anchors[rows]
        if anchors is None and codes.min() == codes.max():
            gamma = 1  # the penalty is on the intercept alone, and vanishes at the best one
        # LightGBM's Poisson objective refuses a y that is all 0.
        objective = self._loss.built_in if gamma == 1 and self._y.any() else None
        self._gradient = None
        if objective is None:
            space = AnchorSpace(codes, anchors)
            self._gradient = AnchorGradient(self._loss, self._y, self._weights, space, gamma, settings.learning_rate)
        parameters = settings.parameters(len(self._y), self._loss) | {"objective": objective or "none"}
        self._model = lightgbm().Booster(parameters, training)

    def hold_out(self, rows: Integers) -> None:
        """Keep track of the scores of these rows, which are in increasing order. Call it before `advance`."""
        held_out, self._held_out_y = self._labelled(rows)
        self._model.add_valid(held_out, "held out")

    def advance(self, rounds: int) -> None:
        """Grow one tree for each score, so many times."""
        for _ in range(rounds):
            self._model.update(fobj=None if self._gradient is None else self._derivatives)

    def checkpoint(self) -> Checkpoint:
        """What `forest` needs to give the model as it is now. Unless γ = 1, the constant is refitted on the loss."""
        correction = np.zeros(self._loss.width)
        if self._gradient is not None:
            score = self._current(self._model.eval_train).astype(np.float32)
            correction = self._loss.best_constant(self._y, score, self._weights)
        return self._model.current_iteration(), correction

    def held_out_losses(self, now: Checkpoint) -> Floats:
        """The loss of each held-out row, with y in the problem's `units`."""
        current = self._current(self._model.eval_valid)  # means for a built-in objective, and otherwise raw scores
        mean = current if self._gradient is None else self._loss.mean(current + now[1])
        return self._loss.by_row(self._held_out_y, mean)

    def forest(self, checkpoint: Checkpoint) -> Forest:
        """The model at a checkpoint."""
        rounds, correction = checkpoint
        text = self._model.model_to_string(num_iteration=rounds) if rounds else ""  # to LightGBM, 0 means all
        forest = extract_forest(text, correction, self._problem.design, self._rows)
        if self._loss.quadratic:
            forest = forest.scaled(self._problem.units)
        features = self._features[forest.features].astype(forest.features.dtype)
        return replace(forest, levels=self._levels, features=features, constant=forest.constant + self._constant)

    def _y_and_offset(self, rows: Integers | slice) -> tuple[Floats, Floats]:
        """y and the raw score before the constant and the trees, both (n, s)."""
        y = self._problem.y[rows, -self._loss.width :]
        offset = np.zeros(y.shape) if self._start is None else self._start[rows]
        if self._problem.exposure is not None:
            offset = offset + np.log(self._problem.exposure[rows, None])
        return y, offset

    def _labelled(self, rows: Integers | slice) -> tuple[Any, Reals]:
        """LightGBM's data set of these rows, and their y (n, s) as it is boosted."""
        y, offset = self._y_and_offset(rows)
        units, score = self._problem.units, offset + self._constant
        if self._loss.quadratic:
            y, score = y - score, np.zeros_like(score)  # before single precision can lose what a large offset leaves
        else:
            score -= np.log(units)
        boosted = np.asfortranarray(y / units, np.float32)
        dataset = self._problem.design.binned(rows, self._settings.bins, self._settings.threads)
        dataset.set_label(boosted.argmax(axis=1) if self._loss.softmax else boosted[:, 0])
        dataset.set_init_score(score.ravel(order="F"))
        return dataset, boosted

    def _derivatives(self, score: Floats, _: Any) -> tuple[Reals, Reals]:
        assert self._gradient is not None
        gradient, curvature = self._gradient(score.reshape(len(score), -1))
        return gradient.ravel(order="F"), curvature.ravel(order="F")

    def _current(self, evaluate: Callable[..., Any]) -> Floats:
        """LightGBM's running predictions (n, s), which it shows only to a metric. The next round overwrites them."""
        shown = []

        def look(predictions: Floats, _: Any) -> tuple[str, float, bool]:
            shown.append(predictions.reshape(len(predictions), -1))
            return "none", 0.0, False

        evaluate(look)
        return shown[0]
