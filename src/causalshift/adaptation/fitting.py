"""From a new environment's rows to the update of the model, with the reasons in words."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from causalshift.adaptation.adaptability import Adaptability
from causalshift.adaptation.design import LocalDesign
from causalshift.adaptation.mundlak import FEWEST_BATCH_ROWS, FEWEST_ENVIRONMENTS
from causalshift.adaptation.own_trees import FEWEST_FOR_TREES, grow_own_trees
from causalshift.adaptation.posterior import FEWEST_FOR_SHARED, fit_labels
from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import counted
from causalshift.base.threads import blocks
from causalshift.calibration.forecast import Forecast
from causalshift.data.protocols import Outcome
from causalshift.models.trees.forest import Forest
from causalshift.outcomes.bounds import Bounds
from causalshift.outcomes.classes import CLASSES

BLOCK_ROWS = 10_000  # that are expanded into the basis at once, and that the coefficients are fitted to
_FEWEST_TO_MEASURE = 5  # labels, from which they tell the gain better than the held-out environments do
_LEAST_CHANCE = 0.02  # of drawing labels of one class only, below which they were probably picked


@dataclass(frozen=True)
class ModelUpdate:
    """What adapting does to the raw scores. With neither coefficients nor trees, it does nothing."""

    coef: Annotated[Floats | None, "D, s"] = None
    forest: Forest | None = None
    loss_ratio: float = 1.0  # to be expected, after over before; NaN if the training environments could not tell
    error_ratio: float = 1.0
    sentences: tuple[str, ...] = ()

    def noting(self, sentence: str) -> "ModelUpdate":
        """The same update, with one more sentence about it."""
        return replace(self, sentences=(*self.sentences, sentence))


@dataclass(frozen=True)
class LeaveOneOut:
    """The labelled rows that count."""

    forecast: Forecast  # the general model's
    y: Floats  # (r, k)
    left_out: Floats  # (r, k) the adapted means, had each row's own label been left out


def from_unlabelled(adaptability: Adaptability, forecast: Forecast) -> ModelUpdate:
    """What the batch's own means call for."""
    mundlak, learning_curve = adaptability.mundlak, adaptability.learning_curve
    if not learning_curve.environments[0]:
        return ModelUpdate().noting(
            f"Unlabelled rows changed nothing: learning what they mean takes {FEWEST_ENVIRONMENTS} held-out "
            f"environments of {FEWEST_BATCH_ROWS} rows."
        )
    if mundlak is None:
        return ModelUpdate().noting(
            "Unlabelled rows changed nothing, as they showed no gain in the held-out environments."
        )
    if len(forecast) < FEWEST_BATCH_ROWS:
        return ModelUpdate().noting(
            f"The batch's means changed nothing, as they take at least {FEWEST_BATCH_ROWS} rows."
        )
    local = adaptability.basis.design(forecast.subset(_shuffled(len(forecast))[:BLOCK_ROWS]))
    if mundlak.looks_picked(local):
        return ModelUpdate().noting(
            "The batch's means changed nothing: its rows vary far less than any training environment's, as if they "
            "were picked by their values. Pass all of the environment's rows, or a random sample."
        )
    sentence = f"The predictions were adjusted for the predictors' means in {counted(len(forecast), 'row')}."
    return ModelUpdate(
        mundlak.coef(local), None, learning_curve.loss_ratios[0], learning_curve.error_ratios[0], (sentence,)
    )


def with_labels(
    update: ModelUpdate, adaptability: Adaptability, forecast: Forecast, y: Floats, bounds: Bounds
) -> tuple[ModelUpdate, LeaveOneOut | None]:
    """Add what the labels y (r, k) of some rows call for."""
    basis, outcome = adaptability.basis, adaptability.basis.outcome
    if outcome.categorical and looks_picked(forecast, y):
        return update.noting("The labels changed nothing, as all are of one class. Label rows at random."), None
    order = _shuffled(len(y))
    forecast, y = forecast.subset(order), y[order]
    first = np.arange(min(len(y), BLOCK_ROWS))
    local = _moved(basis.design(forecast.subset(first)), update.coef)
    posterior = fit_labels(local, y[first], adaptability.prior)
    coef = posterior.coef if update.coef is None else posterior.coef + update.coef
    before, scores, counts = local.scores, posterior.left_out, posterior.robust_weights.all(axis=1)
    for rows in blocks(len(first), len(y), BLOCK_ROWS):
        more = basis.design(forecast.subset(np.arange(rows.start, rows.stop)))
        before = np.vstack([before, _moved(more, update.coef).scores])
        scores, counts = np.vstack([scores, _moved(more, coef).scores]), np.append(counts, np.ones(len(more), bool))
    if outliers := int((~counts).sum()):
        update = update.noting(
            f"{counted(outliers, 'label')} lay far from all the rest and got no weight: check for errors."
        )
    if not counts.any():
        return update, None

    forecast, y, before, scores = forecast.subset(np.flatnonzero(counts)), y[counts], before[counts], scores[counts]
    forest = None
    if len(y) >= FEWEST_FOR_TREES:
        forest, scores = grow_own_trees(outcome, basis.predictors, forecast.X, y, scores)
    mean_before, mean_after = (bounds.clip(outcome.inverse_link(each)) for each in (before, scores))
    loss_ratio, error_ratio = adaptability.learning_curve.at(len(y))
    if update.coef is not None:
        loss_ratio, error_ratio = min(update.loss_ratio, loss_ratio), min(update.error_ratio, error_ratio)
    if len(y) >= _FEWEST_TO_MEASURE:
        loss_ratio = update.loss_ratio * _expected_loss_ratio(outcome, y, mean_before, mean_after)

    parts = "the intercept, the calibration slope and the predictors' effects"
    if len(first) < FEWEST_FOR_SHARED:
        parts = "the intercept and the calibration slope"
    elif forest:
        parts += ", and added trees"
    sentences = (*update.sentences, f"{counted(len(y), 'label')} corrected {parts}.")
    return ModelUpdate(coef, forest, loss_ratio, error_ratio, sentences), LeaveOneOut(forecast, y, mean_after)


def looks_picked(forecast: Forecast, y: Floats) -> bool:
    """Whether all labels (r, K) are of one class, which chance would seldom bring about."""
    return bool(np.count_nonzero(y.any(axis=0)) == 1 and CLASSES.loss(y, forecast.mean).sum() > -np.log(_LEAST_CHANCE))


def _moved(local: LocalDesign, coef: Floats | None) -> LocalDesign:
    return local if coef is None else replace(local, scores=local.scores + local.departures(coef))


def _expected_loss_ratio(outcome: Outcome, y: Floats, before: Floats, after: Floats) -> float:
    """The loss after adapting over that before, if the leave-one-out means `after` (r, k) are the posterior's.

    The loss of any other prediction then exceeds theirs by its Bregman divergence from them. That is far steadier
    than the difference of two losses on a few labels.
    """
    left = outcome.loss(y, after).sum()
    gained = (outcome.loss(after, before) - outcome.loss(after, after)).sum()
    return float(left / (left + gained)) if gained > 0 else 1.0


def _shuffled(count: int) -> Integers:
    return np.random.default_rng(0).permutation(count)
