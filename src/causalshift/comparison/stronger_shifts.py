"""Each method's loss in held-out environments, had their shifts been stronger."""

import numpy as np
import pandas as pd

from causalshift.base.arrays import means_by_code
from causalshift.blend.stacking import missed_means
from causalshift.blend.training import response_units
from causalshift.data.dataset import Dataset
from causalshift.data.protocols import Model, Outcome
from causalshift.data.sampling import even_sample
from causalshift.stability.disturbance import Disturbance
from causalshift.validation.cross_fit import CrossFit

_ROWS = 4_000
_LEAST_STRENGTH = 2  # times its own size, at which a disturbance is tried


def shifted_part(outcome: Outcome, data: Dataset, held_out: CrossFit) -> pd.Series:
    """By environment, the part of the held-out loss that comes from missing its mean. It grows with `shift`."""
    rows = data.subset(held_out.rows)
    y, mean = (
        each / response_units(data.y.take(), outcome) for each in (rows.y.take(), rows.expected(held_out.predictions))
    )
    return pd.Series(missed_means(outcome, y, mean, rows.environments.codes, rows.weights), rows.environments.labels)


def disturbance_costs(models: dict[str, Model], data: Dataset, disturbance: Disturbance, shift: float) -> pd.DataFrame:
    """Environments × models: the loss that a stronger disturbance of the unstable columns adds.

    It is the divergence between a model's predictions for the rows as they are and with that disturbance. That needs
    no y, so it is fair to fits that have seen the rows, and it rewards what they have learnt of the disturbance.
    """
    rng, strength = np.random.default_rng(0), max(_LEAST_STRENGTH, np.sqrt(shift))
    positions = even_sample(data.environments, _ROWS, rng)
    rows, costs = data.subset(positions), {}
    amplified = disturbance.amplified(data, positions, np.full(len(positions), strength), rng)
    for name, model in models.items():
        outcome = model.outcome_
        before, after = (
            rows.expected(model.predict_mean(X)) / response_units(data.y.take(), outcome) for X in (rows.X, amplified)
        )
        before = before.clip(*outcome.support)
        divergence = outcome.loss(before, after) - outcome.loss(before, before)
        costs[name] = means_by_code(rows.environments.codes, divergence, rows.weights)
    return pd.DataFrame(costs, rows.environments.labels)
