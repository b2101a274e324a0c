"""All that a model learns from its held-out environments about adapting to a new one."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from causalshift.adaptation.basis import LocalBasis, learn_basis
from causalshift.adaptation.design import LocalDesign
from causalshift.adaptation.learning_curve import BeforeAfter, LearningCurve, trace_learning_curve
from causalshift.adaptation.mundlak import FEWEST_BATCH_ROWS, FEWEST_ENVIRONMENTS, Mundlak, learn_mundlak
from causalshift.adaptation.posterior import fit_labels
from causalshift.adaptation.prior import Prior, learn_prior
from causalshift.base.arrays import Floats, Integers
from causalshift.calibration.forecast import Forecast
from causalshift.calibration.predictors import Predictors
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Outcome
from causalshift.outcomes.bounds import Bounds

_MAIN_TERMS = 5  # the prediction and the leading predictors
_RESPONSES_TRIED = 3


@dataclass(frozen=True)
class Adaptability:
    """How environments depart from the general model, and what following them gained."""

    basis: LocalBasis
    prior: Annotated[Prior, "D=basis.groups"]
    mundlak: Annotated[Mundlak | None, "d=basis.smooth_terms"]  # None unless unlabelled rows helped
    learning_curve: LearningCurve
    usual_error: Annotated[Floats, "k"]  # the mean size of a held-out error, over its forecast's scale


def learn_adaptability(
    outcome: Outcome, predictors: Predictors, forecast: Forecast, y: Floats, members: list[Integers], bounds: Bounds
) -> Adaptability:
    """Learn from held-out rows. `members` has each environment's, in random order."""
    # An environment's mean would give a value away where its other rows have a gap, or a 0, in that column. So all is
    # learnt from a table of blurred predictors, in which they stand side by side.
    forecast = replace(forecast, X=Matrix((predictors.blurred(forecast.X),), len(forecast)))
    side_by_side = replace(predictors, positions=np.arange(len(predictors.positions)))
    basis = learn_basis(outcome, side_by_side, forecast, y)
    local = basis.design(forecast)
    prior, sources = learn_prior(local, y, members, basis.groups)

    def scored(rows: Integers, departures: Floats) -> BeforeAfter:
        """Several responses count alike, and `departures` may be for the first few only."""
        kept = slice(departures.shape[1] if outcome.quadratic else None)
        truth, before, scale = y[rows, kept], forecast.mean[rows, kept], forecast.scale[rows, kept]
        after = bounds.clip(outcome.inverse_link(local.scores[rows, kept] + departures))
        unit = basis.unit[kept] if outcome.quadratic else 1
        loss_before, loss_after = (outcome.loss(truth / unit, each / unit).mean() for each in (before, after))
        error_before, error_after = ((np.abs(truth - each) / scale).mean() for each in (before, after))
        return loss_before, loss_after, error_before, error_after

    mundlak, unlabelled = None, []
    large = [rows for rows in members if len(rows) >= FEWEST_BATCH_ROWS]
    if len(large) >= FEWEST_ENVIRONMENTS:
        main = min(_MAIN_TERMS, len(basis.numbers) + 1)
        mundlak, departures = learn_mundlak(local, y, large, basis.smooth_terms, main)
        unlabelled = [scored(rows, departures[rows]) for rows in large]

    tried, labels = _first_responses(local, y)

    def trial(environment: int, labelled: Integers, others: Integers) -> BeforeAfter:
        unseen = prior.without(np.flatnonzero(sources == environment))
        coef = fit_labels(tried.subset(labelled), labels[labelled], unseen).coef
        return scored(others, tried.subset(others).departures(coef))

    learning_curve = trace_learning_curve(members, unlabelled, trial, cost=tried.scores.shape[1])
    sizes = np.abs(y - forecast.mean) / forecast.scale
    usual_error = np.mean([sizes[rows].mean(axis=0) for rows in members], axis=0)
    basis = replace(basis, predictors=predictors)
    return Adaptability(
        basis, prior, mundlak if learning_curve.loss_ratios[0] < 1 else None, learning_curve, usual_error
    )


def _first_responses(local: LocalDesign, y: Floats) -> tuple[LocalDesign, Floats]:
    """Responses are adapted one by one, so a few can stand for many."""
    if not local.outcome.quadratic:
        return local, y
    names = ("scores", "relative_scores", "amplitude", "flatness", "precision", "inverse_dispersion")
    return replace(local, **{name: getattr(local, name)[:, :_RESPONSES_TRIED] for name in names}), y[
        :, :_RESPONSES_TRIED
    ]
