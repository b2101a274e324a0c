"""Fitted generators."""

from dataclasses import dataclass
from typing import Annotated

from causalshift.base.saved import Mark
from causalshift.models.iv.control.curves import Curves
from causalshift.models.neural.network import Network, Singles
from causalshift.models.neural.scaling import Scaling
from causalshift.outcomes.distributions.sampled import DRAWS, MOST_DRAWS


@dataclass(frozen=True)
class Ensemble:
    """An equal mixture of generators with one architecture, and the scalings of their inputs and outputs."""

    network: Network
    members: Annotated[Singles, "n, network.size", Mark.FINITE]
    inputs: Annotated[Scaling, "p=network.inputs"]
    outputs: Annotated[Scaling, "p=network.outputs"]
    curves: Curves | None = None  # of the first inputs, with values (members, outputs) that are added to the draws
    binary: bool = False  # whether the network gives half the log odds of a two-valued response
    draws: int = DRAWS  # that stand for each row's distribution

    def is_sound(self) -> bool:
        """Whether there are members, and any curves are of their inputs and outputs."""
        curves = self.curves is None or self.curves.fits(self.network.inputs, (len(self.members), self.network.outputs))
        return curves and len(self.members) > 0 and self.draws <= MOST_DRAWS
