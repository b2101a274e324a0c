"""Compiled code against the same code run one operation at a time, at the shapes in real use."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from causalshift.models.neural.network import Network, generate

jax = pytest.importorskip("jax")
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


@pytest.mark.parametrize("noise_shape", [(256, 1), (64, 256), (4, 10_240)])
@pytest.mark.parametrize("outputs", [1, 3])
def test_generator(outputs, noise_shape):
    from causalshift.models.neural.sampling import _program

    network = Network(4, outputs, 3, 32, 32)
    weights, x, noise = normal(network.size) / 5, normal(max(noise_shape[1], 64), 4), normal(*noise_shape, 3)
    expected = generate(network, network.unpack(weights), x, noise, np).transpose(1, 2, 0)
    assert_allclose(_program(network)(weights, x, normal(1, 1, 0), noise), expected, atol=2e-2, rtol=1e-2)


@pytest.mark.parametrize("case", ["many responses", "many draws", "instruments"])
def test_loss_gradients(case):
    from causalshift.models.neural.backend import Program
    from causalshift.models.neural.losses import InstrumentLoss, ResponseLoss

    if case == "instruments":
        loss = InstrumentLoss(Network(3, 2, 3, 32, 32, False), Network(3, 1, 3, 32, 32, False), (False, True))
        size, batch = (
            loss.treatment.size + loss.response.size,
            (normal(256, 3), normal(256, 1), normal(256, 3), normal(3, 3)),
        )
    else:
        outputs, draws, rule = (40, 4, "crps") if case == "many responses" else (1, 32, "scrps")
        loss = ResponseLoss(Network(3, outputs, 3, 32, 32), draws, rule)
        size, batch = loss.network.size, (normal(256, 3), normal(256, outputs))
    arguments = normal(size) / 5, batch, normal(loss.draws, 256, loss.noise)
    gradient = jax.grad(lambda *arguments: loss(*arguments).mean())
    with jax.default_matmul_precision("highest"):
        expected = gradient(*arguments)
    assert_allclose(Program(gradient, quick=True)(*arguments), expected, atol=1e-3, rtol=1e-2)
