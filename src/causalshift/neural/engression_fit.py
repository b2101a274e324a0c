"""Engression as a pure function from data to a frozen record."""

from dataclasses import replace
from functools import partial

import numpy as np

from causalshift.data.dataset import Dataset
from causalshift.linear.grouping import moments_to_keep
from causalshift.neural.batches import Batches
from causalshift.neural.ensemble import Ensemble, GeneratorFit
from causalshift.neural.jobs import Monitor, side_by_side
from causalshift.neural.losses import ResponseLoss
from causalshift.neural.model import Effort
from causalshift.neural.network import Network, Singles
from causalshift.neural.scaling import Scaling
from causalshift.neural.training import Recipe, steps_for, train
from causalshift.neural.validation import Validation


def fit_engression(data: Dataset, power: float, effort: Effort) -> GeneratorFit:
    """Train the full network and its single-index part. The simpler is kept unless it validates clearly worse."""
    inputs, outputs = Scaling.of(data.X), Scaling.of(data.y, robust=True)
    x, y, responses = inputs.apply(data.X), outputs.apply(data.y), data.y.width
    network = Network(data.X.width, responses, min(responses + 2, 16), effort.width, max(32, min(2 * responses, 128)))
    steps = effort.steps or steps_for(len(data), 1600)
    full = Recipe(ResponseLoss(network, 4, power=power), (x, y), steps, effort.rate, network.decays(0.07, 0.07))
    simple = replace(
        full,
        steps=max(steps // 3, 1),
        rate=2 * effort.rate,
        decay=network.decays(0, 0.01),
        free=_index_weights(network),
    )
    rows, validation = Validation.split(len(data), data.weights, effort.rng)
    batches, everything = Batches(rows, data.weights), Batches(np.arange(len(data)), data.weights)

    def member(rng: np.random.Generator, monitor: Monitor) -> Singles:
        return train(full, network.initial(rng, sharpness=1), batches, validation, rng, monitor)

    def index(batches: Batches, rng: np.random.Generator, monitor: Monitor) -> Singles:
        return train(simple, _index_start(network, x, y, rng), batches, None, rng, monitor)

    jobs = [partial(member, rng) for rng in effort.rng.spawn(effort.members)]
    trial = [partial(index, batches, effort.rng.spawn(1)[0])] * (responses == 1)
    trained = side_by_side("Engression", trial + jobs, len(jobs) * steps + len(trial) * simple.steps, effort.verbose)
    members, single_index = trained[len(trial) :], False
    if trial:
        usual = np.mean([full.losses(validation, weights) for weights in members], axis=0)
        excess, error = validation.excess(full.losses(validation, trained[0]), usual)
        single_index = excess <= min(2 * error, 0.01 * float(validation.weights @ usual))
    if single_index:  # it is too small to overfit, so it gets the validation rows too
        jobs = [partial(index, everything, rng) for rng in effort.rng.spawn(effort.members)]
        members = side_by_side("Single index", jobs, len(jobs) * simple.steps, effort.verbose)
    return GeneratorFit(
        data.columns,
        data.environments.rows,
        moments_to_keep(data),
        Ensemble(network, np.array(members), inputs, outputs),
        single_index,
    )


def _index_weights(network: Network) -> Singles:
    """Marks the weights of y = head(aᵀx + σε): the pre-additive model, under which engression extrapolates."""
    flat = np.zeros(network.size, np.float32)
    weights = network.unpack(flat)
    for name in ("head_1_bias", "from_head"):
        weights[name][:] = 1
    weights["head_1"][0] = weights["from_input"][:, 0] = weights["from_noise"][0, 0] = 1
    network.parts(weights["context_bias"])[1][:] = 1
    return flat


def _index_start(network: Network, x: Singles, y: Singles, rng: np.random.Generator) -> Singles:
    flat = network.initial(rng) * _index_weights(network)
    weights = network.unpack(flat)
    some = rng.permutation(len(x))[:5000]
    gram = x[some].T @ x[some] + np.eye(x.shape[1]) * x.shape[1]
    weights["from_input"][:, 0] = np.linalg.solve(gram, x[some].T @ y[some, 0])
    weights["from_noise"][0, 0] = 1
    weights["head_1"] *= 2
    weights["head_1_bias"] *= 2  # spreads the spline's knots over the index's range
    return flat
