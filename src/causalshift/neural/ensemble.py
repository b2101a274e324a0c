"""Fitted generators, and the record that holds them."""

from dataclasses import dataclass

from causalshift.data.labels import Label
from causalshift.data.schema import Columns
from causalshift.linear.moments import Moments
from causalshift.neural.network import Network, Singles
from causalshift.neural.scaling import Scaling
from causalshift.probabilistic.invariance import Invariance


@dataclass(frozen=True)
class Ensemble:
    """An equal mixture of generators."""

    network: Network
    members: Singles  # (members, network.size)
    inputs: Scaling
    outputs: Scaling


@dataclass(frozen=True)
class GeneratorFit:
    columns: Columns
    rows: dict[Label, int]
    moments: Moments | None
    ensemble: Ensemble
    single_index: bool = False
    invariance: Invariance | None = None
