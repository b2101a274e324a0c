"""The one training loop: mini-batches, stopping on validation rows, and ensembles."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from threading import Event
from typing import TypeVar

import numpy as np

from causalshift.data.arrays import Floats, Integers, totals
from causalshift.data.errors import ConvergenceError
from causalshift.data.progress import progress
from causalshift.neural.network import Singles
from causalshift.neural.steps import Block, Loss, State, draw_offsets, run_block
from causalshift.selection.folds import random_ranks

T = TypeVar("T")
_CHECK_EVERY = 50
_MOST_VALIDATION_ROWS = 2048  # they must fit in one block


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


class Batches:
    """Draws rows in proportion to their weights."""

    def __init__(self, rows: Integers, weights: Floats | None = None) -> None:
        self.rows = rows
        self._cumulative = None if weights is None else np.cumsum(weights[rows])

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> tuple[Integers, Singles]:
        """Rows, and the importance of each one's loss."""
        if self._cumulative is None:
            picks = rng.integers(len(self.rows), size=shape)
        else:
            picks = np.searchsorted(self._cumulative, rng.random(shape) * self._cumulative[-1])
        return self.rows[picks], np.ones(shape, np.float32)

    def observe(self, rows: Integers, losses: np.ndarray) -> None:
        """Hears the losses of each block, for the kinds of batches that adapt."""


@dataclass(frozen=True)
class Validation:
    rows: Integers
    weights: Floats  # summing to 1

    @classmethod
    def split(cls, count: int, weights: Floats | None, rng: np.random.Generator) -> tuple[Integers, "Validation"]:
        """Training rows, and a tenth of the rows (a fifth of a small table) to validate on."""
        order = rng.permutation(count)
        held = order[: min(max(count // 10, min(count // 5, 500), 1), _MOST_VALIDATION_ROWS)]
        shares = np.ones(len(held)) if weights is None else weights[held]
        return order[len(held) :], cls(held, shares / shares.sum())

    @classmethod
    def balanced(
        cls, rows: Integers, codes: Integers, weights: Floats | None, share: float, rng: np.random.Generator
    ) -> "Validation":
        """Up to a `share` of each environment's `rows`, with environments counting equally."""
        own = codes[rows]
        counts = np.bincount(own)
        quota = np.minimum(
            np.maximum(counts * share // 1, counts > 1), max(_MOST_VALIDATION_ROWS // int(np.count_nonzero(counts)), 1)
        )
        held = rows[random_ranks(own, rng) < quota[own]][:_MOST_VALIDATION_ROWS]
        shares = np.ones(len(held)) if weights is None else weights[held]
        shares = shares / totals(codes[held], shares)[codes[held]]
        return cls(held, shares / shares.sum())

    def losses(self, recipe: Recipe, weights: Singles) -> Floats:
        """With the same noise each time. It runs the training block at rate 0, which saves a second compile."""
        batches = min(max(-(-len(self.rows) // recipe.rows), 4), recipe.block)
        rows = np.resize(self.rows, (recipe.block, recipe.rows))
        rates = np.zeros(recipe.block)
        block = _block(recipe, batches, rows, np.zeros(rows.shape, np.float32), rates, np.random.default_rng(0))
        losses = run_block(recipe.loss, State.at(weights), block)[1][:batches].ravel()
        place = np.arange(len(losses)) % len(self.rows)  # a few rows are scored several times over
        return np.bincount(place, losses) / np.bincount(place)

    def excess(self, losses: Floats, others: Floats) -> tuple[float, float]:
        """How much higher the mean of `losses` is, and the standard error of that."""
        gaps = losses - others
        mean = float(self.weights @ gaps)
        return mean, float(np.linalg.norm(self.weights * (gaps - mean)))


@dataclass(frozen=True)
class Monitor:
    advance: Callable[[float], None]
    interrupted: Event = field(default_factory=Event)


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
            scores = validation.losses(recipe, average)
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


def side_by_side(title: str, jobs: Sequence[Callable[[Monitor], T]], steps: int, verbose: bool | None) -> list[T]:
    """Run jobs on threads under one progress bar. Ctrl-C, or a failure, stops all within a block of steps."""
    with progress(title, steps, verbose) as advance, ThreadPoolExecutor(os.cpu_count()) as pool:
        monitor = Monitor(advance)
        try:
            running = [pool.submit(job, monitor) for job in jobs]
            # Waiting in short spells lets Ctrl-C through on every platform.
            while (waited := wait(running, 0.1, FIRST_EXCEPTION)).not_done:
                for future in waited.done:
                    future.result()
            return [future.result() for future in running]
        finally:
            monitor.interrupted.set()


def steps_for(rows: int, usual: int) -> int:
    """`usual` is for 10,000 rows; the steps grow with the root of the rows, within bounds."""
    return 50 * round(usual * float(np.clip(np.sqrt(rows / 10_000), 0.4, 8)) / 50)
