"""Adaptive DRIG: fitted for one target environment, from its unlabelled rows and a few labelled ones."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.labels import Label, find_label
from causalshift.data.dataset import Dataset, check_environments
from causalshift.data.protocols import Fact
from causalshift.models.linear.baselines import Baseline, BaselineFit
from causalshift.models.linear.grouping import compact_moments
from causalshift.models.linear.moments import moments_of
from causalshift.models.linear.objective import Settings, build_objective
from causalshift.models.linear.pooled import check_single_response
from causalshift.models.linear.reference import find_reference, reference_fact
from causalshift.numerics.whitening import whiten


class AdaptiveDRIG(Baseline):
    """Fit DRIG for one target environment, with a matrix in place of γ that is matched to the target's rows.

    This is DRIG-A of Shen, Bühlmann and Taeb (arXiv:2307.10299).

    Parameters
    ----------
    adapt_to : label
        The environment to predict in. Its rows, and only they, may have NaN for y; at least two need a value.
    reference : label, optional
        As in `DRIG`.
    exact : bool
        True gives the paper's formula. The default also fits the intercept to the labelled rows, and shrinks
        what they say about the slopes according to its noise.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    reference_ : label

    Examples
    --------
    >>> model = AdaptiveDRIG(adapt_to="new ward").fit(X, y, environment=ward)
    """

    def __init__(self, adapt_to: Any, reference: Any = None, exact: bool = False) -> None:
        self.adapt_to = adapt_to
        self.reference = reference
        self.exact = exact

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the estimator."""
        check_single_response(data.columns)
        check_environments(data.environments.counts)
        in_target = data.environments.codes == find_label(self.adapt_to, data.environments.labels, "target adapt_to")
        training, target = data.subset(np.flatnonzero(~in_target)), data.subset(np.flatnonzero(in_target))
        check_environments(training.environments.counts)
        known = np.flatnonzero(~np.isnan(target.y.take()[:, 0]))
        if len(known) < 2:
            raise InputError(
                f"The target {self.adapt_to!r} has {len(known)} rows with a y, and needs at least 2. Or use DRIG."
            )
        labelled = target.subset(known)
        labelled.check_finite()
        moments = compact_moments(training, self.reference)
        weights = moments.masses / moments.masses.sum()
        reference = find_reference(moments, weights, self.reference)
        objective = build_objective(moments, weights, reference, Settings("drig", "reference"))
        # Only X's moments are used of the target as a whole.
        whole = moments_of(target.with_response(np.zeros((len(target), 1))))

        use = np.append(objective.free, True)
        scale = np.append(np.sqrt(np.diag(objective.pooled))[:-1], 1)[use]
        base, shift, spread = (
            matrix[np.ix_(use, use)] / scale / scale[:, None]
            for matrix in (objective.pooled - objective.contrast, objective.contrast, whole.covariances[0])
        )
        rows = labelled.joint.take()
        shares = (
            np.full(len(rows), 1 / len(rows)) if labelled.weights is None else labelled.weights / labelled.weights.sum()
        )
        center = objective.center if self.exact else rows[0] + shares @ (rows - rows[0])
        if self.exact:
            offset = (whole.means[0] - center)[use] / scale
            spread = spread + np.outer(offset, offset)
        slopes = np.zeros(len(objective.free))
        slopes[objective.free] = (
            _slopes(base, shift, spread[:-1, :-1], (rows - center)[:, use] / scale, shares, self.exact) / scale[:-1]
        )
        line = np.append(center @ np.append(-slopes, 1), slopes)
        self._record = replace(BaselineFit.of(moments, line, moments.labels[reference]), rows=data.environments.rows)
        return self

    @property
    def reference_(self) -> Label | None:
        """The reference's label."""
        return self._fitted.reference

    def tuned_settings(self) -> dict[str, Any]:
        """Return the reference in use, by name."""
        return {"reference": self.reference_}

    def kept_in_training(self) -> list[Label]:
        """Return the labels of the reference and the target."""
        labels = list(self.environments_)
        return [*super().kept_in_training(), labels[find_label(self.adapt_to, labels, "target adapt_to")]]

    def _facts(self) -> dict[str, Fact]:
        return reference_fact(self.reference_)


def _power(matrix: Floats, exponent: float) -> Floats:
    """Raise the positive semidefinite part of a matrix to a power. A negative power leaves its null space at 0."""
    values, vectors = np.linalg.eigh(matrix)
    positive = values > 1e-12 * np.abs(values).max(initial=0)
    return (vectors[:, positive] * values[positive] ** exponent) @ vectors[:, positive].T


def _slopes(base: Floats, shift: Floats, target: Floats, rows: Floats, shares: Floats, exact: bool) -> Floats:
    """b = (G₀ + ΓBΓ)⁻¹(G₀,xy + g·u), with Γ = S⁻¹[S(T − G₀)S]₊^½ S⁻¹, S = B^½ and u = ΓB_xy.

    `base` is G₀, `shift` is B, `target` is T_xx, and `rows` are the centred labelled (x, y).
    """
    x, y, base_xx, base_xy, shift_xx = rows[:, :-1], rows[:, -1], base[:-1, :-1], base[:-1, -1], shift[:-1, :-1]
    if exact and np.linalg.eigvalsh(shift_xx).min(initial=1) <= 1e-10:
        raise InputError(
            "The exact formula needs every direction of X to vary more in training than in the reference. "
            "Use exact=False, or a less variable reference."
        )
    root, inverse_root = _power(shift_xx, 0.5), _power(shift_xx, -0.5)
    stretch = inverse_root @ _power(root @ (target - base_xx) @ root, 0.5) @ inverse_root
    u = stretch @ shift[:-1, -1]

    def solve(matrix: Floats, vector: Floats) -> Floats:
        basis = whiten(matrix)
        return basis @ (basis.T @ vector)

    matched, direction = base_xx + stretch @ root @ root @ stretch, solve(target, u)
    size = float(direction @ u)
    if size <= 1e-14 * base[-1, -1]:
        return solve(base_xx, base_xy)
    if exact:
        return solve(matched, base_xy + u * (direction @ ((shares * y) @ x - base_xy)) / size)
    # Start from the g that keeps the slopes nearest the pooled ones, and let the labelled residuals move them.
    start, along = solve(matched, base_xy), solve(matched, u)
    pooled = solve(base_xx + shift_xx, base_xy + shift[:-1, -1])
    along = along / np.sqrt(max(float(along @ target @ along), 1e-300))
    start = start + along * (along @ target @ (pooled - start))
    # A third of the prior lies on the paper's one free direction, and the rest on all columns alike.
    prior = (np.outer(along, along) + 2 * np.eye(len(along)) / max(float(np.trace(target)), 1e-300)) / 3
    return start + _posterior_mean(x, y - x @ start, shares, prior)


def _posterior_mean(x: Floats, residual: Floats, shares: Floats, prior: Floats) -> Floats:
    """Bayesian ridge regression, averaged over signal-to-noise ratios from 1% to 100 by their evidence."""
    count, root = 1 / float(shares @ shares), _power(prior, 0.5)
    weighted = (x @ root) * np.sqrt(count * shares)[:, None]
    residual = residual * np.sqrt(count * shares)
    values, vectors = np.linalg.eigh(weighted.T @ weighted)
    cross, ratios = residual @ weighted @ vectors, np.geomspace(0.01, 100, 17)[:, None]
    moves = cross / (values.clip(0) + 1 / ratios)
    left = np.maximum(residual @ residual - moves @ cross, 1e-300)
    evidence = -0.5 * (
        np.log1p(ratios * values.clip(0)).sum(axis=1) + (count - 1) * np.log(left) + np.log(ratios[:, 0])
    )
    return root @ vectors @ (softmax(evidence) @ moves)
