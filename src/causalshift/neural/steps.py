"""Compiled blocks of optimiser steps.

Batches are gathered on the host and everything that varies is an argument, so the number of rows, the fold, λ
and the learning rate cause no recompiling.
"""

from collections.abc import Callable
from functools import cache
from threading import Lock
from typing import Any, NamedTuple, Protocol

import numpy as np

from causalshift.neural.backend import compiled, jax, jnp, optax
from causalshift.neural.network import Singles

_ADAM = optax.scale_by_adam(b2=0.99)
_POOL = 2**19
_compiling = Lock()


class Loss(Protocol):
    """From weights, a batch and noise (draws, rows, noise) to each row's loss."""

    @property
    def draws(self) -> int: ...
    @property
    def noise(self) -> int: ...
    def __hash__(self) -> int: ...
    def __call__(self, flat: Any, batch: Any, noise: Any) -> Any: ...


class State(NamedTuple):
    weights: Any
    average: Any  # of recent weights, which is what gets validated and kept
    adam: Any

    @classmethod
    def at(cls, weights: Singles) -> "State":
        zeros = np.zeros_like(weights)
        return cls(weights, weights, optax.ScaleByAdamState(np.int32(0), zeros, zeros))


class Block(NamedTuple):
    """Inputs for a block of steps, of which the first `count` are taken."""

    count: Any
    batches: tuple[Singles, ...]  # each (steps, rows, columns)
    constants: tuple[Singles, ...]  # follow each batch
    importance: Singles  # (steps, rows), of each row's loss
    offsets: Any  # (steps,) into the pool of noise
    rates: Singles  # (steps,)
    decay: Singles  # for each weight
    free: Singles  # 1 for the weights that train


def run_block(loss: Loss, state: State, block: Block) -> tuple[State, np.ndarray]:
    """The state after the block, and the losses (steps, rows) on the way."""
    with _compiling:  # or each member's thread would compile it
        program, pool = _program(loss, jax.tree.structure(block), tuple(np.shape(a) for a in jax.tree.leaves(block)))
    state, losses = program(state, block, pool)
    return state, np.asarray(losses)


def draw_offsets(rng: np.random.Generator, steps: int) -> np.ndarray:
    return rng.integers(_POOL, size=steps, dtype=np.int32)


@cache
def _program(loss: Loss, structure: Any, shapes: tuple[tuple[int, ...], ...]) -> tuple[Callable[..., Any], Any]:
    types = [np.float32] * len(shapes)
    example = jax.tree.unflatten(structure, list(map(np.zeros, shapes, types)))
    example = example._replace(count=np.int32(0), offsets=example.offsets.astype(np.int32))
    shape = (loss.draws, example.importance.shape[1], loss.noise)
    size = int(np.prod(shape))

    def run(state: State, block: Block, pool: Any) -> tuple[State, Any]:
        def step(i: Any, carried: tuple[State, Any]) -> tuple[State, Any]:
            (weights, average, adam), losses = carried
            noise = jax.lax.dynamic_slice(pool, (block.offsets[i],), (size,)).reshape(shape)
            batch = (*(array[i] for array in block.batches), *block.constants)

            def total(weights: Any) -> tuple[Any, Any]:
                each = loss(weights, batch, noise)
                return (each * block.importance[i]).mean(), each

            gradient, each = jax.grad(total, has_aux=True)(weights)
            update, adam = _ADAM.update(gradient, adam)
            weights = weights - block.rates[i] * block.free * (update + block.decay * weights)
            average = average + jnp.maximum(0.01, 5 / (adam.count + 5)) * (weights - average)
            return State(weights, average, adam), losses.at[i].set(each)

        return jax.lax.fori_loop(0, block.count, step, (state, jnp.zeros_like(block.importance)))

    # Slices of one pool serve as noise: on a CPU, drawing it afresh would cost as much as the network.
    pool = jax.device_put(np.random.default_rng(0).standard_normal(_POOL + size, np.float32))
    return compiled(run).lower(State.at(example.free), example, pool).compile(), pool
