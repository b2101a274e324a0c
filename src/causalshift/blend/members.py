"""What a blend asks of its members, and the kind of member that most base learners return."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Protocol

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.threads import blocks
from causalshift.blend.expansions import Expanded, Expansions
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Outcome
from causalshift.models.trees.design import TreeDesign
from causalshift.models.trees.forest import Forest


@dataclass(frozen=True)
class Rows:
    """Rows of X in the forms that members read, each made on first use."""

    expansions: Expansions
    X: Matrix

    @cached_property
    def expanded(self) -> Expanded:
        """For the linear terms."""
        return Expanded(self.expansions, self.X)

    @cached_property
    def design(self) -> TreeDesign:
        """For the trees."""
        return TreeDesign(self.X)


class Member(Protocol):
    """A fitted part of a blend."""

    def mean(self, rows: Rows) -> Floats:
        """The mean (n, k) of y for an exposure of 1, in the blend's units."""


@dataclass(frozen=True)
class Candidate:
    """What a base learner returns: a member before it has a weight.

    Attributes
    ----------
    name : str
    by_fold : sequence of Member
        Its fit without each fold, which gives its out-of-fold predictions.
    final : callable
        Gives the member that predicts new rows. It is called only if the candidate gets some weight.
    levels_off : bool
        Whether it mostly levels off past the training rows, as trees do. Such members start with more weight.
    guarded : bool
        Whether it is linear in X with γ > 1, so that a guarantee reaches there. `shift` moves weight to such members.
    regrown : callable, optional
        Where the folds are of a sample, it gives a costly fit to all rows. Only the leading such candidate's is made.
    reserved : float
        The share of an undisturbed row that it keeps, whatever the held-out losses say.
    """

    name: str
    by_fold: Sequence[Member]
    final: Callable[[], Member]
    levels_off: bool = False
    guarded: bool = False
    regrown: Callable[[], Member] | None = None
    reserved: float = 0


@dataclass(frozen=True)
class ScoreMember:
    """Raw scores that are linear terms in one basis, or trees, or the sum of both."""

    outcome: Outcome  # whose link it has: the blend's own, or the logarithm of counts
    basis: str | None = None
    coef: Annotated[Floats | None, "d, s"] = None  # the intercepts first
    forest: Forest | None = None
    ceiling: float = np.inf  # of the mean; only files of format 2 have one

    def mean(self, rows: Rows) -> Floats:
        """The mean (n, k) of y for an exposure of 1."""
        return np.minimum(self.outcome.inverse_link(self.scores(rows)), self.ceiling)

    def scores(self, rows: Rows) -> Floats:
        """The raw scores (n, s)."""
        terms = []
        if self.basis is not None and self.coef is not None:
            terms.append(self.coef[0] + rows.expanded.of(self.basis) @ self.coef[1:])
        if self.forest is not None:
            terms.append(self.forest.predict(rows.design.values))
        return np.sum(terms, axis=0)

    def is_sound(self) -> bool:
        """Whether there is anything to predict with."""
        return self.basis is not None or self.forest is not None


def average(members: Sequence[ScoreMember], shares: Floats) -> ScoreMember:
    """The member whose raw scores are the weighted mean of those of several fits of one kind."""
    members, shares = [each for each, share in zip(members, shares, strict=True) if share], shares[shares > 0]
    coefs = [each.coef for each in members if each.coef is not None]
    forests = [each.forest for each in members if each.forest is not None]
    return replace(
        members[0],
        coef=np.einsum("f,f...->...", shares, coefs) if coefs else None,
        forest=Forest.weighted_sum(forests, shares) if forests else None,
    )


def row_blocks(expansions: Expansions, X: Matrix) -> Iterator[tuple[slice, Rows]]:
    """X in blocks that are small enough to expand."""
    for block in blocks(0, X.length, expansions.block_rows):
        whole = block.stop - block.start == X.length
        yield block, Rows(expansions, X if whole else X.subset(np.arange(block.start, block.stop)))


def scores_of(members: Sequence[ScoreMember], expansions: Expansions, X: Matrix) -> list[Floats]:
    """Each member's raw scores (n, s)."""
    by_block = [[each.scores(rows) for each in members] for _, rows in row_blocks(expansions, X)]
    return list(np.concatenate(by_block, axis=1))
