"""The generator: y = g(x, ε), with all weights in one flat vector.

A trunk reads x once a row. A small head adds noise to a few latent coordinates of x and bends them, once a
draw. Beside the head run a direct term and a direct noise term whose scale depends on x:

    t = trunk(x)      z = x·A + t·C + ε·S      y = (x·a + t·c + b) + head(z) + ε·(s + x·D + t·E)
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from causalshift.base import limits

Singles = NDArray[np.float32]

BEND = 6.0  # the smooth activation is quadratic up to here and linear beyond
WIDEST_TRUNK = 2**16
# The largest sizes that a file may state. They bound the memory of a prediction, which the number of weights does not.
_LARGEST = {
    "inputs": 2 * limits.NEURAL_COLUMNS + limits.CLASSES * limits.DISCRETE_RESPONSES,  # with marks, and given levels
    "outputs": limits.NEURAL_RESPONSES,
    "noise": limits.NEURAL_COLUMNS,
    "trunk": WIDEST_TRUNK,
    "head": 2**10,
}


class ContextParts(NamedTuple):
    """The three things that x gives to each draw, or the weights that lead to them."""

    latent: Any
    direct: Any
    noise_scales: Any


class Architecture(ABC):
    """Named arrays of weights that lie in one flat vector."""

    @property
    @abstractmethod
    def shapes(self) -> Mapping[str, tuple[int, ...]]:
        """The shape of each array of weights, in the order of the flat vector. Model files depend on both."""

    @property
    def size(self) -> int:
        """The length of the flat vector of weights."""
        return sum(map(math.prod, self.shapes.values()))

    def unpack(self, flat: Any, xp: Any = np) -> dict[str, Any]:
        """The weights by name. For a NumPy vector they are views, so they can be set in place."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])[:-1].tolist()
        parts = zip(self.shapes.items(), xp.split(flat, ends), strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}


@dataclass(frozen=True)
class Network(Architecture):
    """A generator's architecture: its numbers of inputs, outputs and noise values, and the widths of its two parts."""

    inputs: int
    outputs: int
    noise: int
    trunk: int
    head: int
    # A smooth head is a quadratic spline, which carries curvature past the training range.
    # The other kind has two ReLU layers, and can follow jumps.
    smooth: bool = True
    bend: float = BEND

    @property
    def latent(self) -> int:
        """The number of coordinates of z, which the head reads."""
        return max(4, min(self.outputs + self.noise, self.head))

    @property
    def shapes(self) -> dict[str, tuple[int, int]]:
        """The shape of each array of weights."""
        # The latent coordinates, the direct term and the noise scales come from one product.
        context = self.latent + self.outputs + self.outputs * self.noise
        shapes = {
            "trunk_1": (self.inputs, self.trunk),
            "trunk_1_bias": (1, self.trunk),
            "trunk_2": (self.trunk, self.trunk),
            "trunk_2_bias": (1, self.trunk),
            "from_trunk": (self.trunk, context),
            "from_input": (self.inputs, context),
            "context_bias": (1, context),
            "from_noise": (self.noise, self.latent),
            "head_1": (self.latent, self.head),
            "head_1_bias": (1, self.head),
            "from_head": (self.head, self.outputs),
        }
        return shapes if self.smooth else shapes | {"head_2": (self.head, self.head), "head_2_bias": (1, self.head)}

    def parts(self, context: Any) -> ContextParts:
        """The latent, direct and noise-scale columns of a context, or of weights that lead to one."""
        direct = self.latent + self.outputs
        return ContextParts(context[..., : self.latent], context[..., self.latent : direct], context[..., direct:])

    def initial(self, rng: np.random.Generator, sharpness: float = 1.0) -> Singles:
        """Random weights. A larger `sharpness` lets the trunk resolve finer features from the start."""
        flat = np.zeros(self.size, np.float32)
        weights = self.unpack(flat)
        spreads = {"trunk_1": sharpness, "trunk_1_bias": sharpness / 2, "trunk_2": 1, "from_noise": 0.7}
        spreads |= {"head_1": 1, "head_1_bias": 0.7, "head_2": 1, "from_head": 0.1}
        targets = [(weights[name], spread) for name, spread in spreads.items() if name in weights]
        for array, spread in [*targets, (self.parts(weights["from_input"]).latent, 0.7)]:
            array[:] = rng.normal(size=array.shape) * spread / np.sqrt(len(array))
        return flat

    def decays(self, *, additive: float, interacting: float, linear: float = 0, head: float | None = None) -> Singles:
        """Each weight's decay: `linear` on x's direct terms, `additive` on the trunk's mean, else `interacting`.

        `head` sets it apart for the weights that shape the noise.
        """
        flat = np.full(self.size, interacting, np.float32)
        weights = self.unpack(flat)
        for name, array in weights.items():
            if name.endswith("bias"):
                array[:] = 0
            elif name.startswith("trunk"):
                array[:] = additive
            elif head is not None and name in ("from_noise", "head_1", "head_2", "from_head"):
                array[:] = head
        self.parts(weights["from_trunk"]).direct[:] = additive
        weights["from_input"][:, self.latent :] = linear
        return flat

    def is_sound(self) -> bool:
        """Whether the sizes are ones that a fit can give."""
        return all(1 <= getattr(self, name) <= largest for name, largest in _LARGEST.items())


def bend(values: Any, end: float, xp: Any) -> Any:
    """The smooth head's activation: 0, then a parabola up to `end`, then a line."""
    bent = xp.clip(values, 0, end)
    return bent * (values - bent / 2) / 2


def generate(network: Network, weights: Mapping[str, Any], x: Any, noise: Any, xp: Any) -> Any:
    """Run the generator with the array library `xp`, which is NumPy or JAX's version of it.

    From x ([draws,] rows, inputs) and noise (draws, rows or 1, network.noise), it gives (draws, rows, outputs).
    """
    trunk = xp.maximum(x @ weights["trunk_1"] + weights["trunk_1_bias"], 0)
    trunk = xp.maximum(trunk @ weights["trunk_2"] + weights["trunk_2_bias"], 0)
    latent, direct, scales = network.parts(
        x @ weights["from_input"] + trunk @ weights["from_trunk"] + weights["context_bias"]
    )
    head = (latent + noise @ weights["from_noise"]) @ weights["head_1"] + weights["head_1_bias"]
    if network.smooth:
        head = bend(head, network.bend, xp)
    else:
        head = xp.maximum(xp.maximum(head, 0) @ weights["head_2"] + weights["head_2_bias"], 0)
    scales = scales.reshape(*scales.shape[:-1], network.outputs, network.noise)
    # Written out, because jaxlib 0.10 on a CPU miscompiles this broadcast product and sum on large batches.
    jitter = sum(scales[..., i] * noise[..., i, None] for i in range(network.noise))
    return direct + head @ weights["from_head"] + jitter
