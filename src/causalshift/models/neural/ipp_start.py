"""The pooled fit from which neural IPP starts, and the weight decay that it keeps throughout."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.labels import Labelled
from causalshift.data.time_order import Order
from causalshift.models.neural.batches import BalancedBatches
from causalshift.models.neural.jobs import side_by_side
from causalshift.models.neural.network import Network, Singles
from causalshift.models.neural.settings import TrainingSettings
from causalshift.models.neural.training import Recipe, train
from causalshift.models.neural.validation import Validation
from causalshift.validation.folds import FEWEST_HELD_OUT
from causalshift.validation.plan import FoldPlan

_DECAYS = (0.1, 1, 3, 10)
_FOLDS = 2  # they share one budget of steps, so more would each train for less


def pooled_start(
    recipe: Recipe,
    network: Network,
    settings: TrainingSettings,
    *,
    rows: Integers,
    environments: Labelled,
    time_order: Order | None,
    weights: Floats | None,
) -> tuple[Recipe, list[Singles]]:
    """The recipe with the strongest weight decay that validates within two standard errors of the best, and its fits.

    Only `rows` are used; `environments` and `weights` are those of every row of the data.

    Without decay a network makes risks equal by memorising the small environments. Stopping early is no
    guard once λ > 0, since a few validation rows cannot estimate a variance of risks.
    """
    rng, codes = settings.streams(1)[0], environments.codes
    training, held = zip(*_splits(rows, environments, time_order, weights, rng), strict=True)
    splits = len(held)
    start = network.initial(rng)
    network.parts(network.unpack(start)["context_bias"]).noise_scales[:, 0] = 0.7
    recipes = [replace(recipe, decay=network.decays(additive=each, interacting=each, linear=each)) for each in _DECAYS]

    steps = math.ceil(recipe.steps / splits)
    jobs = [
        partial(train, replace(each, steps=steps), start, BalancedBatches(kept, codes, weights), stream)
        for each in recipes
        for kept, stream in zip(training, settings.streams(splits), strict=True)
    ]
    results = side_by_side("Pooled fit", jobs, steps=len(jobs) * steps, verbose=settings.verbose)
    trained = np.reshape(results, (len(recipes), splits, -1))

    losses = [np.concatenate(list(map(recipe.losses, held, fits))) for fits in trained]
    joined = Validation(
        rows=np.concatenate([each.rows for each in held]),
        weights=np.concatenate([each.weights for each in held]) / splits,
    )
    best = min(losses, key=lambda each: float(joined.weights @ each))
    excesses = [joined.excess(each, best) for each in losses]
    chosen = max(i for i, (excess, error) in enumerate(excesses) if excess <= 2 * error)
    return recipes[chosen], list(trained[chosen])


def _splits(
    rows: Integers, environments: Labelled, time_order: Order | None, weights: Floats | None, rng: np.random.Generator
) -> list[tuple[Integers, Validation]]:
    """Pairs of training and validation rows.

    They are folds of environments: in time, or else two, the largest always training. With too few environments,
    some rows of each validate.
    """
    codes, present = environments.codes, environments.subset(rows)
    largest = [present.labels[present.counts.argmax()]] if time_order is None else []
    levels = {label: -count for label, count in present.rows.items()}
    plan = FoldPlan.of(levels, time_order=time_order, keep=largest, most=_FOLDS)
    if len(plan.held_out) < FEWEST_HELD_OUT:
        held = Validation.balanced(rows, codes, weights, share=0.2, rng=rng)
        return [(np.setdiff1d(rows, held.rows), held)]
    return [
        (rows[fold.training], Validation.balanced(rows[fold.rows], codes, weights, share=1, rng=rng))
        for fold in plan.folds(present)
    ]
