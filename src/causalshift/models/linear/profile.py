"""How the training environments differ, in a form from which no training row can be solved."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, Mask
from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.base.labels import Label
from causalshift.base.threads import blas_for
from causalshift.data.schema import Columns
from causalshift.models.linear.differences import Differences, differences
from causalshift.models.linear.directions import Directions, Shifts
from causalshift.models.linear.disclosure import revealing_columns
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.objective import Settings, build_objective, mean_and_covariance, pool, spread_of_means
from causalshift.models.linear.reference import find_reference
from causalshift.models.linear.watched_columns import WatchedColumns


@dataclass(frozen=True)
class ShiftClass:
    """The shifts that a model is judged by: its own for anchor regression and DRIG, and DRIG's for any other."""

    method: str = "drig"
    center: str = "pooled"
    reference: Label | None = None  # None for the environment that varies least
    weights: Annotated[Floats | None, "m"] = None  # of the environments; None for their sizes


@dataclass(frozen=True)
class ShiftProfile:
    """All that `diagnose` needs of the training data, over the d columns of (X, y)."""

    watched: WatchedColumns  # the columns of `shifts` and `differences`
    shifts: Annotated[Shifts, "d=watched_width"]
    mean: Annotated[Floats, "p + k"]
    spread: Annotated[Floats, "p + k"]  # standard deviations
    stretches: Annotated[Floats, "2, n"]  # of training environments, sorted: in X alone, and in (X, y)
    differences: Annotated[Differences, "d=watched_width"]

    @property
    def watched_width(self) -> int:
        """The number of watched predictors and responses."""
        return len(_names(self.watched.columns))


def profile_of(moments: Moments, shift_class: ShiftClass) -> ShiftProfile | None:
    """The profile, or None where the rows are so few that their pooled covariance would pin them down."""
    watched = WatchedColumns.of(moments.columns, moments.masses @ moments.means)
    names = _names(watched.columns)
    weights = moments.masses if shift_class.weights is None else shift_class.weights
    # A few tiny environments would show through the spread of the means. Many hide each other.
    tiny = moments.counts < FEWEST_ROWS
    if moments.separate and 0 < tiny.sum() <= len(names):
        moments, weights = moments.select(np.flatnonzero(~tiny)), weights[~tiny]
    if moments.counts.sum() <= max(len(names), FEWEST_ROWS):
        return None

    mean, spread = _means_and_spreads(moments)[:, : len(_names(moments.columns))]
    moments = watched.moments(moments)
    with blas_for(len(names)):
        shifts = _shifts(moments, weights / weights.sum(), shift_class, len(names))
        in_x = Directions.of(shifts, moments.columns.features.term_names).training_stretches(moments)
        in_all = Directions.of(shifts, names).training_stretches(moments)
    return ShiftProfile(watched, shifts, mean, spread, np.sort([in_x, in_all]), differences(moments, len(names)))


def _means_and_spreads(moments: Moments) -> Floats:
    """The mean and the standard deviation (2, d) of each column, over all rows."""
    mean, covariance = mean_and_covariance(moments, moments.masses / moments.masses.sum())
    return np.array([mean, np.sqrt(np.diag(covariance))])


def _names(columns: Columns) -> list[str]:
    return columns.features.term_names + columns.responses.term_names


def _shifts(moments: Moments, weights: Floats, shift_class: ShiftClass, side: int) -> Shifts:
    """The second moments of the class of shifts, over the first `side` columns, less whatever reveals rows."""
    settings = Settings(shift_class.method, shift_class.center)
    reference = None
    if settings.needs_reference:
        named = shift_class.reference if shift_class.reference in moments.labels else None
        reference = find_reference(moments, weights, named)
        if settings.center == "reference" and moments.counts[reference] < FEWEST_ROWS:
            settings = replace(settings, center="pooled")
    objective = build_objective(moments, weights, reference, settings)
    mean = pool(moments, weights)[0]
    between = spread_of_means(moments, weights, mean)[:side, :side]
    # The parts of M(1) and B that come from the centre's distance to the mean, and tell nothing of single rows.
    off_center = in_contrast = np.outer(mean[:side] - objective.center, mean[:side] - objective.center)

    anchors = len(weights) - 1 + moments.columns.anchors.width
    noise = mean_noise = float((np.sqrt(anchors) + np.sqrt(side) + 2) ** 2 * np.mean(weights / moments.counts))
    parts: list[Mask] = [np.ones(len(weights), bool)]
    means_only = False
    if settings.method == "drig":
        assert reference is not None
        # The reference's covariance is compared with one that includes it.
        noise = float((2 * np.sqrt(side) + 2) * np.sqrt((1 - weights[reference]) / moments.counts[reference]))
        is_reference = np.arange(len(weights)) == reference
        means_only = moments.counts[reference] <= max(side, FEWEST_ROWS - 1)
        if len(weights) > 1 and not means_only:
            parts += [is_reference, ~is_reference]
            if settings.center == "origin":
                in_contrast = off_center - np.outer(moments.means[reference, :side], moments.means[reference, :side])

    owners = revealing_columns(moments, parts)
    if (owners[side:] >= 0).any() and anchors <= side:  # the projection on a rare anchor would be its rows
        means_only = True
    contrast = between + off_center if means_only else objective.contrast
    # A revealing column is taken to be uncorrelated with all others.
    kept = owners[:side, None] == owners[:side]
    return Shifts(
        center=objective.center,
        pooled=np.where(kept, objective.pooled, off_center),
        contrast=np.where(kept, contrast, in_contrast),
        between=np.where(kept, between, 0),
        noise=noise,
        mean_noise=mean_noise,
        rows=float(moments.counts.sum()),
    )
