"""Weighted members, which together predict."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.blend.combiner import Combiner
from causalshift.blend.expansions import Expansions
from causalshift.blend.members import Member, ScoreMember, row_blocks
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Outcome
from causalshift.numerics.novelty import Novelty
from causalshift.outcomes.bounds import Bounds


@dataclass(frozen=True)
class Mixture:
    """The members predict y divided by `units`."""

    expansions: Expansions
    members: list[Member]
    combiner: Combiner
    units: Annotated[Floats, "k"]
    least_probability: float  # of each class in each member, also one that a fold's rows lack; 0 for numbers
    novelty: Novelty | None = None  # None where all rows have the same weights, as in files of format 2

    def predict(self, X: Matrix, bounds: Bounds) -> tuple[Floats, Floats]:
        """The mean (n, k) for an exposure of 1, and how far the members disagree about it."""
        novelty = np.zeros((X.length, 2)) if self.novelty is None else self.novelty.of(X)
        mean, spread = self.combiner.mix(self.by_member(X, bounds), novelty)
        return mean * self.units, spread * self.units

    def by_member(self, X: Matrix, bounds: Bounds) -> Floats:
        """Each member's mean (n, k, M), in `units`."""
        means = np.empty((X.length, len(self.units), len(self.members)))
        for block, rows in row_blocks(self.expansions, X):
            for place, member in enumerate(self.members):
                means[block, :, place] = bounds.clip(member.mean(rows) * self.units) / self.units
        return means if self.least_probability == 0 else means + self.least_probability * (1 - means.shape[1] * means)

    def is_sound(self) -> bool:
        """Whether each member has a weight, and each linear one has a coefficient for every term."""
        linear = [each for each in self.members if isinstance(each, ScoreMember) and each.basis is not None]
        return 0 < len(self.members) == self.combiner.weights.shape[1] and all(
            each.coef is not None and len(each.coef) == 1 + self.expansions.width_of(str(each.basis)) for each in linear
        )


def least_probability(outcome: Outcome) -> float:
    """What a new mixture takes for its `least_probability`."""
    return 1e-5 if outcome.categorical else 0.0
