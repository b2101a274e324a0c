"""The one training loop: mini-batches, and stopping on validation rows."""

import math
from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import ConvergenceError
from causalshift.models.neural.batches import Batches
from causalshift.models.neural.jobs import Monitor
from causalshift.models.neural.network import Singles
from causalshift.models.neural.steps import Block, Loss, OptimiserState, draw_offsets, run_block
from causalshift.models.neural.validation import Validation

_CHECK_EVERY = 50  # steps, at least, between validations
_WARM_UP = 50  # steps over which the learning rate rises


@dataclass(frozen=True)
class Recipe:
    """What to minimise, on which data, and how."""

    loss: Loss
    arrays: tuple[Singles, ...]  # one row for each row of the data
    steps: int
    learning_rate: float
    decay: Singles  # for each weight
    batch_size: int = 256
    block_steps: int = 50  # between returns to Python
    constants: tuple[Singles, ...] = ()  # passed to the loss after each batch
    patience: int = 500  # steps without a weight vector worth keeping
    slack: float = 0.0  # standard errors by which later weights may validate worse than the best, and be kept

    def losses(self, validation: Validation, weights: Singles) -> Floats:
        """The loss of each validation row, with the same noise on every call.

        It runs the training block at a learning rate of 0, which saves a second compile.
        """
        needed = math.ceil(len(validation.rows) / self.batch_size)
        batches = min(max(needed, 4), self.block_steps)
        rows = np.resize(validation.rows, (self.block_steps, self.batch_size))
        block = self.block(
            rows,
            taken=batches,
            importance=np.zeros(rows.shape, np.float32),
            rates=np.zeros(self.block_steps),
            rng=np.random.default_rng(0),
        )
        losses = run_block(self.loss, OptimiserState.at(weights), block)[1][:batches].ravel()
        place = np.arange(len(losses)) % len(validation.rows)  # a few rows are scored several times over
        return np.bincount(place, losses) / np.bincount(place)

    def rates(self, done: int) -> Floats:
        """The learning rates of the block after `done` steps: a warm-up, then level, then to 0 over the second half."""
        steps = done + np.arange(self.block_steps)
        rising = np.minimum((steps + 1) / _WARM_UP, 1)
        falling = np.minimum(2 * (1 - steps / self.steps), 1)
        return self.learning_rate * rising * falling

    def block(
        self, rows: Integers, *, taken: int, importance: Singles, rates: Floats, rng: np.random.Generator
    ) -> Block:
        """Gather the inputs of a block of steps on these rows (block_steps, batch_size)."""
        return Block(
            taken=np.int32(taken),
            batches=tuple(array.take(rows, axis=0) for array in self.arrays),
            constants=self.constants,
            importance=importance,
            offsets=draw_offsets(rng, self.block_steps),
            rates=rates.astype(np.float32),
            decay=self.decay,
        )


def train(
    recipe: Recipe,
    start: Singles,
    batches: Batches,
    rng: np.random.Generator,
    monitor: Monitor,
    *,
    validation: Validation | None = None,
) -> Singles:
    """Train from the weights `start`, and return the last that validate within `recipe.slack` of the best."""
    state = OptimiserState.at(start)
    kept, kept_at = start, 0
    best_losses = None
    blocks_per_check = max(_CHECK_EVERY, recipe.patience // 10, recipe.block_steps) // recipe.block_steps
    for number, done in enumerate(range(0, recipe.steps, recipe.block_steps), start=1):
        if monitor.interrupted.is_set():
            raise KeyboardInterrupt
        taken = min(recipe.block_steps, recipe.steps - done)
        rows, importance = batches.draw(rng, (recipe.block_steps, recipe.batch_size))
        block = recipe.block(rows, taken=taken, importance=importance, rates=recipe.rates(done), rng=rng)
        state, losses = run_block(recipe.loss, state, block)
        average = np.asarray(state.average)
        if not (np.isfinite(losses).all() and np.isfinite(average).all()) or losses.mean() > 1e6:
            raise ConvergenceError(
                f"Training diverged within {done + taken} steps. Lower learning_rate, or look for extreme values."
            )
        batches.observe(rows[:taken], losses[:taken])
        monitor.advance(taken)
        if validation is None:
            kept = average
        elif number % blocks_per_check == 0 or done + taken == recipe.steps:
            held_losses = recipe.losses(validation, average)
            excess, error = (-np.inf, 0) if best_losses is None else validation.excess(held_losses, best_losses)
            if excess < 0:
                best_losses = held_losses
            if excess <= recipe.slack * error:
                kept, kept_at = average, done
            elif done - kept_at >= recipe.patience:
                monitor.advance(recipe.steps - done - taken)
                break
    return kept
