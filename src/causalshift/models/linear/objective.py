"""M(γ) = M(1) + (γ − 1)B, the matrix whose quadratic form anchor regression and DRIG minimise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from causalshift.base.arrays import Floats, Mask, varying
from causalshift.base.errors import InputError, listing
from causalshift.base.labels import Label, canonical_label
from causalshift.base.settings import check_number
from causalshift.models.linear.moments import Moments
from causalshift.numerics.whitening import whiten


@dataclass(frozen=True)
class Settings:
    """A linear method's checked settings, γ and the reference aside."""

    method: str  # "anchor" or "drig"
    center: str = "pooled"  # "pooled", "reference", or "origin" without an intercept
    ridge: float = 0.0
    lasso: float = 0.0

    @property
    def penalised(self) -> bool:
        """Whether there is a ridge or lasso term."""
        return self.ridge + self.lasso > 0

    @property
    def needs_reference(self) -> bool:
        """Whether the objective or the centre depends on a reference."""
        return self.method == "drig" or self.center == "reference"


@dataclass(frozen=True)
class Objective:
    """Matrices over (X, y), of side p + k."""

    pooled: Annotated[Floats, "r + k, r + k"]  # M(1)
    contrast: Annotated[Floats, "r + k, r + k"]  # B
    center: Annotated[Floats, "r + k"]  # c
    free: Annotated[Mask, "r"]  # the columns that get a coefficient

    def at(self, gamma: float) -> Floats:
        """M(γ)."""
        return self.pooled + (gamma - 1) * self.contrast


def environment_weights(weights: Any, labels: Sequence[Label], masses: Floats) -> Floats:
    """wₑ, summing to 1."""
    if not isinstance(weights, Mapping):
        return masses / masses.sum() if weights == "size" else np.full(len(labels), 1 / len(labels))
    given = {canonical_label(label): check_number("Each weight", value) for label, value in weights.items()}
    if absent := [label for label in labels if label not in given]:
        raise InputError(f"weights lacks the environment {listing(absent)}. Give every environment a weight.")
    values = np.array([given[label] for label in labels])
    if not values.all():
        raise InputError("An environment has weight 0. Drop its rows instead.")
    return values / values.sum()


def pool(moments: Moments, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean, and the weighted covariance within environments."""
    origin = moments.means[weights.argmax()]  # keeps the mean of a constant column exact
    factors = np.bincount(moments.groups, weights) / np.bincount(moments.groups, moments.masses)
    covariance = np.asarray(np.tensordot(factors, moments.scatter, 1), float)
    return origin + weights @ (moments.means - origin), covariance


def spread_of_means(moments: Moments, weights: Floats, center: Floats) -> Floats:
    """Σ wₑ(μₑ − c)(μₑ − c)ᵀ."""
    shifts = (moments.means - center) * np.sqrt(weights)[:, None]
    return shifts.T @ shifts


def mean_and_covariance(moments: Moments, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean, and the covariance within and between environments together."""
    mean, within = pool(moments, weights)
    return mean, within + spread_of_means(moments, weights, mean)


def anchor_projection(moments: Moments, weights: Floats, settings: Settings) -> tuple[Floats, Floats]:
    """How V is predicted from the anchors: offsets (m, d) from the centre, and slopes (anchors, d).

    The projection of a row in environment e is offsets[e] + (its anchors − their mean in e) @ slopes.
    """
    mean, within = pool(moments, weights)
    anchors = slice(len(mean) - moments.columns.anchors.width, None)
    unlabelled_origin = settings.center == "origin" and len(weights) == 1
    if unlabelled_origin:  # no constant is among the anchors
        within = within + np.outer(mean, mean)
    basis = whiten(within[anchors, anchors], varying(np.diag(within), mean)[anchors])
    if len(weights) == 1 and basis.size == 0:
        raise InputError("The anchors are constant, so they describe no shift. Pass anchors that vary.")
    slopes = basis @ (basis.T @ within[anchors])
    return (moments.means[:, anchors] @ slopes if unlabelled_origin else moments.means), slopes


def build_objective(moments: Moments, weights: Floats, reference: int | None, settings: Settings) -> Objective:
    """The objective for environment weights that sum to 1; a weight of 0 holds an environment out."""
    columns = moments.columns
    p = columns.features.width
    v = slice(0, p + columns.responses.width)
    mean, within = pool(moments, weights)
    center = mean
    if settings.center == "origin":
        center = np.zeros_like(mean)
    elif settings.center == "reference":
        center = moments.means[reference]
    between = spread_of_means(moments, weights, center)
    pooled = within + between

    if settings.method == "drig":
        assert reference is not None
        contrast = pooled - moments.scatter[moments.groups[reference]] / moments.masses[reference]
        if settings.center == "origin":
            contrast -= np.outer(moments.means[reference], moments.means[reference])
    elif columns.anchors.width:
        levels, slopes = anchor_projection(moments, weights, settings)
        shifts = (levels - center) * np.sqrt(weights)[:, None]
        contrast = shifts.T @ shifts + slopes.T @ within[v.stop :, v.stop :] @ slopes
    else:
        contrast = between

    free = varying(np.diag(pooled), center)[:p]
    if not settings.penalised and settings.center != "origin":
        free &= ~columns.features.baselines  # the intercept stands for each first level
    return Objective(pooled[v, v], contrast[v, v], center[v], free)


def group_risks(moments: Moments, residuals: Floats, center: Floats, offsets: Floats | float = 0) -> Floats:
    """(groups, c): the mean square of (V − center) @ residuals − offsets, for c columns of residual weights."""
    side = len(center)
    within = np.einsum("gdc,dc->gc", moments.scatter[:, :side, :side] @ residuals, residuals)
    bias = moments.masses[:, None] * ((moments.means[:, :side] - center) @ residuals - offsets) ** 2
    np.add.at(within, moments.groups, bias)
    return np.maximum(within, 0) / np.bincount(moments.groups, moments.masses)[:, None]


def residual_weights(coef: Floats) -> Floats:
    """v = (−b, 1) for each response: from (..., p, k) to (..., p + k, k)."""
    *stack, p, k = coef.shape
    weights = np.empty((*stack, p + k, k))
    weights[..., :p, :], weights[..., p:, :] = -coef, np.eye(k)
    return weights
