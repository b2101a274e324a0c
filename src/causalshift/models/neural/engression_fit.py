"""Engression as a pure function from data to a frozen record."""

from dataclasses import replace
from functools import partial

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.threads import serial_blas
from causalshift.data.dataset import Dataset
from causalshift.data.gaps import has_gaps
from causalshift.data.matrix import Matrix
from causalshift.models.linear.grouping import moments_to_keep
from causalshift.models.linear.statistics import TrainingStatistics, statistics_of
from causalshift.models.neural.batches import Batches
from causalshift.models.neural.chain import Chains, as_inputs, chain_for, numeric_columns, tables_of
from causalshift.models.neural.ensemble import Ensemble
from causalshift.models.neural.inputs import Inputs
from causalshift.models.neural.jobs import Monitor, side_by_side
from causalshift.models.neural.levels import Levels
from causalshift.models.neural.losses import ChainLoss, ResponseLoss
from causalshift.models.neural.network import Network, Singles, generate
from causalshift.models.neural.records import EngressionFit
from causalshift.models.neural.sampling import even_noise
from causalshift.models.neural.scaling import Scaling
from causalshift.models.neural.settings import TrainingSettings
from causalshift.models.neural.single_index import fit_single_index
from causalshift.models.neural.training import Recipe, train
from causalshift.models.neural.validation import Validation
from causalshift.outcomes.distributions.scores import crps, sorted_spread

_STRONG_DECAY, _WEAK_DECAY = 1.0, 0.1  # of a chain: noisy labels want the first, and nearly certain ones the second
_VALIDATION_DRAWS = 64
_INDEX_CELLS = 2**23  # of the sample of rows that the single index is fitted to


def fit_engression(
    data: Dataset, discrete: tuple[Levels, ...], power: float, settings: TrainingSettings
) -> EngressionFit:
    """Train a chain for the `discrete` responses, and generators of the others. `power` is the energy score's β."""
    inputs = Inputs.of(data.X, data.columns.features, data.weights)
    x, y = inputs.apply(data.X), data.y.take()
    chains, ensemble, single_index = None, None, False
    if discrete:
        values = [y[:, each.columns].argmax(axis=1) if each.labelled else y[:, each.start] for each in discrete]
        codes = np.column_stack([each.codes(own) for each, own in zip(discrete, values, strict=True)])
        chains = _train_chains(discrete, x, codes, data.weights, settings)
        x = np.hstack([x, as_inputs(discrete, codes)])
    if len(numeric := numeric_columns(discrete, y.shape[1])):
        responses = Matrix((y[:, numeric],), len(y))
        outputs = Scaling.of(responses, robust=True)
        network = Network(
            inputs=x.shape[1],
            outputs=len(numeric),
            noise=min(len(numeric) + 2, 16),
            trunk=settings.width,
            head=max(32, min(2 * len(numeric), 128)),
        )
        loss = ResponseLoss(network, draws=4, power=power)
        members, single_index = _train_generators(loss, x, outputs.apply(responses), data.weights, settings)
        unscaled = Scaling(np.zeros(x.shape[1]), np.ones(x.shape[1]))  # `inputs` has done that
        ensemble = Ensemble(network, members, unscaled, outputs)
    return EngressionFit(
        columns=data.columns,
        rows=data.environments.rows,
        statistics=statistics_of(data) if has_gaps(data.X) else TrainingStatistics(moments_to_keep(data)),
        inputs=inputs,
        chains=chains,
        ensemble=ensemble,
        single_index=single_index,
    )


def _train_chains(
    responses: tuple[Levels, ...], x: Singles, codes: Integers, weights: Floats | None, settings: TrainingSettings
) -> Chains:
    """The first member trains with strong and with weak decay, and the rest with the strong unless clearly worse."""
    chain = chain_for(responses, x.shape[1], settings.width)
    strong = Recipe(
        loss=ChainLoss(chain),
        arrays=(x, codes.astype(np.float32)),
        steps=settings.step_count(len(x), usual=1600),
        learning_rate=settings.learning_rate,
        decay=chain.decays(_STRONG_DECAY),
        constants=tables_of(responses),
    )
    weak = replace(strong, decay=chain.decays(_WEAK_DECAY))
    splits = [Validation.split(len(x), weights, settings.rng) for _ in range(settings.members)]

    def train_member(recipe: Recipe, member: int, rng: np.random.Generator, monitor: Monitor) -> Singles:
        rows, validation = splits[member]
        return train(recipe, chain.initial(rng), Batches(rows, weights), rng, monitor, validation=validation)

    def train_all(tasks: list[tuple[Recipe, int]]) -> list[Singles]:
        streams = settings.rng.spawn(len(tasks))
        jobs = [
            partial(train_member, recipe, member, rng) for (recipe, member), rng in zip(tasks, streams, strict=True)
        ]
        return side_by_side("Discrete responses", jobs, steps=len(jobs) * strong.steps, verbose=settings.verbose)

    with_strong, with_weak = train_all([(strong, 0), (weak, 0)])
    validation = splits[0][1]
    excess, error = validation.excess(strong.losses(validation, with_strong), weak.losses(validation, with_weak))
    recipe, first = (weak, with_weak) if excess > 2 * error else (strong, with_strong)
    others = train_all([(recipe, member) for member in range(1, settings.members)])
    return Chains(responses, chain, np.array([first, *others]))


def _train_generators(
    loss: ResponseLoss, x: Singles, y: Singles, weights: Floats | None, settings: TrainingSettings
) -> tuple[Singles, bool]:
    """The members' weights, and whether they are a single index: that is kept unless it validates clearly worse."""
    network = loss.network
    recipe = Recipe(
        loss=loss,
        arrays=(x, y),
        steps=settings.step_count(len(x), usual=1200),
        learning_rate=settings.learning_rate,
        decay=network.decays(additive=0.1, interacting=0.1, head=0.01),
    )
    rows, validation = Validation.split(len(x), weights, settings.rng)

    def train_member(rng: np.random.Generator, monitor: Monitor) -> Singles:
        return train(recipe, network.initial(rng), Batches(rows, weights), rng, monitor, validation=validation)

    def single_index(rows: Integers) -> Singles | None:
        rows = rows[: _INDEX_CELLS // x.shape[1]]
        own_weights = np.ones(len(rows)) if weights is None else weights[rows]
        with serial_blas:  # its many small products take several times as long on more threads
            fit = fit_single_index(x[rows].astype(float), y[rows, 0].astype(float), own_weights)
            return None if fit is None else fit.as_weights(network)

    jobs = [partial(train_member, rng) for rng in settings.rng.spawn(settings.members)]
    members = side_by_side("Engression", jobs, steps=len(jobs) * recipe.steps, verbose=settings.verbose)
    trial = single_index(rows) if network.outputs == 1 else None
    if trial is None or not _validates_as_well(network, trial, members, x, y, validation):
        return np.array(members), False
    on_all_rows = single_index(np.append(rows, validation.rows))  # it is too small to overfit
    return (trial if on_all_rows is None else on_all_rows)[None], True


def _validates_as_well(
    network: Network, trial: Singles, members: list[Singles], x: Singles, y: Singles, validation: Validation
) -> bool:
    """Whether the trial's CRPS on the validation rows is within two standard errors, and 1%, of the members'."""
    noise = even_noise(_VALIDATION_DRAWS, network.noise)

    def scores(mixture: list[Singles]) -> Floats:
        draws = [generate(network, network.unpack(weights), x[validation.rows], noise, np) for weights in mixture]
        gaps = np.sort(np.concatenate(draws)[..., 0].T - y[validation.rows]).astype(float)
        return crps(np.abs(gaps).mean(axis=1), sorted_spread(gaps))

    usual = scores(members)
    excess, error = validation.excess(scores([trial]), usual)
    return excess <= min(2 * error, 0.01 * float(validation.weights @ usual))
