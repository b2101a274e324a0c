"""Engression as a pure function from data to a frozen record."""

from dataclasses import replace
from functools import partial

import numpy as np

from causalshift.core.dataset import Dataset
from causalshift.linear.grouping import moments_to_keep
from causalshift.linear.statistics import TrainingStatistics
from causalshift.neural.batches import Batches
from causalshift.neural.ensemble import Ensemble
from causalshift.neural.jobs import Monitor, side_by_side
from causalshift.neural.losses import ResponseLoss
from causalshift.neural.network import Network, Singles
from causalshift.neural.records import EngressionFit
from causalshift.neural.scaling import Scaling
from causalshift.neural.settings import TrainingSettings
from causalshift.neural.training import Recipe, train
from causalshift.neural.validation import Validation


def fit_engression(data: Dataset, power: float, settings: TrainingSettings) -> EngressionFit:
    """Train the full network and, for one response, its single-index part.

    The simpler is kept unless it validates clearly worse. `power` is the energy score's β.
    """
    inputs, outputs = Scaling.of(data.X), Scaling.of(data.y, robust=True)
    x, y, responses = inputs.apply(data.X), outputs.apply(data.y), data.y.width
    network = Network(
        inputs=data.X.width,
        outputs=responses,
        noise=min(responses + 2, 16),
        trunk=settings.width,
        head=max(32, min(2 * responses, 128)),
    )
    full = Recipe(
        loss=ResponseLoss(network, draws=4, power=power),
        arrays=(x, y),
        steps=settings.step_count(len(data), usual=1600),
        learning_rate=settings.learning_rate,
        decay=network.decays(additive=0.07, interacting=0.07),
    )
    simple = replace(
        full,
        steps=max(full.steps // 3, 1),
        learning_rate=2 * settings.learning_rate,
        decay=network.decays(additive=0, interacting=0.01),
        free=_index_weights(network),
    )
    rows, validation = Validation.split(len(data), data.weights, settings.rng)
    batches = Batches(rows, data.weights)

    def train_full(rng: np.random.Generator, monitor: Monitor) -> Singles:
        return train(full, network.initial(rng), batches, rng, monitor, validation=validation)

    def train_index(batches: Batches, rng: np.random.Generator, monitor: Monitor) -> Singles:
        return train(simple, _index_start(network, x, y, rng), batches, rng, monitor)

    jobs = [partial(train_full, rng) for rng in settings.rng.spawn(settings.members)]
    steps = len(jobs) * full.steps
    trial_job = partial(train_index, batches, settings.rng.spawn(1)[0])
    if responses == 1:
        steps += simple.steps
        trial, *members = side_by_side("Engression", [trial_job, *jobs], steps=steps, verbose=settings.verbose)
        single_index = _validates_as_well(trial, members, full, validation)
    else:
        members = side_by_side("Engression", jobs, steps=steps, verbose=settings.verbose)
        single_index = False

    if single_index:  # it is too small to overfit, so it gets the validation rows too
        everything = Batches(np.arange(len(data)), data.weights)
        jobs = [partial(train_index, everything, rng) for rng in settings.rng.spawn(settings.members)]
        members = side_by_side("Single index", jobs, steps=len(jobs) * simple.steps, verbose=settings.verbose)
    return EngressionFit(
        columns=data.columns,
        rows=data.environments.rows,
        statistics=TrainingStatistics(moments_to_keep(data)),
        ensemble=Ensemble(network, np.array(members), inputs, outputs),
        single_index=single_index,
    )


def _validates_as_well(trial: Singles, members: list[Singles], recipe: Recipe, validation: Validation) -> bool:
    """Whether the trial's validation loss is within two standard errors, and 1%, of the members' mean loss."""
    usual = np.mean([recipe.losses(validation, weights) for weights in members], axis=0)
    excess, error = validation.excess(recipe.losses(validation, trial), usual)
    return excess <= min(2 * error, 0.01 * float(validation.weights @ usual))


def _index_weights(network: Network) -> Singles:
    """Mark with 1 the weights of y = head(aᵀx + σε): the pre-additive model, under which engression extrapolates."""
    flat = np.zeros(network.size, np.float32)
    weights = network.unpack(flat)
    for name in ("head_1_bias", "from_head"):
        weights[name][:] = 1
    weights["head_1"][0] = weights["from_input"][:, 0] = weights["from_noise"][0, 0] = 1
    network.parts(weights["context_bias"]).direct[:] = 1
    return flat


def _index_start(network: Network, x: Singles, y: Singles, rng: np.random.Generator) -> Singles:
    """Weights of the single-index model whose index is a ridge fit to a sample of the rows."""
    flat = network.initial(rng) * _index_weights(network)
    weights = network.unpack(flat)
    some = rng.permutation(len(x))[:5000]
    gram = x[some].T @ x[some] + np.eye(x.shape[1]) * x.shape[1]
    weights["from_input"][:, 0] = np.linalg.solve(gram, x[some].T @ y[some, 0])
    weights["from_noise"][0, 0] = 1
    weights["head_1"] *= 2
    weights["head_1_bias"] *= 2  # spreads the spline's knots over the index's range
    return flat
