"""What a calibrated model keeps of its held-out environments, for `adapt` and `diagnose`."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Integers, rows_by_code
from causalshift.base.threads import serial_blas
from causalshift.core.protocols import Outcome
from causalshift.core.schema import Columns, Schema
from causalshift.core.state import State
from causalshift.outcomes.bounds import Bounds
from causalshift.robustness.adaptation.adaptability import Adaptability, learn_adaptability
from causalshift.robustness.calibration.held_out import HeldOut
from causalshift.robustness.diagnosis.norms import Norms, learn_norms
from causalshift.robustness.diagnosis.outlook import Outlook, learn_outlook
from causalshift.robustness.forecast import Forecast
from causalshift.robustness.predictors import Predictors, choose_predictors

_MOST_ENVIRONMENTS = 120
_ROWS, _LEAST_QUOTA, _REHEARSAL_QUOTA, _REHEARSED = 7_000, 80, 300, 6


@dataclass(frozen=True)
class Experience:
    """Sums and coefficients. No row is kept."""

    predictors: Predictors
    adaptability: Adaptability
    outlook: Outlook
    norms: Norms | None  # None unless two environments have enough rows

    def state(self) -> State:
        """What a model file holds."""
        return {name: part and part.state() for name, part in vars(self).items()}


def read_experience(state: State | None, outcome: Outcome, columns: Columns) -> Experience | None:
    """The checked experience that `state` wrote. A file of format 1 has none."""
    if state is None:
        return None
    predictors = Predictors.from_state(state["predictors"], columns.features)
    return Experience(
        predictors=predictors,
        adaptability=Adaptability.from_state(state["adaptability"], outcome, predictors, columns.responses.width),
        outlook=Outlook.from_state(state["outlook"]),
        norms=None if state["norms"] is None else Norms.from_state(state["norms"], predictors),
    )


def learn_experience(held_out: HeldOut, forecast: Forecast, outcome: Outcome, bounds: Bounds) -> Experience:
    """Learn from a sample of the held-out rows, which have this `forecast`."""
    samples = _samples(held_out.environments.codes)
    rows, edges = np.concatenate(samples), np.cumsum(list(map(len, samples)))
    members: list[Integers] = np.split(np.arange(len(rows)), edges[:-1])
    few, y = forecast.subset(rows), held_out.y[rows]
    with serial_blas:
        predictors = choose_predictors(few.X, held_out.features or Schema(), outcome.link(few.rate))
        return Experience(
            predictors=predictors,
            adaptability=learn_adaptability(outcome, predictors, few, y, members, bounds),
            outlook=learn_outlook(outcome, held_out, forecast),
            norms=learn_norms(predictors, predictors.values(few.X), members),
        )


def _samples(codes: Integers) -> list[Integers]:
    """Random rows of random environments. A few give enough rows to try adapting with 200 labels."""
    rng = np.random.default_rng(0)
    # In order of their first rows, and not of their labels, so that how those are spelt changes nothing.
    members = sorted(rows_by_code(codes), key=lambda rows: rows[0])
    members = [members[place] for place in rng.permutation(len(members))[:_MOST_ENVIRONMENTS]]
    quota = max(_ROWS // len(members), _LEAST_QUOTA)
    rehearsed = [place for place, rows in enumerate(members) if len(rows) >= _REHEARSAL_QUOTA][:_REHEARSED]
    return [
        rng.permutation(rows)[: max(quota, _REHEARSAL_QUOTA) if place in rehearsed else quota]
        for place, rows in enumerate(members)
    ]
