"""The interventional mean by a control function, with its uncertainty.

Where the causes move a treatment's mean and leave its shape alone, the standardised first-stage residual v
stands for the confounder; `uneven` has the other case. The mean of y under do(X = x) is then E[y | x, v] averaged
over all v (Blundell and Powell 2003; Imbens and Newey 2009).
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.fft import dct
from scipy.special import expit

from causalshift.base.arrays import Floats
from causalshift.base.threads import serial_blas
from causalshift.data.sampling import systematic_sample
from causalshift.models.iv.control.bases import grid_over
from causalshift.models.iv.control.curves import ERRORS, POINTS, Curves
from causalshift.models.iv.control.first_stage import Control, fit_control
from causalshift.models.iv.control.second_stage import SecondStage, fit_second_stage
from causalshift.numerics.ridge import BayesianRidge

_MOST_RESPONSES = 8
_PASSED_ON = 0.3  # the share of the confounding that an invalid control may leave in a curve; 0.15 covered too little
_AVERAGED_ROWS = 128  # over which the errors of a probability are averaged


@dataclass(frozen=True)
class ControlFunction:
    """Curves whose sum is the mean of each response (k,), and its independent errors (k, ERRORS)."""

    means: Curves
    errors: Curves


@dataclass(frozen=True)
class FirstStages:
    """The standardised treatments (n, p) and covariates (n, q), each treatment's control, and weights (n,) near 1."""

    treatments: Floats
    covariates: Floats
    controls: list[Control]
    weights: Floats

    @classmethod
    def fit(
        cls, *, instruments: Floats, covariates: Floats, treatments: Floats, weights: Floats
    ) -> "FirstStages | None":
        """Fit to standardised columns, or return None if the causes give a treatment exactly."""
        controls = []
        for treatment in treatments.T:
            with serial_blas:
                control = fit_control(instruments, covariates, treatment, weights)
            if control is None:
                return None
            controls.append(control)
        return cls(treatments, covariates, controls, weights)

    def control_function(self, responses: Floats, *, binary: bool) -> ControlFunction | None:
        """Fit to standardised responses (n, k), or to one of 0 and 1. None if there are too many to fit."""
        if responses.shape[1] > _MOST_RESPONSES or (binary and len(self.controls) > 1):
            return None
        with serial_blas:
            stages = [
                fit_second_stage(
                    treatments=self.treatments,
                    controls=np.column_stack([control.values for control in self.controls]),
                    uneven=tuple(control.uneven for control in self.controls),
                    covariates=self.covariates,
                    response=response,
                    weights=self.weights,
                    binary=binary,
                )
                for response in responses.T
            ]
            points = np.array([_points(stages, j) for j in range(len(self.controls))])
            means, errors = zip(*(self._averaged(stage, points, binary) for stage in stages), strict=True)
        return ControlFunction(Curves(points, np.stack(means, axis=2)), Curves(points, np.stack(errors, axis=2)))

    def _averaged(self, stage: SecondStage, points: Floats, binary: bool) -> tuple[Floats, Floats]:
        """Each treatment's curve (p, g) and its errors (p, g, ERRORS).

        The errors are those of draws of the coefficients. A slope would not do: it vanishes where a probability is
        near 0 or 1, however little is known there.
        """
        shares, coef = self.weights / self.weights.sum(), stage.posterior.mean
        errors = self._coefficient_errors(stage)
        # A rotation makes each column like a normal draw, and keeps their covariance exact.
        draws = dct(errors, norm="ortho", type=4) * np.sqrt(errors.shape[1])
        curves = partial(_curves, stage, points, binary)
        means = curves(shares, coef[:, None])[0]
        order = np.argsort(stage.design.controls[:, 0])
        some = order[systematic_sample(shares[order], _AVERAGED_ROWS)]
        few = np.bincount(some, minlength=len(shares)) / _AVERAGED_ROWS if binary else shares
        moved = curves(few, coef[:, None] + draws) - curves(few, coef[:, None])
        errors = moved.reshape(len(moved), -1).T / np.sqrt(len(moved))
        return means, leading_errors(errors).reshape(*points.shape, ERRORS)

    def _coefficient_errors(self, stage: SecondStage) -> Floats:
        """Independent errors (m, r): the second stage's own, and those that each first stage hands on to it."""
        noise = np.sqrt(self.weights.sum() / stage.precision.sum())
        integrated = stage.smoothing.integrated(stage.sizes, noise)
        errors = [integrated.root, (integrated.mean - stage.posterior.mean)[:, None]]
        errors += [_unchecked_errors(stage, j) for j, each in enumerate(stage.design.uneven) if each and each.reshapes]
        design, coef, step = stage.design, stage.posterior.mean, 1e-4
        for j, control in enumerate(self.controls):
            moved = replace(design, controls=design.controls + step * (np.arange(len(self.controls)) == j))
            slope = (moved.block().columns - stage.block.columns) @ coef / step
            gradients = stage.block.columns.T @ ((stage.precision * slope)[:, None] * control.errors)
            errors.append(stage.posterior.covariance @ gradients)
        return np.hstack(errors)


def _unchecked_errors(stage: SecondStage, j: int) -> Floats:
    """Errors (m, r) in the curve of a treatment whose shape the instruments change, so that v is no valid control.

    Some of the confounding may then have passed into the curve. Only the instruments' means can rule that out, so this
    is the posterior of nonparametric two-stage least squares, under a prior in proportion to the confounding.
    """
    design, coef, uneven = stage.design, stage.posterior.mean, stage.design.uneven[j]
    assert uneven is not None
    confounding = design.confounding(coef).var()
    curve = design.terms[j].curve(design.treatments[:, j])
    moments = uneven.basis.T @ curve.columns
    noise = confounding + 1 / stage.precision.mean()
    prior = _PASSED_ON**2 * confounding * design.terms[j].waves_profile()
    root = BayesianRidge(moments.T @ moments / noise, np.zeros(len(prior))).posterior(prior).root
    errors = np.zeros((len(coef), root.shape[1]))
    errors[design.places[j]][: len(root)] = root
    return errors


def _curves(stage: SecondStage, points: Floats, binary: bool, shares: Floats, coefs: Floats) -> Floats:
    """The curves (s, p, g) under each set of coefficients (m, s), averaged over the rows by their `shares` (n,).

    The curves share the terms that hold no treatment equally.
    """
    design, rows = stage.design, np.flatnonzero(shares)

    def gathered(columns: Floats) -> Floats:
        return columns[rows] if binary else shares[None] @ columns  # without a link, one average row serves

    rest = gathered(stage.block.columns[:, design.places[-1]]) @ coefs[design.places[-1]] / len(points)
    curves = np.empty((coefs.shape[1], *points.shape))
    for j, (terms, own) in enumerate(zip(design.terms, design.places, strict=False)):
        products = terms.products(points[j], design.controls[:, j])
        products = [replace(product, of_control=gathered(product.of_control)) for product in products]
        parts = np.split(coefs[own], np.cumsum([product.width for product in products]))
        for s in range(len(curves)):
            values = rest[:, s] + sum(each.crossed(part[:, s]) for each, part in zip(products, parts, strict=False))
            curves[s, j] = expit(values) @ shares[rows] if binary else values[:, 0]
    return curves


def leading_errors(errors: Floats) -> Floats:
    """The independent errors (rows, ERRORS) that keep the most of the covariance of `errors` (rows, r)."""
    directions, sizes, _ = np.linalg.svd(errors, full_matrices=False)
    leading = np.zeros((len(errors), ERRORS))
    leading[:, : len(sizes)] = (directions * sizes)[:, :ERRORS]
    return leading


def _points(stages: list[SecondStage], j: int) -> Floats:
    """Where the curves of treatment j are tabulated: on a grid, and on both sides of each jump."""
    jumps = [each.place for stage in stages for each in stage.design.terms[j].breaks if each.jump]
    sides = np.unique(np.add.outer(jumps, [-1e-6, 1e-6]))
    return np.sort(np.append(grid_over(stages[0].design.treatments[:, j], POINTS - len(sides)), sides))
