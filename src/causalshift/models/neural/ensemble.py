"""Fitted generators, in memory and in a file."""

from dataclasses import dataclass

import numpy as np

from causalshift.data.state import State, read_array
from causalshift.models.iv.control.curves import Curves
from causalshift.models.neural.network import Network, Singles
from causalshift.models.neural.scaling import Scaling


@dataclass(frozen=True)
class Ensemble:
    """An equal mixture of generators with one architecture, and the scalings of their inputs and outputs."""

    network: Network
    members: Singles  # (members, network.size)
    inputs: Scaling
    outputs: Scaling
    curves: Curves | None = None  # of the first inputs, with values (members, outputs) that are added to the draws
    binary: bool = False  # whether the network gives half the log odds of a two-valued response

    def state(self) -> State:
        """What a model file holds of the generators."""
        return {
            "architecture": self.network.state(),
            "weights": self.members,
            "input_scaling": self.inputs.state(),
            "output_scaling": self.outputs.state(),
            "curves": self.curves and self.curves.state(),
            "binary": self.binary,
        }

    @classmethod
    def from_state(cls, state: State, *, inputs: int, outputs: int) -> "Ensemble":
        """Read and check what `state` wrote, for a model with this many numeric inputs and responses."""
        network = Network.from_state(state["architecture"])
        if (network.inputs, network.outputs) != (inputs, outputs):
            raise ValueError("the network is for other columns than the model")
        members, curves = read_singles(state, "weights", network.size), state["curves"]
        return cls(
            network=network,
            members=members,
            inputs=Scaling.from_state(state["input_scaling"], inputs),
            outputs=Scaling.from_state(state["output_scaling"], outputs),
            curves=None if curves is None else Curves.from_state(curves, inputs, (len(members), outputs)),
            binary=bool(state["binary"]),
        )


def read_singles(state: State, name: str, width: int) -> Singles:
    """The array `name`, checked to hold at least one row of `width` finite numbers in single precision."""
    array = read_array(state, name, (None, width))
    if array.dtype != np.float32 or not len(array) or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold rows of finite numbers in single precision")
    return array
