"""What a calibrated model keeps of its held-out environments, for `adapt` and `diagnose`."""

from dataclasses import dataclass

import numpy as np

from causalshift.adaptation.adaptability import Adaptability, learn_adaptability
from causalshift.base.arrays import Floats, Integers, rows_by_code
from causalshift.base.threads import serial_blas
from causalshift.calibration.baseline import BatchBaseline, learn_baseline
from causalshift.calibration.forecast import Forecast
from causalshift.calibration.loss_forecast import LossForecast, learn_loss_forecast
from causalshift.calibration.model import Calibration, fit_calibration
from causalshift.calibration.predictors import Predictors, choose_predictors
from causalshift.data.protocols import Outcome
from causalshift.data.sampling import unweighted
from causalshift.data.schema import Schema
from causalshift.outcomes.bounds import Bounds
from causalshift.validation.held_out import HeldOut

_MOST_ENVIRONMENTS = 120
_ROWS, _LEAST_QUOTA, _CURVE_QUOTA, _ON_CURVE = 7_000, 80, 300, 6


@dataclass(frozen=True)
class HeldOutSummary:
    """Sums and coefficients. No row is kept."""

    predictors: Predictors
    adaptability: Adaptability
    loss_forecast: LossForecast
    baseline: BatchBaseline | None  # None unless two environments have enough rows


def calibrate_and_summarise(
    held_out: HeldOut, outcome: Outcome, bounds: Bounds, guarantee: str
) -> tuple[Calibration, HeldOutSummary]:
    """All that the held-out rows teach: intervals or class sets, and what `adapt` and `diagnose` need."""
    calibration, forecast = fit_calibration(held_out, outcome, bounds, guarantee)
    return calibration, _summarise(held_out, forecast, outcome, bounds)


def _summarise(held_out: HeldOut, forecast: Forecast, outcome: Outcome, bounds: Bounds) -> HeldOutSummary:
    """Learn from a sample of the held-out rows, which have this `forecast`."""
    samples = _samples(held_out.environments.codes, held_out.weights)
    rows, edges = np.concatenate(samples), np.cumsum(list(map(len, samples)))
    members: list[Integers] = np.split(np.arange(len(rows)), edges[:-1])
    few, y = forecast.subset(rows), held_out.y[rows]
    with serial_blas:
        predictors = choose_predictors(few.X, held_out.features or Schema(), outcome.link(few.rate))
        return HeldOutSummary(
            predictors=predictors,
            adaptability=learn_adaptability(outcome, predictors, few, y, members, bounds),
            loss_forecast=learn_loss_forecast(outcome, held_out, forecast),
            baseline=learn_baseline(predictors, predictors.values(few.X), members),
        )


def _samples(codes: Integers, weights: Floats | None) -> list[Integers]:
    """Random rows of random environments. A few give enough rows for the learning curve at 200 labels."""
    rng = np.random.default_rng(0)
    # In order of their first rows, and not of their labels, so that how those are spelt changes nothing.
    members = sorted(rows_by_code(codes), key=lambda rows: rows[0])
    members = [members[place] for place in rng.permutation(len(members))[:_MOST_ENVIRONMENTS]]
    members = [unweighted(rows, weights, rng) for rows in members]  # as a new environment's rows will be
    quota = max(_ROWS // len(members), _LEAST_QUOTA)
    on_curve = [place for place, rows in enumerate(members) if len(rows) >= _CURVE_QUOTA][:_ON_CURVE]
    return [
        rng.permutation(rows)[: max(quota, _CURVE_QUOTA) if place in on_curve else quota]
        for place, rows in enumerate(members)
    ]
