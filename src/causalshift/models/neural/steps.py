"""Compiled blocks of optimiser steps.

Batches are gathered on the host and everything that varies is an argument, so the number of rows, the fold, λ
and the learning rate cause no recompiling.
"""

import math
from functools import cache
from threading import Lock
from typing import Any, NamedTuple, Protocol

import numpy as np

from causalshift.models.neural.backend import Program, jax, jnp, optax
from causalshift.models.neural.network import Singles

_ADAM = optax.scale_by_adam(b2=0.99)
_NOISE_OFFSETS = 2**19
_looking_up = Lock()


class Loss(Protocol):
    """A function that training minimises. Equal losses share one compiled program."""

    @property
    def draws(self) -> int:
        """The draws that it takes for each row."""

    @property
    def noise(self) -> int:
        """The standard normal values that it takes for each draw."""

    def __hash__(self) -> int: ...

    def __call__(self, flat: Any, batch: Any, noise: Any) -> Any:
        """Each row's loss, from the weights, a batch and noise (draws, rows, noise)."""


class OptimiserState(NamedTuple):
    """What one step hands to the next."""

    weights: Any
    average: Any  # of recent weights, which is what gets validated and kept
    adam: Any

    @classmethod
    def at(cls, weights: Singles) -> "OptimiserState":
        """The state before the first step."""
        zeros = np.zeros_like(weights)
        return cls(weights, weights, optax.ScaleByAdamState(np.int32(0), zeros, zeros))


class Block(NamedTuple):
    """Inputs for a block of steps, of which the first `taken` are run."""

    taken: np.int32
    batches: tuple[Singles, ...]  # each (steps, rows, columns)
    constants: tuple[Singles, ...]  # follow each batch
    importance: Singles  # (steps, rows), of each row's loss
    offsets: np.ndarray  # (steps,) into the pool of noise
    rates: Singles  # (steps,)
    decay: Singles  # for each weight


def run_block(loss: Loss, state: OptimiserState, block: Block) -> tuple[OptimiserState, np.ndarray]:
    """The state after the block, and the losses (steps, rows) on the way."""
    with _looking_up:  # or each member's thread would make a program of its own
        program, pool = _program(loss, batch_size=block.importance.shape[1])
    state, losses = program(state, block, pool)
    return state, np.asarray(losses)


def draw_offsets(rng: np.random.Generator, steps: int) -> np.ndarray:
    """Where each step's noise starts in the pool."""
    return rng.integers(_NOISE_OFFSETS, size=steps, dtype=np.int32)


@cache
def _program(loss: Loss, batch_size: int) -> tuple[Program, Any]:
    """The program that runs a block of AdamW steps on this loss, and the pool of noise to pass to it."""
    shape = (loss.draws, batch_size, loss.noise)
    size = math.prod(shape)

    def run(state: OptimiserState, block: Block, pool: Any) -> tuple[OptimiserState, Any]:
        def step(i: Any, carried: tuple[OptimiserState, Any]) -> tuple[OptimiserState, Any]:
            (weights, average, adam), losses = carried
            noise = jax.lax.dynamic_slice(pool, (block.offsets[i],), (size,)).reshape(shape)
            batch = (*(array[i] for array in block.batches), *block.constants)

            def total(weights: Any) -> tuple[Any, Any]:
                each = loss(weights, batch, noise)
                return (each * block.importance[i]).mean(), each

            gradient, each = jax.grad(total, has_aux=True)(weights)
            update, adam = _ADAM.update(gradient, adam)
            weights = weights - block.rates[i] * (update + block.decay * weights)
            average = average + jnp.maximum(0.01, 5 / (adam.count + 5)) * (weights - average)
            return OptimiserState(weights, average, adam), losses.at[i].set(each)

        return jax.lax.fori_loop(0, block.taken, step, (state, jnp.zeros_like(block.importance)))

    # Slices of one pool serve as noise: on a CPU, drawing it afresh would cost as much as the network.
    pool = jax.device_put(np.random.default_rng(0).standard_normal(_NOISE_OFFSETS + size, np.float32))
    return Program(run, quick=True), pool
