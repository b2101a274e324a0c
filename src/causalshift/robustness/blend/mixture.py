"""Weighted members, which together predict."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.core.matrix import Matrix
from causalshift.core.protocols import Outcome
from causalshift.core.schema import Columns
from causalshift.core.state import State, read_array
from causalshift.robustness.blend.bases import Bases
from causalshift.robustness.blend.members import Member, Range, mix, row_blocks
from causalshift.trees.design import levels_of


@dataclass(frozen=True)
class Mixture:
    """The members predict y divided by `units`."""

    bases: Bases
    members: list[Member]
    weights: Floats  # (M,)
    range: Range
    units: Floats  # (k,)

    def predict(self, X: Matrix) -> tuple[Floats, Floats]:
        """The mean (n, k) for an exposure of 1, and how far the members disagree about it."""
        return mix(self.by_member(X) * self.units[:, None], self.weights)

    def by_member(self, X: Matrix) -> Floats:
        """Each member's mean (n, k, M), in `units`."""
        means = np.empty((X.length, len(self.units), len(self.members)))
        for block, rows in row_blocks(self.bases, X):
            for place, member in enumerate(self.members):
                means[block, :, place] = self.range.mean(member.outcome, member.scores(rows))
        return means

    def state(self) -> State:
        """What a model file holds of the mixture."""
        return {
            "bases": self.bases.state(),
            "members": [member.state() for member in self.members],
            "weights": self.weights,
            "floor": self.range.floor,
            "ceiling": self.range.ceiling,
            "units": self.units,
        }

    @classmethod
    def from_state(cls, state: State, outcome: Outcome, columns: Columns) -> "Mixture":
        """The checked mixture that `state` wrote."""
        responses, bases = columns.responses.width, Bases.from_state(state["bases"], columns.features.width)
        levels, width = levels_of(columns.features), outcome.score_width(responses)
        members = [Member.from_state(each, outcome, bases, levels, width) for each in state["members"]]
        if not members or not width:
            raise ValueError("the blend has no members")
        limits = Range(read_array(state, "floor", (responses,)), float(state["ceiling"]))
        weights = read_array(state, "weights", (len(members),))
        return cls(bases, members, weights, limits, read_array(state, "units", (responses,)))
