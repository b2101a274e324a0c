"""The pooled fit from which neural IPP starts, and the weight decay that it keeps throughout."""

from dataclasses import replace
from functools import partial

import numpy as np

from causalshift.data.arrays import Floats, Integers, totals
from causalshift.neural.batches import Balancing
from causalshift.neural.jobs import side_by_side
from causalshift.neural.model import Effort
from causalshift.neural.network import Network, Singles
from causalshift.neural.training import Recipe, train
from causalshift.neural.validation import Validation
from causalshift.selection.folds import FEWEST_HELD_OUT, deal

_DECAYS = (0.1, 1, 3, 10)


def pooled_start(
    recipe: Recipe, network: Network, rows: Integers, codes: Integers, weights: Floats | None, effort: Effort
) -> tuple[Recipe, list[Singles]]:
    """The recipe with the strongest weight decay that validates within two standard errors of the best, and its fits.

    Without decay a network makes risks equal by memorising the small environments. Stopping early is no
    guard once λ > 0, since a few validation rows cannot estimate a variance of risks.
    """
    rng = effort.streams(1)[0]
    training, held = zip(*_splits(rows, codes, weights, rng), strict=True)
    start, count = network.initial(rng), len(held)
    network.parts(network.unpack(start)["context_bias"])[2][:, 0] = 0.7
    recipes = [replace(recipe, decay=network.decays(decay, decay, decay)) for decay in _DECAYS]
    steps = -(-recipe.steps // count)
    jobs = [
        partial(train, replace(each, steps=steps), start, Balancing(kept, codes, weights), None, stream)
        for each in recipes
        for kept, stream in zip(training, effort.streams(count), strict=True)
    ]
    trained = np.reshape(side_by_side("Pooled fit", jobs, len(jobs) * steps, effort.verbose), (len(recipes), count, -1))
    losses = [np.concatenate(list(map(recipe.losses, held, fits))) for fits in trained]
    joined = Validation(
        np.concatenate([each.rows for each in held]), np.concatenate([each.weights for each in held]) / count
    )
    best = min(losses, key=lambda each: float(joined.weights @ each))
    excesses = [joined.excess(each, best) for each in losses]
    chosen = max(i for i, (excess, error) in enumerate(excesses) if excess <= 2 * error)
    return recipes[chosen], list(trained[chosen])


def _splits(
    rows: Integers, codes: Integers, weights: Floats | None, rng: np.random.Generator
) -> list[tuple[Integers, Validation]]:
    """Two folds of environments, the largest always training; or, with too few, some rows of each."""
    counts = totals(codes[rows], None)
    others = np.argsort(-counts, kind="stable")[1 : np.count_nonzero(counts)]
    if len(others) < FEWEST_HELD_OUT:
        held = Validation.balanced(rows, codes, weights, 0.2, rng)
        return [(np.setdiff1d(rows, held.rows), held)]
    folds = [np.isin(codes[rows], fold) for fold in deal(others, -counts, 2)]
    return [(rows[~fold], Validation.balanced(rows[fold], codes, weights, 1, rng)) for fold in folds]
