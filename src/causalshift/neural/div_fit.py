"""Distributional IV as a pure function from data to a frozen record.

The instruments and the covariates, side by side, are called the causes here: they are what the generators are given.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import ConvergenceError
from causalshift.core.dataset import Dataset
from causalshift.core.matrix import Matrix
from causalshift.neural.backend import Program
from causalshift.neural.batches import Batches
from causalshift.neural.control_function import Curves, fit_curves
from causalshift.neural.div_start import linear_start
from causalshift.neural.ensemble import Ensemble
from causalshift.neural.identification import Mismatch, check_relevance, mismatch
from causalshift.neural.jobs import Monitor, side_by_side
from causalshift.neural.losses import InstrumentLoss
from causalshift.neural.network import Network, Singles
from causalshift.neural.records import InstrumentFit
from causalshift.neural.sampling import DRAWS
from causalshift.neural.scaling import Scaling
from causalshift.neural.settings import TrainingSettings
from causalshift.neural.synthetic import synthetic_rows
from causalshift.neural.training import Recipe, train
from causalshift.neural.validation import Validation

_CHECKED_ROWS = 10_240  # the sample on which the instruments and the fit are checked
_TREATMENT_WEIGHT = 3.0  # in the score: the treatments' law must be right before the response's can be
_ALLOWED_MISMATCH = 0.05  # beyond sampling noise


class _Member(NamedTuple):
    weights: Singles  # of the treatments' generator, and then of the response's
    mismatch: Mismatch


def fit_div(data: Dataset, settings: TrainingSettings, *, from_curves: bool = True) -> InstrumentFit:
    """Train the members, and keep the response's generator of those that reproduce the data.

    `data.X` has one column for each treatment. Training starts from a control function where one applies, and starts
    again without it if no member then reproduces the data.
    """
    assert data.instruments is not None
    rng, treatment_count, instrument_count = settings.rng, data.X.width, data.instruments.width
    given = data.instruments if data.covariates is None else data.instruments.beside(data.covariates)
    treatment_scaling, binary = _treatment_scaling(data.X)
    cause_scaling = Scaling.of(given)
    response_scaling = Scaling.of(data.y, robust=True)
    causes = cause_scaling.apply(given)
    covariates = np.ascontiguousarray(causes[:, instrument_count:])
    observed = np.hstack([treatment_scaling.apply(data.X), response_scaling.apply(data.y)])

    checked = rng.permutation(len(data))[:_CHECKED_ROWS]
    shares = np.ones(len(checked)) if data.weights is None else data.weights[checked]
    shares /= shares.sum()
    check_relevance(
        instruments=causes[checked, :instrument_count],
        covariates=covariates[checked],
        treatments=observed[checked, :treatment_count],
        names=data.columns.features.names,
    )
    curves = None
    if from_curves:
        curves = fit_curves(
            instruments=causes[checked, :instrument_count],
            covariates=covariates[checked],
            treatments=observed[checked, :treatment_count],
            responses=observed[checked, treatment_count:],
            weights=shares,
        )
    left = _plus_curves(observed, curves, -1)  # which the networks learn

    generator = partial(Network, noise=observed.shape[1], trunk=settings.width, head=32, smooth=False)
    loss = InstrumentLoss(
        treatment=generator(inputs=causes.shape[1], outputs=treatment_count),
        response=generator(inputs=treatment_count + covariates.shape[1], outputs=data.y.width),
        binary=binary,
    )
    whitening = _whitening(observed[checked])
    emphasis = np.where(np.arange(observed.shape[1]) < treatment_count, _TREATMENT_WEIGHT, 1).astype(np.float32)
    decays = [network.decays(additive=0.01, interacting=0.05) for network in (loss.treatment, loss.response)]
    steps = settings.step_count(len(data), usual=6000)
    recipe = Recipe(
        loss=loss,
        arrays=(causes, covariates, left),
        steps=steps,
        learning_rate=settings.learning_rate,
        decay=np.concatenate(decays),
        constants=(_whitening(left[checked]) * emphasis,),
        patience=max(steps // 3, 50),
        slack=2,
    )
    noise = rng.standard_normal((4, _CHECKED_ROWS, loss.noise), np.float32)
    padded = np.resize(causes[checked], (_CHECKED_ROWS, causes.shape[1]))  # so that any number of rows compiles once

    def train_member(rng: np.random.Generator, monitor: Monitor) -> _Member:
        rows, validation = Validation.split(len(data), data.weights, rng)
        start = linear_start(loss, causes[checked], left[checked], rng, after_curves=curves is not None)
        weights = train(recipe, start, Batches(rows, data.weights), rng, monitor, validation=validation)
        x, y, _ = _pair_generator(loss)(weights, padded, padded[:, instrument_count:], noise)
        generated = np.concatenate([x, y], axis=-1)[:, : len(checked)]
        generated = np.array([_plus_curves(draw, curves) for draw in generated])
        return _Member(weights, mismatch(causes[checked], observed[checked] @ whitening, generated @ whitening, shares))

    jobs = [partial(train_member, stream) for stream in rng.spawn(settings.members)]
    members = side_by_side("DIV", jobs, steps=len(jobs) * steps, verbose=settings.verbose)
    gaps = np.array([member.mismatch.gap for member in members])
    try:
        sound, tolerance = _sound_members(gaps, by_chance=members[0].mismatch.by_chance)
    except ConvergenceError:
        if curves is None:
            raise
        return fit_div(data, settings, from_curves=False)

    input_scaling = Scaling(
        center=np.append(treatment_scaling.center, cause_scaling.center[instrument_count:]),
        scale=np.append(treatment_scaling.scale, cause_scaling.scale[instrument_count:]),
    )
    response_weights = np.array([members[i].weights[loss.treatment.size :] for i in sound])
    return InstrumentFit(
        columns=data.columns,
        rows=data.environments.rows,
        ensemble=Ensemble(
            loss.response, response_weights, inputs=input_scaling, outputs=response_scaling, curves=curves
        ),
        covariate_sample=synthetic_rows(covariates[checked], shares, data.columns.covariates, count=2 * DRAWS),
        sample_is_synthetic=True,
        mismatch=float(gaps[sound].max()),
        mismatch_tolerance=tolerance,
    )


def _plus_curves(pairs: Singles, curves: Curves | None, sign: int = 1) -> Singles:
    """Rows of treatments and then responses, with `sign` times the curves added to the responses."""
    if curves is None:
        return pairs
    moved = pairs.copy()
    moved[:, len(curves.points) :] += sign * curves.at(pairs)
    return moved


def _sound_members(gaps: Floats, by_chance: float) -> tuple[Integers, float]:
    """The members whose mismatch is tolerable and near the best, and the tolerance. Raises if there are none."""
    tolerance = by_chance + _ALLOWED_MISMATCH
    if gaps.min() > tolerance:
        raise ConvergenceError(
            f"The fit does not reproduce the observed treatments and response (mismatch {gaps.min():.3f}, where "
            f"{tolerance:.3f} is allowed), so its causal answer cannot be trusted. Raise steps or members, or check "
            "that the instruments reach the response only through the treatments."
        )
    return np.flatnonzero(gaps <= min(tolerance, gaps.min() + by_chance * 0.7)), tolerance


@cache
def _pair_generator(loss: InstrumentLoss) -> Program:
    return Program(loss.pairs)


def _treatment_scaling(treatments: Matrix) -> tuple[Scaling, tuple[bool, ...]]:
    """The scaling that standardises each treatment but takes one with two values to ±1, and which those are."""
    standard, values = Scaling.of(treatments), treatments.take()
    low, high = values.min(axis=0), values.max(axis=0)
    binary = (low < high) & ((values == low) | (values == high)).all(axis=0)
    center = np.where(binary, (low + high) / 2, standard.center)
    scale = np.where(binary, (high - low) / 2, standard.scale)
    return Scaling(center, scale), tuple(binary.tolist())


def _whitening(observed: Singles) -> Singles:
    """The matrix that maps each column to its standardised residual on those before it.

    The score stays proper under it, and sees more of the dependence between the columns.
    """
    covariance: Floats = np.cov(observed.T) + 1e-4 * np.eye(observed.shape[1])
    return np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)
