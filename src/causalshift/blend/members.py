"""One member of a blend, as it predicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.threads import blocks
from causalshift.blend.expansions import Expanded, Expansions
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Outcome
from causalshift.data.state import State, read_array
from causalshift.models.trees.design import TreeDesign
from causalshift.models.trees.forest import Forest
from causalshift.outcomes.classes import CLASSES
from causalshift.outcomes.counts import COUNTS

_LEAST_PROBABILITY = 1e-5  # also for a class that a fold's training rows lack


@dataclass(frozen=True)
class Rows:
    """Rows of X in the forms that members read, each made on first use."""

    bases: Expansions
    X: Matrix

    @cached_property
    def expanded(self) -> Expanded:
        """For the linear terms."""
        return Expanded(self.bases, self.X)

    @cached_property
    def design(self) -> TreeDesign:
        """For the trees."""
        return TreeDesign(self.X)


@dataclass(frozen=True)
class Member:
    """Raw scores that are linear terms in one basis, or trees, or the sum of both."""

    outcome: Outcome  # whose link it has: the blend's own, or the logarithm of counts
    basis: str | None = None
    coef: Floats | None = None  # (1 + terms, s), the intercepts first
    forest: Forest | None = None

    def scores(self, rows: Rows) -> Floats:
        """The raw scores (n, s)."""
        terms = []
        if self.basis is not None and self.coef is not None:
            terms.append(self.coef[0] + rows.expanded.of(self.basis) @ self.coef[1:])
        if self.forest is not None:
            terms.append(self.forest.predict(rows.design.values))
        return np.sum(terms, axis=0)

    def state(self) -> State:
        """What a model file holds of the member."""
        forest = self.forest and self.forest.state()
        return {"logarithmic": self.outcome == COUNTS, "basis": self.basis, "coef": self.coef, "forest": forest}

    @classmethod
    def from_state(cls, state: State, outcome: Outcome, bases: Expansions, levels: Integers, width: int) -> "Member":
        """The checked member that `state` wrote, with `width` raw scores."""
        basis, coef, forest = state["basis"], None, None
        if basis is not None:
            coef = read_array(state, "coef", (1 + bases.width_of(basis), width))
        if basis is None or state["forest"] is not None:
            forest = Forest.from_state(state["forest"], levels, width)
        return cls(COUNTS if state["logarithmic"] else outcome, basis, coef, forest)


def average(members: Sequence[Member], shares: Floats) -> Member:
    """The member whose raw scores are the weighted mean of those of several fits of one kind."""
    first = members[0]
    coefs = [each.coef for each in members if each.coef is not None]
    forests = [each.forest for each in members if each.forest is not None]
    return replace(
        first,
        coef=np.tensordot(shares, coefs, axes=1) if coefs else None,
        forest=Forest.weighted_sum(forests, shares) if forests else None,
    )


def member_mean(outcome: Outcome, scores: Floats) -> Floats:
    """The mean (n, k) that raw scores (n, s) give under this outcome's link."""
    mean = outcome.inverse_link(scores)
    return mean + _LEAST_PROBABILITY * (1 - mean.shape[1] * mean) if outcome == CLASSES else mean


def mix(predictions: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean (n, k) of the members' predictions (n, k, M), and their standard deviation about it."""
    mean = predictions @ weights
    return mean, np.sqrt((predictions - mean[..., None]) ** 2 @ weights)


def row_blocks(bases: Expansions, X: Matrix) -> Iterator[tuple[slice, Rows]]:
    """X in blocks that are small enough to expand."""
    for block in blocks(0, X.length, bases.block_rows):
        whole = block.stop - block.start == X.length
        yield block, Rows(bases, X if whole else X.subset(np.arange(block.start, block.stop)))


def scores_of(members: Sequence[Member], bases: Expansions, X: Matrix) -> list[Floats]:
    """Each member's raw scores (n, s)."""
    return list(np.concatenate([[each.scores(rows) for each in members] for _, rows in row_blocks(bases, X)], axis=1))
