"""The weights from which DIV trains."""

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.models.neural.identification import least_squares
from causalshift.models.neural.losses import InstrumentLoss
from causalshift.models.neural.network import Singles

_WEAK, _STRONG = 10, 300  # first-stage F statistics
_SHARPEN = 4  # makes a binary treatment depend on the shared noise more than on its coin


def linear_start(
    loss: InstrumentLoss, causes: Singles, observed: Singles, rng: np.random.Generator, *, after_curves: bool
) -> Singles:
    """Weights that put both generators near linear fits. Random noise scales let members settle on different signs.

    `causes` holds the instruments and then the covariates, and `observed` the treatments and then the responses.
    `after_curves` says that a control function has been taken out of the responses, which leaves mostly confounding.
    """
    p, covariate_count = loss.treatment.outputs, loss.response.inputs - loss.treatment.outputs
    x, y = observed[:, :p], observed[:, p:]
    stages = [
        (loss.treatment, causes, x, 1),
        (loss.response, np.hstack([x, causes[:, causes.shape[1] - covariate_count :]]), y, p),
    ]
    parts = []
    for network, inputs, target, first_noise in stages:
        parts.append(network.initial(rng, sharpness=2.5))
        weights = network.unpack(parts[-1])
        coef = np.linalg.solve(inputs.T @ inputs + np.eye(network.inputs), inputs.T @ target)
        _, direct, scales = network.parts(weights["from_input"])
        direct[:], scales[:] = coef, rng.normal(size=scales.shape) * 0.3 / np.sqrt(network.inputs)
        spread = (target - inputs @ coef).std(axis=0)
        scales = network.parts(weights["context_bias"]).noise_scales.reshape(network.outputs, network.noise)
        scales[:, first_noise : first_noise + network.outputs] = np.diag(spread / 2)
    _lean_on_instruments(
        loss, parts, causes.astype(float), x, y, always=after_curves or any(loss.binary) or loss.binary_response
    )
    return np.concatenate(parts)


def _lean_on_instruments(
    loss: InstrumentLoss, parts: list[Singles], causes: Floats, x: Singles, y: Singles, *, always: bool
) -> None:
    """Move a start to two-stage least squares, with the first stage's residuals as the shared noise.

    Trading effect against confounding hardly changes the score when an instrument is weak or a treatment binary,
    so training would stay near the confounded fit. With no linear first stage at all there is nothing to move to.
    """
    p, covariate_count = x.shape[1], loss.response.inputs - x.shape[1]
    covariates = causes[:, causes.shape[1] - covariate_count :]
    residuals = least_squares(causes, x).residual
    moved = (least_squares(covariates, x).residual - residuals) / np.maximum(residuals.std(axis=0), 1e-6)
    strength = np.linalg.eigvalsh(moved.T @ moved)[0] / (causes.shape[1] - covariate_count)  # the first stage's F
    if strength < _WEAK or (strength > _STRONG and not always):
        return
    root = np.linalg.cholesky(np.atleast_2d(np.cov(residuals.T)) + 1e-8 * np.eye(p))
    coef, left, _ = least_squares(np.column_stack([x, covariates, np.linalg.solve(root, residuals.T).T]), y)
    first, second = loss.treatment.unpack(parts[0]), loss.response.unpack(parts[1])
    for network, weights in ((loss.treatment, first), (loss.response, second)):
        network.parts(weights["from_input"]).noise_scales[:] = 0
    sharpen = np.where(loss.binary, _SHARPEN, 1)
    loss.treatment.parts(first["from_input"]).direct[:] *= sharpen
    loss.treatment.parts(first["context_bias"]).noise_scales.reshape(p, -1)[:, 1 : p + 1] = sharpen[:, None] * root
    loss.response.parts(second["from_input"]).direct[:] = coef[: p + covariate_count]
    _, direct, scales = loss.response.parts(second["context_bias"])
    direct[:] = coef[-1]
    scales.reshape(y.shape[1], -1)[:] = np.hstack([coef[p + covariate_count : -1].T, np.diag(left.std(axis=0))])
