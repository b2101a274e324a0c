"""Draws from an ensemble, in chunks of one shape: memory is bounded, and no row's result depends on another."""

import math
from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit, ndtri

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.threads import blocks, map_ahead
from causalshift.data.estimator import OVERFLOW
from causalshift.models.neural.backend import Program, jnp
from causalshift.models.neural.ensemble import Ensemble
from causalshift.models.neural.network import Network, Singles, generate
from causalshift.outcomes.distributions.sampled import Sampled, even_points

_CHUNK_DRAWS = 2**14


@cache
def _program(network: Network) -> Program:
    """The program that gives one member's draws (rows, outputs, draws). `extra` holds inputs that vary by draw."""

    def run(flat: Any, x: Any, extra: Any, noise: Any) -> Any:
        if extra.shape[-1]:
            shape = (len(noise), len(x))
            x = jnp.concatenate([jnp.broadcast_to(a, (*shape, a.shape[-1])) for a in (x, extra)], axis=-1)
        return generate(network, network.unpack(flat, jnp), x, noise, jnp).transpose(1, 2, 0)

    return Program(run)


@cache
def even_noise(count: int, width: int) -> Singles:
    """Normal noise (count, 1, width) that fills its space more evenly than random draws."""
    return ndtri(even_points(count, width)).astype(np.float32)[:, None]


def _draws_per_call(wanted: int) -> int:
    """One of three sizes near the draws wanted of each member, so that few shapes are ever compiled."""
    if wanted <= 2:
        return 1
    return 8 if wanted <= 32 else 64


class Generated(Sampled):
    """The ensemble's distribution at each row of `x`.

    `x` holds standardised rows. Where it lacks the network's last inputs, each draw takes them from one of the rows
    `pooled_over`. Each member makes `draws` fixed draws, a power of 2. A binary ensemble draws probabilities.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        x: Singles,
        *,
        flat: bool,
        pooled_over: Singles | None = None,
        draws: int | None = None,
    ) -> None:
        self._ensemble, self._x = ensemble, x
        self._pool = np.empty((1, 0), np.float32) if pooled_over is None else pooled_over
        members = len(ensemble.members)
        self._noise = even_noise(draws or max(ensemble.draws // members, 128), ensemble.network.noise)
        super().__init__(len(x), responses=ensemble.network.outputs, count=members * len(self._noise), flat=flat)

    def member_means(self) -> Floats:
        """Each member's mean (rows, outputs, members), from the same draws as `mean`."""
        shape = (-1, self._responses, len(self._ensemble.members), len(self._noise))
        size = max(2**21 // math.prod(shape[1:]), 1)
        return np.concatenate([self._draws(rows).reshape(shape).mean(axis=-1) for rows in blocks(0, len(self), size)])

    def _draws(self, rows: slice) -> Floats:
        count = len(self._noise)
        extras = np.resize(self._pool, (len(self._ensemble.members), count, 1, self._pool.shape[1]))

        def chunk(part: slice) -> Floats:
            x = self._inputs(part, _CHUNK_DRAWS // count)
            draws = [self._run(i, x, extra, self._noise) for i, extra in enumerate(extras)]
            return self._in_units(np.concatenate(draws, axis=-1)[: part.stop - part.start])

        return np.concatenate(list(map_ahead(chunk, blocks(rows.start, rows.stop, _CHUNK_DRAWS // count))))

    def _fresh(self, count: int, rng: np.random.Generator) -> Floats:
        network, members = self._ensemble.network, len(self._ensemble.members)
        each = math.ceil(count / members)
        draws = _draws_per_call(each)
        size, rounds = min(_CHUNK_DRAWS // draws, 1024), math.ceil(each / draws)
        result = np.empty((len(self), network.outputs, count))

        def chunk(job: tuple[slice, np.random.Generator]) -> None:
            part, rng = job
            x, rows = self._inputs(part, size), part.stop - part.start
            block = np.empty((rows, network.outputs, rounds, draws, members), np.float32)
            for turn, member in np.ndindex(rounds, members):
                noise = rng.standard_normal((draws, size, network.noise), np.float32)
                extra = self._pool[rng.integers(len(self._pool), size=(draws, size))]
                block[:, :, turn, :, member] = self._run(member, x, extra, noise)[:rows]
            # Members take turns along each row, from a random first one.
            columns = (rng.integers(members, size=(rows, 1, 1)) + np.arange(count)) % block[0, 0].size
            result[part] = self._in_units(np.take_along_axis(block.reshape(rows, network.outputs, -1), columns, -1))

        parts = list(blocks(0, len(self), size))
        list(map_ahead(chunk, zip(parts, rng.spawn(len(parts)), strict=True)))
        return result

    def _inputs(self, rows: slice, size: int) -> Singles:
        """Some standardised rows, padded with zeros to `size` rows."""
        values = np.zeros((size, self._x.shape[1]), np.float32)
        values[: rows.stop - rows.start] = self._x[rows]
        return values

    def _run(self, member: int, x: Singles, extra: Singles, noise: Singles) -> np.ndarray:
        """One member's standardised draws (rows, outputs, draws)."""
        ensemble = self._ensemble
        draws = np.asarray(_program(ensemble.network)(ensemble.members[member], x, extra, noise))
        if ensemble.binary:
            draws = expit(2 * draws)
        if ensemble.curves is not None:
            with np.errstate(all="ignore"):
                draws = draws + ensemble.curves.at(x)[:, member, :, None]
        return draws

    def _in_units(self, draws: np.ndarray) -> Floats:
        """Standardised draws (rows, outputs, draws) in the units of y, refusing any that overflowed."""
        if not np.isfinite(draws).all():
            raise InputError(OVERFLOW)
        return self._ensemble.outputs.center[:, None] + self._ensemble.outputs.scale[:, None] * draws
