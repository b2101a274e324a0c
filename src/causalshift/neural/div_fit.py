"""Distributional IV as a pure function from data to a frozen record."""

from functools import partial

import numpy as np

from causalshift.data.arrays import Floats
from causalshift.data.dataset import Dataset
from causalshift.data.errors import ConvergenceError
from causalshift.data.schema import Schema
from causalshift.neural.backend import jax
from causalshift.neural.batches import Batches
from causalshift.neural.div_record import InstrumentFit
from causalshift.neural.div_start import linear_start
from causalshift.neural.ensemble import Ensemble
from causalshift.neural.identification import check_relevance, mismatch
from causalshift.neural.jobs import Monitor, side_by_side
from causalshift.neural.losses import InstrumentLoss
from causalshift.neural.model import Effort
from causalshift.neural.network import Network, Singles
from causalshift.neural.sampling import DRAWS
from causalshift.neural.scaling import Scaling
from causalshift.neural.training import Recipe, steps_for, train
from causalshift.neural.validation import Validation

_CHECKED_ROWS = 10_240
_TREATMENT_WEIGHT = 3.0  # in the score: the treatments' law must be right before the response's can be
_ALLOWED_MISMATCH = 0.05  # beyond sampling noise


def fit_div(data: Dataset, covariates: Schema, effort: Effort) -> InstrumentFit:
    """`data.anchors` holds the instruments and then the covariates, and `data.X` the treatments."""
    assert data.anchors is not None
    p, given, rng = data.X.width, covariates.width, effort.rng
    treatments, binary = _treatment_scaling(data)
    outside, outputs = Scaling.of(data.anchors), Scaling.of(data.y, robust=True)
    causes, split = outside.apply(data.anchors), data.anchors.width - given
    observed = np.hstack([treatments.apply(data.X), outputs.apply(data.y)])
    some = rng.permutation(len(data))[:_CHECKED_ROWS]
    shares = np.ones(len(some)) if data.weights is None else data.weights[some]
    shares /= shares.sum()
    check_relevance(causes[some, :split], causes[some, split:], observed[some, :p], data.columns.features.names)

    shape = {"noise": p + data.y.width, "trunk": effort.width, "head": 32}
    loss = InstrumentLoss(
        Network(causes.shape[1], p, smooth=False, **shape),
        Network(p + given, data.y.width, smooth=False, **shape),
        binary,
    )
    whitening = _whitening(observed[some])
    emphasis = np.where(np.arange(observed.shape[1]) < p, _TREATMENT_WEIGHT, 1).astype(np.float32)
    steps = effort.steps or steps_for(len(data), 6000)
    recipe = Recipe(
        loss,
        (causes, np.ascontiguousarray(causes[:, split:]), observed),
        steps,
        effort.rate,
        np.concatenate([network.decays(0.01, 0.05) for network in (loss.treatment, loss.response)]),
        constants=(whitening * emphasis,),
        patience=max(steps // 3, 50),
        slack=2,
    )
    noise = rng.standard_normal((4, _CHECKED_ROWS, loss.noise), np.float32)
    padded = np.resize(causes[some], (_CHECKED_ROWS, causes.shape[1]))

    def member(rng: np.random.Generator, monitor: Monitor) -> tuple[Singles, float, float]:
        rows, validation = Validation.split(len(data), data.weights, rng)
        start = linear_start(loss, causes[some], observed[some], rng)
        weights = train(recipe, start, Batches(rows, data.weights), validation, rng, monitor)
        generated = np.concatenate(_pairs(loss, weights, padded, padded[:, split:], noise)[:2], axis=-1)[:, : len(some)]
        return weights, *mismatch(causes[some], observed[some] @ whitening, generated @ whitening, shares)

    results = side_by_side(
        "DIV", [partial(member, rng) for rng in rng.spawn(effort.members)], effort.members * steps, effort.verbose
    )
    gaps, chance = np.array([result[1] for result in results]), results[0][2]
    tolerance = chance + _ALLOWED_MISMATCH
    if gaps.min() > tolerance:
        raise ConvergenceError(
            f"The fit does not reproduce the observed treatments and response (mismatch {gaps.min():.3f}, where "
            f"{tolerance:.3f} is allowed), so its causal answer cannot be trusted. Raise steps or members, or check "
            "that the instruments reach the response only through the treatments."
        )
    sound = np.flatnonzero(gaps <= min(tolerance, gaps.min() + chance * 0.7))
    members = np.array([results[i][0][loss.treatment.size :] for i in sound])
    inputs = Scaling(
        np.append(treatments.center, outside.center[split:]), np.append(treatments.scale, outside.scale[split:])
    )
    pool = causes[rng.choice(some, 2 * DRAWS, p=shares), split:]
    ensemble = Ensemble(loss.response, members, inputs, outputs)
    return InstrumentFit(
        data.columns, data.environments.rows, ensemble, covariates, pool, float(gaps[sound].max()), tolerance
    )


_pairs = jax.jit(InstrumentLoss.pairs, static_argnums=0)


def _treatment_scaling(data: Dataset) -> tuple[Scaling, tuple[bool, ...]]:
    """Standardising, except that a treatment with two values becomes ±1."""
    scaling, values = Scaling.of(data.X), data.X.take()
    low, high = values.min(axis=0), values.max(axis=0)
    binary = (low < high) & ((values == low) | (values == high)).all(axis=0)
    scaling = Scaling(
        np.where(binary, (low + high) / 2, scaling.center), np.where(binary, (high - low) / 2, scaling.scale)
    )
    return scaling, tuple(binary.tolist())


def _whitening(observed: Singles) -> Singles:
    """Maps each column to its standardised residual on those before it. The score stays proper, and sees more."""
    covariance: Floats = np.cov(observed.T) + 1e-4 * np.eye(observed.shape[1])
    return np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)
