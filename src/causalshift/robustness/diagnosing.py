"""`diagnose`: how environments differ, where a model is protected, and whether a new batch is covered."""

from typing import Any

import numpy as np
import pandas as pd

from causalshift.data.arrays import rows_by_code
from causalshift.data.dataset import check_indexes, prepare
from causalshift.data.errors import InputError
from causalshift.data.inputs import to_matrix
from causalshift.data.threads import blas_for
from causalshift.linear.grouping import compact_moments
from causalshift.linear.moments import Moments
from causalshift.linear.objective import Settings, build_objective, pool, spread_of_means
from causalshift.linear.reference import find_reference
from causalshift.robustness.diagnosis import UNUSUAL, Diagnosis
from causalshift.robustness.differences import differences
from causalshift.robustness.protection import Directions, Shifts

_MOST_BATCH_CELLS = 2**23


def diagnose(model: Any, X: Any, y: Any = None, environment: Any = None) -> Diagnosis:
    """Compare rows with what a fitted model was trained on. Each environment is a batch; without labels, all are one.

    The class of shifts is the model's own for anchor regression and DRIG, and DRIG's for any other model.
    """
    moments = getattr(model, "moments_", None)
    if moments is None:
        raise InputError(
            "diagnose needs a fitted causalshift model that has kept its training moments. "
            "Very wide fits keep none: fit on fewer columns."
        )
    columns = model.columns_
    check_indexes(X=X, environment=environment)
    response = np.zeros((to_matrix(X, "X", columns.features)[0].length, columns.responses.width)) if y is None else y
    data = prepare(X, response, environment, known=columns)
    data.check_finite()
    features = columns.features.term_names
    names = features + list(columns.responses.names) * (y is not None)
    gamma = getattr(model, "gamma_", None)
    in_force = 1 if gamma is None else gamma

    with blas_for(len(names)):
        shifts = _class_of(model, moments, len(names))
        space = Directions.of(shifts, names)
        of_x = space if y is None else Directions.of(shifts, features)
        usual = np.sort(space.training_stretches(moments))
        rng, most = np.random.default_rng(0), max(_MOST_BATCH_CELLS // len(names), 10_000)
        members = rows_by_code(data.environments.codes)
        samples = (
            batch if len(batch) <= most else np.sort(rng.choice(batch, most, replace=False)) for batch in members
        )
        covers = [space.cover(data.joint.take(batch)[:, : len(names)]) for batch in samples]
    batches = pd.DataFrame(covers, pd.Index(data.environments.labels, name="batch"))
    batches.insert(0, "n", data.environments.counts)
    batches.insert(3, "rank", np.searchsorted(usual, batches["stretch"] * (1 - 1e-6)) / len(usual))
    batches.insert(4, "unusual", (batches["rank"] >= UNUSUAL) & (batches["stretch"] > 1))
    batches.insert(5, "covered", np.isfinite(batches["gamma"]) & (batches["gamma"] <= in_force))

    directions = _directions(of_x, in_force)
    several = len(data.environments.labels) > 1
    compared = (
        differences(compact_moments(data), names, data)
        if several
        else differences(moments, features + list(columns.responses.names), None)
    )
    loadings = pd.DataFrame(of_x.patterns, features, directions.index)
    return Diagnosis(gamma, batches, directions, loadings, compared, "given" if several else "training", y is not None)


def _directions(space: Directions, gamma: float) -> pd.DataFrame:
    with np.errstate(invalid="ignore"):
        tolerated = np.where(space.strength == 0, 1, 1 + (gamma - 1) * space.strength)
    table = {
        "columns": list(map(space.name, space.patterns.T)),
        "shifted share": space.strength,
        "variance tolerated": tolerated,
        "protected": tolerated > 1,
    }
    return pd.DataFrame(table, pd.RangeIndex(1, len(tolerated) + 1, name="direction"))


def _class_of(model: Any, moments: Moments, side: int) -> Shifts:
    fit, weights = getattr(model, "estimator_", model)._fitted, moments.masses / moments.masses.sum()
    if hasattr(fit, "solver"):
        settings, reference, weights = fit.solver.settings, fit.reference, fit.weights
    else:
        settings, reference = Settings("drig"), find_reference(moments, weights, getattr(model, "reference_", None))
    objective = build_objective(moments, weights, reference, settings)
    anchors = len(weights) - 1 + moments.columns.anchors.width
    noise = mean_noise = float((np.sqrt(anchors) + np.sqrt(side) + 2) ** 2 * np.mean(weights / moments.counts))
    if settings.method == "drig":  # the reference's covariance is compared with one that includes it
        noise = float((2 * np.sqrt(side) + 2) * np.sqrt((1 - weights[reference]) / moments.counts[reference]))
    between = spread_of_means(moments, weights, pool(moments, weights)[0])
    return Shifts(objective, noise, between, mean_noise, float(moments.counts.sum()))
