"""The predictive distribution of responses of which some, or all, are discrete."""

import math
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.threads import blocks, map_ahead
from causalshift.data.estimator import OVERFLOW
from causalshift.models.neural.chain import Chains, as_inputs, numeric_columns
from causalshift.models.neural.ensemble import Ensemble
from causalshift.models.neural.network import Singles, generate
from causalshift.outcomes.distributions.sampled import Sampled, even_points

_CHUNK_DRAWS = 2**13


class Joint(Sampled):
    """At each row of inputs `x`, the chains' draws of the discrete responses, and then the ensemble's of the others."""

    _discrete = True

    def __init__(self, chains: Chains, ensemble: Ensemble | None, x: Singles, *, width: int, flat: bool) -> None:
        self._chains, self._ensemble, self._x = chains, ensemble, x
        # A draw takes uniform values: for each discrete response's level, for the generator, and within each level.
        self._uniforms = 2 * len(chains.responses) + (ensemble.network.noise if ensemble else 0)
        self._even = even_points(max(chains.draws // len(chains.members), 128), self._uniforms)
        super().__init__(len(x), responses=width, count=len(chains.members) * len(self._even), flat=flat)

    @cached_property
    def mean(self) -> Floats:
        """The mean of each row. It is exact for the first discrete response, and otherwise that of the draws."""
        first = self._chains.responses[0]
        exact = self._chains.first_probabilities(self._x) @ first.means
        if exact.shape[1] == self._responses:
            return self._margins(exact)
        means = self._each(lambda draws, _: draws.mean(axis=-1))
        means[:, first.columns] = exact
        return self._margins(means)

    def _draws(self, rows: slice) -> Floats:
        def chunk(part: slice) -> Floats:
            uniform = np.broadcast_to(self._even, (part.stop - part.start, *self._even.shape))
            return np.concatenate([self._by_member(i, part, uniform) for i in range(len(self._chains.members))], -1)

        return np.concatenate(list(map_ahead(chunk, blocks(rows.start, rows.stop, _CHUNK_DRAWS // len(self._even)))))

    def _fresh(self, count: int, rng: np.random.Generator) -> Floats:
        members = len(self._chains.members)
        each, result = math.ceil(count / members), np.empty((len(self), self._responses, count))
        for part in blocks(0, len(self), max(_CHUNK_DRAWS // each, 1)):
            uniform = rng.random((members, part.stop - part.start, each, self._uniforms)).clip(1e-9)
            draws = np.concatenate([self._by_member(i, part, own) for i, own in enumerate(uniform)], axis=-1)
            picks = rng.random((len(draws), 1, draws.shape[-1])).argsort()[..., :count]
            result[part] = np.take_along_axis(draws, picks, axis=-1)
        return result

    def _by_member(self, member: int, rows: slice, uniform: Floats) -> Floats:
        """Draws (rows, responses, draws) from uniform values (rows, draws, needed)."""
        responses, x = self._chains.responses, self._x[rows]
        for_levels, for_noise, within = np.split(uniform, [len(responses), -len(responses)], axis=-1)
        codes = self._chains.draw(member, x, for_levels)
        y = np.empty((*codes.shape[:2], self._responses))
        for j, levels in enumerate(responses):
            y[..., levels.columns] = levels.values(codes[..., j], within[..., j])
        if (ensemble := self._ensemble) is not None:
            given = as_inputs(responses, codes).reshape(y[..., 0].size, -1)
            inputs = np.hstack([np.repeat(x, codes.shape[1], axis=0), given])
            noise = ndtri(for_noise).astype(np.float32).reshape(len(inputs), -1)
            weights = ensemble.network.unpack(ensemble.members[member % len(ensemble.members)])
            with np.errstate(all="ignore"):
                numbers = generate(ensemble.network, weights, inputs, noise, np).reshape(*codes.shape[:2], -1)
            if not np.isfinite(numbers).all():
                raise InputError(OVERFLOW)
            y[..., numeric_columns(responses, self._responses)] = (
                ensemble.outputs.center + ensemble.outputs.scale * numbers
            )
        return y.transpose(0, 2, 1)
