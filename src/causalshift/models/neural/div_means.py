"""Give DIV's networks the mean effects of a control function.

Trading a treatment's effect against confounding hardly changes the energy score, so training moves slowly that way and
stops short of the true curve. Where a control function applies, its curve replaces each member's own. The networks keep
the distribution around the mean, and the ways in which the covariates and other treatments change the curve.
"""

from dataclasses import replace

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.models.iv.control.curves import Curves
from causalshift.models.iv.control.function import ControlFunction, FirstStages
from causalshift.models.iv.control.selection import Selection
from causalshift.models.neural.div_rows import InstrumentRows
from causalshift.models.neural.ensemble import Ensemble
from causalshift.models.neural.network import Singles
from causalshift.models.neural.sampling import Generated
from causalshift.models.neural.scaling import Scaling


def control_function(
    stages: FirstStages | Selection, rows: InstrumentRows, known: Floats | float = 0
) -> ControlFunction | None:
    """The control function of the responses, less a part (n, k) of their mean that is `known`."""
    if rows.binary_response:
        return stages.control_function((rows.responses > 0).astype(float), binary=True)
    return stages.control_function(rows.responses.astype(float) - known, binary=False)


def interactions(ensemble: Ensemble, rows: InstrumentRows, points: Floats, pool: Singles) -> Floats:
    """The part (n, k) of the networks' mean that is no sum of curves of the treatments."""
    means = _member_means(ensemble, np.hstack([rows.treatments, rows.covariates]))
    return (means - _own_curves(ensemble, points, pool).at(rows.treatments)).mean(axis=1)


def with_means(ensemble: Ensemble, means: Curves, pool: Singles) -> Ensemble:
    """The ensemble with curves that turn each member's own into `means`."""
    own = _own_curves(ensemble, means.points, pool)
    return replace(ensemble, curves=Curves(means.points, means.values[:, :, None] - own.values))


def _own_curves(ensemble: Ensemble, points: Floats, pool: Singles) -> Curves:
    """Each member's mean along each treatment, with the others at their centre and pooled over the covariates.

    Each curve holds an equal share of the mean at the centre, so that their sum holds it once.
    """
    count = len(points)
    along = [np.outer(own, np.arange(count) == j) for j, own in enumerate(points)]
    means = _member_means(ensemble, np.vstack([*along, np.zeros(count)]).astype(np.float32), pool)
    values = means[:-1] - means[-1] * (count - 1) / count
    return Curves(points, values.reshape(*points.shape, *values.shape[1:]))


def _member_means(ensemble: Ensemble, x: Singles, pool: Singles | None = None) -> Floats:
    """The standardised means (rows, members, outputs)."""
    outputs = ensemble.network.outputs
    standardised = replace(ensemble, outputs=Scaling(np.zeros(outputs), np.ones(outputs)))
    draws = len(pool) if pool is not None and pool.size else None
    return Generated(standardised, x, flat=False, pooled_over=pool, draws=draws).member_means().transpose(0, 2, 1)
