"""Weighted members, which together predict."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.blend.estimator_members import EstimatorMember
from causalshift.blend.expansions import Expansions
from causalshift.blend.members import Member, ScoreMember, row_blocks
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Outcome
from causalshift.data.schema import Columns
from causalshift.data.state import State, read_array
from causalshift.models.trees.design import levels_of
from causalshift.outcomes.bounds import Bounds


@dataclass(frozen=True)
class Mixture:
    """The members predict y divided by `units`."""

    expansions: Expansions
    members: list[Member]
    weights: Floats  # (M,)
    units: Floats  # (k,)
    least_probability: float  # of each class in each member, also one that a fold's rows lack; 0 for numbers

    def predict(self, X: Matrix, bounds: Bounds) -> tuple[Floats, Floats]:
        """The mean (n, k) for an exposure of 1, and how far the members disagree about it."""
        return mix(self.by_member(X, bounds) * self.units[:, None], self.weights)

    def by_member(self, X: Matrix, bounds: Bounds) -> Floats:
        """Each member's mean (n, k, M), in `units`."""
        means = np.empty((X.length, len(self.units), len(self.members)))
        for block, rows in row_blocks(self.expansions, X):
            for place, member in enumerate(self.members):
                means[block, :, place] = bounds.clip(member.mean(rows) * self.units) / self.units
        return means if self.least_probability == 0 else means + self.least_probability * (1 - means.shape[1] * means)

    def state(self) -> State:
        """What a model file holds of the mixture."""
        return {
            "bases": self.expansions.state(),
            "members": [each.state() if isinstance(each, ScoreMember) else vars(each) for each in self.members],
            "weights": self.weights,
            "ceiling": min((each.ceiling for each in self.members if isinstance(each, ScoreMember)), default=np.inf),
            "units": self.units,
        }

    @classmethod
    def from_state(cls, state: State, outcome: Outcome, columns: Columns) -> "Mixture":
        """The checked mixture that `state` wrote."""
        responses, bases = columns.responses.width, Expansions.from_state(state["bases"], columns.features.width)
        levels, width = levels_of(columns.features), outcome.score_width(responses)
        members: list[Member] = [
            EstimatorMember(**each)
            if "models" in each
            else ScoreMember.from_state(each, outcome, bases, levels, width, float(state["ceiling"]))
            for each in state["members"]
        ]
        if not members or not width:
            raise ValueError("the blend has no members")
        weights = read_array(state, "weights", (len(members),))
        return cls(bases, members, weights, read_array(state, "units", (responses,)), least_probability(outcome))


def least_probability(outcome: Outcome) -> float:
    """What a new mixture takes for its `least_probability`."""
    return 1e-5 if outcome.categorical else 0.0


def mix(predictions: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean (n, k) of the members' predictions (n, k, M), and their standard deviation about it."""
    mean = predictions @ weights
    return mean, np.sqrt((predictions - mean[..., None]) ** 2 @ weights)
