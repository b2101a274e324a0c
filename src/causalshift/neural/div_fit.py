"""Distributional IV as a pure function from data to a frozen record."""

from functools import partial
from typing import Any

import numpy as np

from causalshift.data.arrays import Floats
from causalshift.data.dataset import Dataset
from causalshift.data.errors import ConvergenceError
from causalshift.data.schema import Schema
from causalshift.neural.backend import jax
from causalshift.neural.div_record import InstrumentFit
from causalshift.neural.ensemble import Ensemble
from causalshift.neural.identification import check_relevance, mismatch
from causalshift.neural.losses import InstrumentLoss
from causalshift.neural.model import Effort
from causalshift.neural.network import Network, Singles
from causalshift.neural.sampling import DRAWS
from causalshift.neural.scaling import Scaling
from causalshift.neural.training import Batches, Monitor, Recipe, Validation, side_by_side, steps_for, train

_CHECKED_ROWS = 10_240
_TREATMENT_WEIGHT = 3.0  # in the score: the treatments' law must be right before the response's can be
_WEAK, _STRONG = 10, 300  # first-stage F statistics
_SHARPEN = 4  # makes a binary treatment depend on the shared noise more than on its coin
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
        start = _start(loss, causes[some], observed[some], rng)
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


def _start(loss: InstrumentLoss, causes: Singles, observed: Singles, rng: np.random.Generator) -> Singles:
    """Both generators near linear fits. Random noise scales let members settle on different signs."""
    p, given = loss.treatment.outputs, loss.response.inputs - loss.treatment.outputs
    x, y = observed[:, :p], observed[:, p:]
    stages = [
        (loss.treatment, causes, x, 1),
        (loss.response, np.hstack([x, causes[:, causes.shape[1] - given :]]), y, p),
    ]
    parts = []
    for network, inputs, target, first_noise in stages:
        parts.append(network.initial(rng, sharpness=2.5))
        weights = network.unpack(parts[-1])
        coef = np.linalg.solve(inputs.T @ inputs + np.eye(network.inputs), inputs.T @ target)
        _, direct, scales = network.parts(weights["from_input"])
        direct[:], scales[:] = coef, rng.normal(size=scales.shape) * 0.3 / np.sqrt(network.inputs)
        spread = (target - inputs @ coef).std(axis=0)
        scales = network.parts(weights["context_bias"])[2].reshape(network.outputs, network.noise)
        scales[:, first_noise : first_noise + network.outputs] = np.diag(spread / 2)
    _lean_on_instruments(loss, parts, causes.astype(float), x, y)
    return np.concatenate(parts)


def _lean_on_instruments(loss: InstrumentLoss, parts: list[Singles], causes: Floats, x: Singles, y: Singles) -> None:
    """Move a start to two-stage least squares, with the first stage's residuals as the shared noise.

    Trading effect against confounding hardly changes the score when an instrument is weak or a treatment binary,
    so training would stay near the confounded fit. With no linear first stage at all there is nothing to move to.
    """
    (n, p), given = x.shape, loss.response.inputs - x.shape[1]
    covariates = causes[:, causes.shape[1] - given :]

    def unexplained(design: Floats, target: Any) -> Floats:
        design = np.column_stack([design, np.ones(n)])
        return target - design @ np.linalg.lstsq(design, target, rcond=1e-6)[0]

    residuals = unexplained(causes, x)
    moved = (unexplained(covariates, x) - residuals) / np.maximum(residuals.std(axis=0), 1e-6)
    strength = np.linalg.eigvalsh(moved.T @ moved)[0] / (causes.shape[1] - given)  # the first stage's F
    if strength < _WEAK or (strength > _STRONG and not any(loss.binary)):
        return
    root = np.linalg.cholesky(np.atleast_2d(np.cov(residuals.T)) + 1e-8 * np.eye(p))
    design = np.column_stack([x, covariates, np.linalg.solve(root, residuals.T).T, np.ones(n)])
    coef = np.linalg.lstsq(design, y, rcond=1e-6)[0]
    first, second = loss.treatment.unpack(parts[0]), loss.response.unpack(parts[1])
    for network, weights in ((loss.treatment, first), (loss.response, second)):
        network.parts(weights["from_input"])[2][:] = 0
    sharpen = np.where(loss.binary, _SHARPEN, 1)
    loss.treatment.parts(first["from_input"])[1][:] *= sharpen
    loss.treatment.parts(first["context_bias"])[2].reshape(p, -1)[:, 1 : p + 1] = sharpen[:, None] * root
    loss.response.parts(second["from_input"])[1][:] = coef[: p + given]
    _, direct, scales = loss.response.parts(second["context_bias"])
    direct[:] = coef[-1]
    scales.reshape(y.shape[1], -1)[:] = np.hstack([coef[p + given : -1].T, np.diag((y - design @ coef).std(axis=0))])
