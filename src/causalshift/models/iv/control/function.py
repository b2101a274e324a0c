"""The interventional mean by a control function, with its uncertainty.

Where the causes move a treatment's mean and spread and leave its shape alone, the standardised first-stage residual v
stands for the confounder. The mean of y under do(X = x) is then E[y | x, v] averaged over all v (Blundell and Powell
2003; Imbens and Newey 2009).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from causalshift.base.arrays import Floats
from causalshift.base.threads import serial_blas
from causalshift.models.iv.control.bases import grid_over
from causalshift.models.iv.control.curves import ERRORS, POINTS, Curves
from causalshift.models.iv.control.first_stage import Control, fit_control
from causalshift.models.iv.control.second_stage import SecondStage, fit_second_stage

_MOST_TREATMENTS, _MOST_RESPONSES, _MOST_CAUSES = 4, 8, 300
_FEWEST_ROWS = 200
_FEWEST_VALUES = 20  # of a treatment
_EXTRA_SIZE = 1e-4  # added to each size for the errors: a term that the data do not ask for may yet be there
_WIDENING = 1.25  # the posterior takes the sizes and breaks as known; this gave the stated coverage in simulations
_BINARY_EXTRA_SIZE = 2e-2  # since log odds spread several times as far as a standardised response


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
        """Fit to standardised columns, or return None where a control function does not apply."""
        too_wide = treatments.shape[1] > _MOST_TREATMENTS or instruments.shape[1] + covariates.shape[1] > _MOST_CAUSES
        coarse = any(len(np.unique(column)) < _FEWEST_VALUES for column in treatments.T)
        if too_wide or coarse or len(treatments) < _FEWEST_ROWS:
            return None
        if np.linalg.matrix_rank(instruments, rtol=1e-5) < treatments.shape[1]:
            return None
        weights = weights * weights.sum() / (weights @ weights)  # they sum to the effective number of rows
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
        """Each treatment's curve (p, g) and its errors (p, g, ERRORS). The curves share the other terms equally."""
        design, shares = stage.design, self.weights / self.weights.sum()
        coef, others = stage.posterior.mean, design.places[-1]
        rest = stage.block.columns[:, others] / len(points)
        means, gradients = np.empty(points.shape), np.zeros((*points.shape, len(coef)))
        for j, (terms, own) in enumerate(zip(design.terms, design.places, strict=False)):
            products = terms.products(points[j], design.controls[:, j])
            coefs = np.split(coef[own], np.cumsum([product.width for product in products]))
            values = rest @ coef[others] + sum(each.crossed(part) for each, part in zip(products, coefs, strict=False))
            values = expit(values) if binary else values
            slopes = shares * (values * (1 - values) if binary else np.ones_like(values))
            means[j] = values @ shares
            averaged = [replace(product, of_control=slopes @ product.of_control) for product in products]
            gradients[j, :, own] = np.hstack([product.block().columns for product in averaged])
            gradients[j, :, others] = slopes @ rest
        errors = gradients.reshape(-1, len(coef)) @ self._coefficient_errors(
            stage, _BINARY_EXTRA_SIZE if binary else _EXTRA_SIZE
        )
        return means, _WIDENING * leading_errors(errors).reshape(*points.shape, ERRORS)

    def _coefficient_errors(self, stage: SecondStage, extra_size: float) -> Floats:
        """Independent errors (m, r): the second stage's own, and those that each first stage hands on to it."""
        errors = [stage.smoothing.posterior(stage.sizes + extra_size).root]
        design, coef, step = stage.design, stage.posterior.mean, 1e-4
        for j, control in enumerate(self.controls):
            moved = replace(design, controls=design.controls + step * (np.arange(len(self.controls)) == j))
            slope = (moved.block().columns - stage.block.columns) @ coef / step
            gradients = stage.block.columns.T @ ((stage.precision * slope)[:, None] * control.errors)
            errors.append(stage.posterior.covariance @ gradients)
        return np.hstack(errors)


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
