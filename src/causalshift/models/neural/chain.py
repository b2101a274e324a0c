"""A network for discrete responses: the probabilities of each, given x and those before it.

No gradient passes through a discrete draw, so these are trained by the log score, which is proper too. All responses
share one trunk, whose second layer is also told the earlier ones (Larochelle and Murray 2011). Ordered levels tilt
their training shares towards a bell curve whose place and width depend on x, and may depart from that more slowly.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from scipy.special import softmax

from causalshift.base import limits
from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import InputError
from causalshift.base.saved import Mark
from causalshift.data.estimator import OVERFLOW
from causalshift.models.neural.levels import Levels
from causalshift.models.neural.network import WIDEST_TRUNK, Architecture, Singles
from causalshift.outcomes.distributions.sampled import DRAWS, MOST_DRAWS

_DEPARTURE = 0.2  # scales what ordered levels may add to their bell curve
_IMPOSSIBLE = -1e4  # the logit of a level that only pads a table


@dataclass(frozen=True)
class Chain(Architecture):
    """The numbers of inputs, of responses and of the most levels that any has, and the trunk's width."""

    inputs: int
    responses: int
    levels: int
    trunk: int

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each array of weights. A response has an output for each level, and two for the bell curve."""
        outputs = self.levels + 2
        return {
            "trunk_1": (self.inputs, self.trunk),
            "trunk_1_bias": (self.trunk,),
            "trunk_2": (self.trunk, self.trunk),
            "trunk_2_bias": (self.trunk,),
            "from_level": (self.responses, self.levels + 1, self.trunk),
            "from_trunk": (self.responses, self.trunk, outputs),
            "from_input": (self.responses, self.inputs, outputs),
            "output_bias": (self.responses, outputs),
        }

    def initial(self, rng: np.random.Generator) -> Singles:
        """Weights that give every row the training shares."""
        flat = np.zeros(self.size, np.float32)
        weights = self.unpack(flat)
        for name in ("trunk_1", "trunk_2"):
            weights[name][:] = rng.normal(size=weights[name].shape) / np.sqrt(len(weights[name]))
        weights["trunk_1_bias"][:] = rng.normal(size=self.trunk) / 2
        return flat

    def decays(self, decay: float) -> Singles:
        """Each weight's decay. The biases and x's own slopes have none, so that a linear model is not held back."""
        flat = np.full(self.size, decay, np.float32)
        for name, array in self.unpack(flat).items():
            if name.endswith("bias") or name == "from_input":
                array[:] = 0
        return flat

    def told(self, weights: Mapping[str, Any], which: slice, chosen: Any, scores: Any, xp: Any) -> Any:
        """What some responses add to the trunk (n, responses, trunk), from the indicators of their levels."""
        score = (chosen * scores[which]).sum(axis=-1, keepdims=True)
        return xp.einsum("njk,jkh->njh", xp.concatenate([chosen, score], axis=-1), weights["from_level"][which])

    def logits(self, weights: Mapping[str, Any], which: slice, x: Any, earlier: Any, tables: Any, xp: Any) -> Any:
        """The logits (n, responses, levels) of some responses, each given the sum of what `earlier` ones `told`."""
        scores, log_shares, pace = (table[which] for table in tables)
        trunk = xp.maximum(x @ weights["trunk_1"] + weights["trunk_1_bias"], 0)
        trunk = xp.maximum((trunk @ weights["trunk_2"] + weights["trunk_2_bias"])[:, None] + earlier, 0)
        outputs = trunk.swapaxes(0, 1) @ weights["from_trunk"][which] + x @ weights["from_input"][which]
        outputs = outputs.swapaxes(0, 1) + weights["output_bias"][which]
        place, sharpness = outputs[..., :1], xp.exp(xp.clip(outputs[..., 1:2], -3, 6))
        bell = sharpness * scores * place - (sharpness - 1) * scores**2 / 2
        return log_shares + bell + pace * outputs[..., 2:]


def tables_of(responses: Sequence[Levels], departure: float = _DEPARTURE) -> tuple[Singles, ...]:
    """For each response and level: its normal score, its log share, and the scale of its own output."""
    scores, log_shares, pace = np.zeros((3, len(responses), max(len(each.lows) for each in responses)), np.float32)
    log_shares[:] = _IMPOSSIBLE
    for j, levels in enumerate(responses):
        own = slice(len(levels.lows))
        scores[j, own], log_shares[j, own] = levels.scores, np.log(levels.shares)
        pace[j, own] = departure if levels.ordered else 1
    return scores, log_shares, pace


def chain_for(responses: Sequence[Levels], inputs: int, trunk: int) -> Chain:
    """The architecture for these responses."""
    return Chain(inputs, len(responses), max(len(each.lows) for each in responses), trunk)


@dataclass(frozen=True)
class Chains:
    """An equal mixture of fitted chains."""

    responses: tuple[Levels, ...]
    chain: Chain
    members: Annotated[Singles, "n, chain.size", Mark.FINITE]
    departure: float = _DEPARTURE
    draws: int = DRAWS  # that stand for each row's distribution

    @cached_property
    def _tables(self) -> tuple[Singles, ...]:
        return tables_of(self.responses, self.departure)

    def first_probabilities(self, x: Singles) -> Floats:
        """The probabilities (n, K) of the first response's levels."""
        return np.mean([self._probabilities(self.chain.unpack(flat), 0, x, 0) for flat in self.members], axis=0)

    def draw(self, member: int, x: Singles, uniform: Floats) -> Integers:
        """The levels (rows, draws, responses) that one member picks with uniform values of that shape."""
        weights, (rows, draws, _) = self.chain.unpack(self.members[member]), uniform.shape
        codes, earlier = np.empty(uniform.shape, int), np.zeros((1, 1, 1), np.float32)
        for j in range(len(self.responses)):
            if j == 1:  # from here on, a row's draws differ in what they are given
                x = np.repeat(x, draws, axis=0)
            if j:
                chosen = np.eye(self.chain.levels, dtype=np.float32)[codes[..., j - 1].reshape(-1, 1)]
                earlier = earlier + self.chain.told(weights, slice(j - 1, j), chosen, self._tables[0], np)
            below = np.cumsum(self._probabilities(weights, j, x, earlier), axis=1)[:, :-1]
            codes[..., j] = (below.reshape(rows, draws if j else 1, -1) < uniform[..., j, None]).sum(axis=-1)
        return codes

    def _probabilities(self, weights: Mapping[str, Any], j: int, x: Singles, earlier: Any) -> Floats:
        with np.errstate(all="ignore"):
            logits = self.chain.logits(weights, slice(j, j + 1), x, earlier, self._tables, np)
        if not np.isfinite(logits).all():
            raise InputError(OVERFLOW)
        levels = self.responses[j]
        probabilities = softmax(logits[:, 0, : len(levels.lows)].astype(float), axis=1)
        if levels.sizes[-1] > 1 and (probabilities[:, -1] > 0.5).any():  # a count's last range, which no row was in
            raise InputError(
                f"Some rows call for a count of {levels.lows[-1]:g} or more, which is past what this network can "
                "give. Check the units of X, or use AnchorPoisson or the blend, which follow a trend."
            )
        return probabilities

    def is_sound(self) -> bool:
        """Whether the responses lie side by side, and the network is theirs and of a size that a fit can give."""
        apart = all(first.columns.stop <= second.start for first, second in pairwise(self.responses))
        bounded = 1 <= self.chain.trunk <= WIDEST_TRUNK and len(self.responses) <= limits.DISCRETE_RESPONSES
        theirs = self.chain == chain_for(self.responses, self.chain.inputs, self.chain.trunk)
        return apart and bounded and theirs and len(self.members) > 0 and self.draws <= MOST_DRAWS


def numeric_columns(responses: Sequence[Levels], width: int) -> Integers:
    """The columns of y that belong to none of these discrete responses."""
    numeric = np.ones(width, bool)
    for levels in responses:
        numeric[levels.columns] = False
    return np.flatnonzero(numeric)


def as_inputs(responses: Sequence[Levels], codes: Integers) -> Singles:
    """What the levels (..., responses) tell the generator of the numeric responses."""
    return np.concatenate([each.as_inputs[codes[..., j]] for j, each in enumerate(responses)], -1, dtype=np.float32)
