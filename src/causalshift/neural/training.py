"""The one training loop: mini-batches, and stopping on validation rows."""

from dataclasses import dataclass

import numpy as np

from causalshift.data.arrays import Floats, Integers
from causalshift.data.errors import ConvergenceError
from causalshift.neural.batches import Batches
from causalshift.neural.jobs import Monitor
from causalshift.neural.network import Singles
from causalshift.neural.steps import Block, Loss, State, draw_offsets, run_block
from causalshift.neural.validation import Validation

_CHECK_EVERY = 50


@dataclass(frozen=True)
class Recipe:
    loss: Loss
    arrays: tuple[Singles, ...]  # one row for each row of the data
    steps: int
    rate: float
    decay: Singles
    rows: int = 256  # of a batch
    block: int = 50  # steps between returns to Python
    constants: tuple[Singles, ...] = ()
    free: Singles | None = None
    patience: int = 500  # steps without a weight vector worth keeping
    slack: float = 0.0  # standard errors by which later weights may validate worse than the best, and be kept

    def losses(self, validation: Validation, weights: Singles) -> Floats:
        """With the same noise each time. It runs the training block at rate 0, which saves a second compile."""
        batches = min(max(-(-len(validation.rows) // self.rows), 4), self.block)
        rows = np.resize(validation.rows, (self.block, self.rows))
        rates = np.zeros(self.block)
        block = _block(self, batches, rows, np.zeros(rows.shape, np.float32), rates, np.random.default_rng(0))
        losses = run_block(self.loss, State.at(weights), block)[1][:batches].ravel()
        place = np.arange(len(losses)) % len(validation.rows)  # a few rows are scored several times over
        return np.bincount(place, losses) / np.bincount(place)


def train(
    recipe: Recipe,
    start: Singles,
    batches: Batches,
    validation: Validation | None,
    rng: np.random.Generator,
    monitor: Monitor,
) -> Singles:
    """The weights that validate best, or, with no validation rows, the last."""
    state, kept, best, waited = State.at(start), start, None, 0
    blocks_per_check = max(_CHECK_EVERY, recipe.patience // 10, recipe.block) // recipe.block
    for done in range(0, recipe.steps, recipe.block):
        if monitor.interrupted.is_set():
            raise KeyboardInterrupt
        count, steps = min(recipe.block, recipe.steps - done), done + np.arange(recipe.block)
        rates = recipe.rate * np.minimum((steps + 1) / 50, 1) * np.minimum(2 * (1 - steps / recipe.steps), 1)
        rows, importance = batches.draw(rng, (recipe.block, recipe.rows))
        state, losses = run_block(recipe.loss, state, _block(recipe, count, rows, importance, rates, rng))
        average = np.asarray(state.average)
        if not (np.isfinite(losses).all() and np.isfinite(average).all()) or losses.mean() > 1e6:
            raise ConvergenceError(
                f"Training diverged within {done + count} steps. Lower learning_rate, or look for extreme values."
            )
        batches.observe(rows[:count], losses[:count])
        monitor.advance(count)
        if validation is None:
            kept = average
        elif (done // recipe.block + 1) % blocks_per_check == 0 or done + count == recipe.steps:
            scores = recipe.losses(validation, average)
            excess, error = (-np.inf, 0) if best is None else validation.excess(scores, best)
            best = scores if excess < 0 else best
            if excess <= recipe.slack * error:
                kept, waited = average, done
            elif done - waited >= recipe.patience:
                monitor.advance(recipe.steps - done - count)
                break
    return kept


def _block(
    recipe: Recipe, count: int, rows: Integers, importance: Singles, rates: Floats, rng: np.random.Generator
) -> Block:
    return Block(
        np.int32(count),
        tuple(array.take(rows, axis=0) for array in recipe.arrays),
        recipe.constants,
        importance,
        draw_offsets(rng, recipe.block),
        rates.astype(np.float32),
        recipe.decay,
        np.ones_like(recipe.decay) if recipe.free is None else recipe.free,
    )


def steps_for(rows: int, usual: int) -> int:
    """`usual` is for 10,000 rows; the steps grow with the root of the rows, within bounds."""
    return 50 * round(usual * float(np.clip(np.sqrt(rows / 10_000), 0.4, 8)) / 50)
