"""How environments differ, where a model is protected, and whether a new batch is covered."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalshift.data.arrays import rows_by_code
from causalshift.data.dataset import check_indexes, prepare
from causalshift.data.errors import InputError, listing
from causalshift.data.inputs import to_matrix
from causalshift.data.threads import blas_for
from causalshift.linear.grouping import compact_moments
from causalshift.linear.moments import Moments
from causalshift.linear.objective import Objective, Settings, build_objective
from causalshift.linear.reference import find_reference
from causalshift.robustness.differences import differences
from causalshift.robustness.display import Result
from causalshift.robustness.protection import Directions

_MOST_BATCH_CELLS = 2**23


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """See docs/diagnose.md for the tables' columns."""

    gamma: float | None  # the model's; None if it has none
    batches: pd.DataFrame
    directions: pd.DataFrame
    loadings: pd.DataFrame  # columns × directions
    differences: pd.DataFrame
    compared: str  # "training" or "given": the environments that `differences` is about
    with_response: bool

    @property
    def verdict(self) -> str:
        batches, needed = self.batches, self.batches["gamma"]
        scope = (
            f"The model has γ = {self.gamma:g}."
            if self.gamma is not None
            else "The model has no γ, so covered means within the training data's spread."
        )
        parts = [f"Batches covered: {batches['covered'].sum():,} of {len(batches):,}.", scope]
        if (reachable := ~batches["covered"] & np.isfinite(needed)).any():
            parts.append(f"A γ of {needed[reachable].max():.3g} would cover {listing(batches.index[reachable], 3)}.")
        if np.isinf(needed).any():
            parts.append(f"No γ covers {listing(batches.index[np.isinf(needed)], 3)}: training never shifted that way.")
        if not self.with_response:
            parts.append("Without y, a shift in y itself cannot be seen.")
        return " ".join(parts)

    def sections(self) -> dict[str, pd.DataFrame]:
        return {
            "Batches": self.batches,
            "Directions of X": self.directions,
            f"How the {self.compared} environments differ": self.differences,
        }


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

    with blas_for(len(names)):
        objective, noise = _class_of(model, moments, len(names))
        rows = float(moments.counts.sum())
        space, of_x = (Directions.of(objective, chosen, rows, noise) for chosen in (names, features))
        rng, most = np.random.default_rng(0), max(_MOST_BATCH_CELLS // len(names), 10_000)
        members = rows_by_code(data.environments.codes)
        samples = (
            batch if len(batch) <= most else np.sort(rng.choice(batch, most, replace=False)) for batch in members
        )
        covers = [space.cover(data.joint.take(batch)[:, : len(names)]) for batch in samples]
    batches = pd.DataFrame(covers, pd.Index(data.environments.labels, name="batch"))
    batches.insert(0, "n", data.environments.counts)
    batches.insert(1, "covered", np.isfinite(batches["gamma"]) & (batches["gamma"] <= (1 if gamma is None else gamma)))

    numbers = pd.RangeIndex(1, len(of_x.strength) + 1, name="direction")
    with np.errstate(invalid="ignore"):
        tolerated = np.where(of_x.strength == 0, 1, 1 + ((1 if gamma is None else gamma) - 1) * of_x.strength)
    directions = pd.DataFrame(
        {
            "columns": list(map(of_x.name, of_x.patterns.T)),
            "shifted share": of_x.strength,
            "variance tolerated": tolerated,
            "protected": tolerated > 1,
        },
        numbers,
    )
    several = len(data.environments.labels) > 1
    compared = (
        differences(compact_moments(data), names, data)
        if several
        else differences(moments, features + list(columns.responses.names), None)
    )
    loadings = pd.DataFrame(of_x.patterns, features, numbers)
    return Diagnosis(gamma, batches, directions, loadings, compared, "given" if several else "training", y is not None)


def _class_of(model: Any, moments: Moments, side: int) -> tuple[Objective, float]:
    """M(1) and B, and the strength that sampling noise alone would give B."""
    fit, weights = getattr(model, "estimator_", model)._fitted, moments.masses / moments.masses.sum()
    if hasattr(fit, "solver"):
        settings, reference, weights = fit.solver.settings, fit.reference, fit.weights
    else:
        settings, reference = Settings("drig"), find_reference(moments, weights, getattr(model, "reference_", None))
    objective = build_objective(moments, weights, reference, settings)
    if settings.method == "anchor":
        anchors = len(weights) - 1 + moments.columns.anchors.width
        return objective, float((np.sqrt(anchors) + np.sqrt(side) + 2) ** 2 * np.mean(weights / moments.counts))
    # The reference's covariance is compared with one that includes it.
    return objective, float((2 * np.sqrt(side) + 2) * np.sqrt((1 - weights[reference]) / moments.counts[reference]))
