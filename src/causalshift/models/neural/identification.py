"""Two checks on a DIV fit: that the instruments move the treatments, and that the fit reproduces the data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.models.neural.network import Singles

STRONG_ENOUGH = 100  # near the F from which two-stage least squares' t test holds (Lee, McCrary, Moreira, Porter 2022)
_WAVES = 300


def check_relevance(instruments: Singles, covariates: Singles, treatments: Singles, names: Sequence[str]) -> None:
    """Refuse a treatment whose mean and spread depend only weakly on the instruments, given the covariates.

    Many causal effects then reproduce the data about equally well, and training stays near the confounded one.
    """
    steps = [column[:, None] > np.quantile(column, [0.2, 0.4, 0.6, 0.8]) for column in instruments.T[:20]]
    designs = [np.hstack([covariates, instruments]), np.hstack([covariates, instruments, *steps])]
    for name, treatment in zip(names, treatments.T.astype(float), strict=True):
        targets = treatment, np.abs(least_squares(covariates, treatment).residual)
        strength = max(signal(covariates, design, target) for design in designs for target in targets)
        if strength < STRONG_ENOUGH:
            raise InputError(
                f"The instruments are too weak for DIV, which would return nearly the confounded effect of {name!r}. "
                f"Their strength, about the first-stage F times their number, is {max(strength, 0):.0f} in "
                f"{len(treatment):,} samples, and DIV needs {STRONG_ENOUGH}. Use IVRegression (--method iv), whose "
                "confidence set allows for weak instruments. A column that only needs adjusting for belongs in "
                "covariates."
            )


class Regression(NamedTuple):
    """A least-squares fit, with the rank of its design."""

    coef: Floats  # the intercept last
    residual: Floats
    rank: int


def least_squares(columns: np.ndarray, target: np.ndarray) -> Regression:
    """Least squares on standardised columns that have single precision."""
    design = np.column_stack([columns, np.ones(len(columns))])
    coef, _, rank, _ = np.linalg.lstsq(design, target, rcond=1e-6)
    return Regression(coef, target - design @ coef, int(rank))


def signal(base: np.ndarray, design: np.ndarray, target: Floats) -> float:
    """How much more of the target `design` explains than `base`, which it contains: a χ² statistic less its mean."""
    (_, before, small), (_, after, large) = least_squares(base, target), least_squares(design, target)
    left, gained, freedom = float(after @ after), float(before @ before - after @ after), len(target) - large
    if large == small or freedom < 1 or gained <= 1e-10 * len(target):
        return 0.0
    return gained / max(left / freedom, 1e-300) - (large - small)


class Mismatch(NamedTuple):
    """The gap between observed and generated rows, and the gap that sampling noise alone explains."""

    gap: float
    by_chance: float


def mismatch(causes: Singles, observed: Singles, generated: Singles, weights: Floats) -> Mismatch:
    """Measure the largest gap between observed and generated rows in the mean of a wave, over its frequency.

    `observed` (n, d) and `generated` (draws, n, d) are whitened. The waves exp(i·wᵀ(causes, values)) have
    random directions and periods of 2 to 12 standard deviations, too long to see that values are whole numbers.
    A wave over its frequency has a slope of at most 1, so the gap is a lower bound on the Wasserstein distance: how
    far, in standard deviations, the generated rows must move on average. A blurred edge moves them little.
    """
    rng = np.random.default_rng(0)
    along, across = (rng.normal(size=(array.shape[1], _WAVES)) for array in (observed, causes))
    frequencies = rng.uniform(0.5, 3, _WAVES)
    along *= frequencies / np.linalg.norm(along, axis=0)
    across *= rng.uniform(0, 1.5, _WAVES) / np.linalg.norm(across, axis=0)
    phase, along = causes @ across.astype(np.float32), along.astype(np.float32)

    def means(values: Singles) -> np.ndarray:
        angle = phase + values @ along
        return weights @ np.cos(angle) + 1j * (weights @ np.sin(angle))

    gaps = means(observed) - np.mean([means(draw) for draw in generated], axis=0)
    return Mismatch(gap=float(np.max(np.abs(gaps) / frequencies)), by_chance=float(3 * np.linalg.norm(weights)))
