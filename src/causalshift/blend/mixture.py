"""Weighted members, which together predict."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.blend.expansions import Expansions
from causalshift.blend.members import Member, member_mean, mix, row_blocks
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Outcome
from causalshift.data.schema import Columns
from causalshift.data.state import State, read_array
from causalshift.models.trees.design import levels_of
from causalshift.outcomes.bounds import Bounds
from causalshift.outcomes.counts import COUNTS


@dataclass(frozen=True)
class Mixture:
    """The members predict y divided by `units`."""

    bases: Expansions
    members: list[Member]
    weights: Floats  # (M,)
    units: Floats  # (k,)
    ceiling: float = np.inf  # of members with a log link; only files of format 2 have one

    def predict(self, X: Matrix, bounds: Bounds) -> tuple[Floats, Floats]:
        """The mean (n, k) for an exposure of 1, and how far the members disagree about it."""
        return mix(self.by_member(X, bounds) * self.units[:, None], self.weights)

    def by_member(self, X: Matrix, bounds: Bounds) -> Floats:
        """Each member's mean (n, k, M), in `units`."""
        means = np.empty((X.length, len(self.units), len(self.members)))
        for block, rows in row_blocks(self.bases, X):
            for place, member in enumerate(self.members):
                mean = member_mean(member.outcome, member.scores(rows))
                if member.outcome == COUNTS:
                    means[block, :, place] = np.minimum(mean, self.ceiling)
                else:
                    means[block, :, place] = bounds.clip(mean * self.units) / self.units
        return means

    def state(self) -> State:
        """What a model file holds of the mixture."""
        return {
            "bases": self.bases.state(),
            "members": [member.state() for member in self.members],
            "weights": self.weights,
            "ceiling": self.ceiling,
            "units": self.units,
        }

    @classmethod
    def from_state(cls, state: State, outcome: Outcome, columns: Columns) -> "Mixture":
        """The checked mixture that `state` wrote."""
        responses, bases = columns.responses.width, Expansions.from_state(state["bases"], columns.features.width)
        levels, width = levels_of(columns.features), outcome.score_width(responses)
        members = [Member.from_state(each, outcome, bases, levels, width) for each in state["members"]]
        if not members or not width:
            raise ValueError("the blend has no members")
        weights = read_array(state, "weights", (len(members),))
        return cls(bases, members, weights, read_array(state, "units", (responses,)), float(state["ceiling"]))
