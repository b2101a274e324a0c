"""From a new environment's rows to the update of the model, with the reasons in words."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from causalshift.adaptation.adaptability import Adaptability
from causalshift.adaptation.design import LocalDesign
from causalshift.adaptation.mundlak import FEWEST_ENVIRONMENTS, FEWEST_ROWS
from causalshift.adaptation.own_trees import FEWEST_FOR_TREES, grow_own_trees
from causalshift.adaptation.posterior import fit_labels
from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import counted
from causalshift.base.threads import blocks
from causalshift.calibration.forecast import Forecast
from causalshift.data.protocols import Outcome
from causalshift.models.trees.forest import Forest
from causalshift.outcomes.bounds import Bounds
from causalshift.outcomes.classes import CLASSES

BLOCK_ROWS = 10_000  # that are expanded into the basis at once, and that the coefficients are fitted to
_CLEAR = 2.5  # standard errors
_SURPRISING = 4  # times less loss than the held-out environments lead one to expect
_FEWEST_FOR_PROOF, _LEAST_PROOF = 5, 8  # labels, and twice their log likelihood ratio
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
class LabelledRows:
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
            f"environments of {FEWEST_ROWS} rows."
        )
    if mundlak is None:
        return ModelUpdate().noting(
            "Unlabelled rows changed nothing, as they showed no gain in the held-out environments."
        )
    if len(forecast) < FEWEST_ROWS:
        return ModelUpdate().noting(f"The batch's means changed nothing, as they take at least {FEWEST_ROWS} rows.")
    local = adaptability.basis.design(forecast.subset(_shuffled(len(forecast))[:BLOCK_ROWS]))
    if mundlak.looks_picked(local):
        return ModelUpdate().noting(
            "The batch's means changed nothing: its rows vary far less than any training environment's, as if they "
            "were picked by their values. Pass all of the environment's rows, or a random sample."
        )
    sentence = f"The means of {counted(len(forecast), 'row')} corrected the level and the predictors' effects."
    return ModelUpdate(
        mundlak.coef(local), None, learning_curve.loss_ratios[0], learning_curve.error_ratios[0], (sentence,)
    )


def with_labels(
    update: ModelUpdate, adaptability: Adaptability, forecast: Forecast, y: Floats, bounds: Bounds
) -> tuple[ModelUpdate, LabelledRows | None]:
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
    losses_before, losses_after = outcome.loss(y, mean_before), outcome.loss(y, mean_after)
    loss_ratio, error_ratio = adaptability.learning_curve.at(len(y))
    inverse_dispersion = basis.inverse_dispersion(forecast) / adaptability.prior.noise
    if _clearly_lower(*(_deviances(outcome, y, mean, inverse_dispersion) for mean in (mean_before, mean_after))):
        measured = update.loss_ratio * losses_after.sum() / losses_before.sum()
        # Many labels, or a surprise, tell more about this environment than the training ones do.
        surprising = not loss_ratio < 1 or measured < loss_ratio / _SURPRISING
        loss_ratio = measured if len(y) >= FEWEST_FOR_TREES or surprising else loss_ratio

    parts = "the level, the slope and the predictors' effects" + (", and added trees" if forest else "")
    sentences = (*update.sentences, f"{counted(len(y), 'label')} corrected {parts}.")
    if update.coef is not None:
        loss_ratio, error_ratio = min(update.loss_ratio, loss_ratio), min(update.error_ratio, error_ratio)
    return ModelUpdate(coef, forest, loss_ratio, error_ratio, sentences), LabelledRows(forecast, y, mean_after)


def looks_picked(forecast: Forecast, y: Floats) -> bool:
    """Whether all labels (r, K) are of one class, which chance would seldom bring about."""
    return bool(np.count_nonzero(y.any(axis=0)) == 1 and CLASSES.loss(y, forecast.mean).sum() > -np.log(_LEAST_CHANCE))


def _moved(local: LocalDesign, coef: Floats | None) -> LocalDesign:
    return local if coef is None else replace(local, scores=local.scores + local.departures(coef))


def _deviances(outcome: Outcome, y: Floats, mean: Floats, inverse_dispersion: Floats) -> Floats:
    """Minus twice each row's log likelihood (n,), up to a constant."""
    if outcome.quadratic:
        return ((y - mean) ** 2 * inverse_dispersion).sum(axis=1)
    return outcome.loss(y, mean) * (2 if outcome.categorical else inverse_dispersion[:, 0])


def _clearly_lower(before: Floats, after: Floats) -> bool:
    """A paired t-test of the deviance residuals' sizes, which are less skewed than the deviances (n,).

    Steady gains are no proof if they are small, since a few labels often lack the rare large values.
    """
    if len(before) < _FEWEST_FOR_PROOF or before.sum() - after.sum() < _LEAST_PROOF:
        return False
    gains = np.sqrt(np.abs(before)) - np.sqrt(np.abs(after))
    return bool(gains.mean() > _CLEAR * gains.std(ddof=1) / np.sqrt(len(gains)))


def _shuffled(count: int) -> Integers:
    return np.random.default_rng(0).permutation(count)
