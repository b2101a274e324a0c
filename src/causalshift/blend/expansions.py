"""The columns on which the blend's linear members work: straight, additive and kernel."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.disclosure import FEWEST_ROWS, microaggregated
from causalshift.data.column_statistics import column_statistics
from causalshift.data.dataset import Dataset
from causalshift.data.gaps import column_means, fill_gaps, without_rare_columns
from causalshift.data.matrix import Matrix
from causalshift.data.ranks import LEVELS, RankTransform

_UNIFORM_SCORES = (LEVELS - 0.5) * np.sqrt(12)  # with variance 1
_HINGES = np.array([-1.2, -0.6, 0, 0.6, 1.2])
_MOST_LEVELS = 200  # of all categorical columns together; the rarest have no term of their own
_MOST_CURVED = 500  # numeric columns, past which there are no additive or kernel members
_MOST_ADDITIVE = 450  # terms; past it, columns get fewer hinges
_CENTERS = 200
_BLOCK_CELLS = 10_000_000


@dataclass(frozen=True)
class Expansions:
    """What was learnt of X, without looking at y, to expand it."""

    means: Annotated[Floats, "p"]  # also stand in for gaps
    scales: Annotated[Floats, "p"]  # standard deviations; 1 for a level
    numeric: Annotated[Integers, "n < p"]  # the positions of the numeric columns that vary
    levels: Annotated[Integers, "c < p"]  # and of the levels that have a term
    rank_transform: RankTransform  # of the standardised numeric columns; of none where there are too many to curve
    hinges: Annotated[Floats, "h"]  # the ranks at which the additive terms may bend
    centers: Annotated[Floats, "r, numeric + levels"]  # of the kernel, in ranks
    projection: Annotated[Floats, "r, r"]  # makes the kernel's features uncorrelated
    bandwidth: float
    soft_clip: float = 3.0  # standard deviations, at which a column levels off among the additive terms
    hinge_weight: float = 0.5  # a smaller weight on a term is a stronger ridge on its coefficient
    rank_weight: float = 0.1  # of the ranks, beside the kernel's features

    @property
    def curved(self) -> bool:
        """Whether there are additive and kernel terms."""
        return len(self.rank_transform.quantiles) > 0

    @property
    def used(self) -> Integers:
        """The positions in X of the straight basis' columns."""
        return np.append(self.numeric, self.levels)

    @property
    def block_rows(self) -> int:
        """How many rows to expand at once."""
        return max(_BLOCK_CELLS // (len(self.means) + _CENTERS + _MOST_ADDITIVE), 1)

    def width_of(self, basis: str) -> int:
        """The number of terms in a basis."""
        straight = len(self.numeric) + len(self.levels)
        further = {"straight": 0, "additive": len(self.numeric) * (1 + len(self.hinges)), "kernel": len(self.centers)}
        return straight + further[basis]

    def is_sound(self) -> bool:
        """Whether the ranks, if there are any, are of the numeric columns."""
        return len(self.rank_transform.quantiles) in (0, len(self.numeric))


@dataclass(frozen=True)
class Expanded:
    """Some rows in each basis, computed on first use."""

    bases: Expansions
    X: Matrix

    def of(self, basis: str) -> Floats:
        """The rows' columns in the basis "straight", "additive" or "kernel"."""
        if basis == "straight":
            return self._straight
        return self._additive if basis == "additive" else self._kernel

    @cached_property
    def _straight(self) -> Floats:
        """The standardised numeric columns, and then the centred levels."""
        bases, used = self.bases, self.bases.used
        return (fill_gaps(self.X, bases.means).take()[:, used] - bases.means[used]) / bases.scales[used]

    @cached_property
    def ranks(self) -> Floats:
        """As the straight basis, with each numeric column replaced by its rank in training."""
        ranks, count = self._straight.copy(), len(self.bases.rank_transform.quantiles)
        ranks[:, :count] = self.bases.rank_transform.apply(ranks[:, :count])
        return ranks

    @cached_property
    def _additive(self) -> Floats:
        """A broken line in each column's rank, beside the softly clipped column itself."""
        count = len(self.bases.numeric)
        numbers, ranks = self._straight[:, :count], self.ranks[:, :count]
        bent = [np.maximum(ranks - hinge, 0) * self.bases.hinge_weight for hinge in self.bases.hinges]
        return np.hstack([numbers / np.hypot(1, numbers / self.bases.soft_clip), self.ranks, *bent])

    @cached_property
    def _kernel(self) -> Floats:
        """Nyström features of a Gaussian kernel on the ranks, with a little of the ranks themselves."""
        bases = self.bases
        features = _gaussian(self.ranks, bases.centers, bases.bandwidth) @ bases.projection
        return np.hstack([features, bases.rank_weight * self.ranks])


def learn_expansions(data: Dataset, rng: np.random.Generator) -> Expansions:
    """The bases for these rows, which are few enough to be made dense."""
    X = without_rare_columns(data.X)
    means = column_means(X, data.weights)
    spreads = column_statistics(fill_gaps(X, means), data.weights).deviation
    is_level = data.columns.features.is_level
    varies = spreads > 1e-12 * np.abs(means)
    numeric, levels = np.flatnonzero(varies & ~is_level), np.flatnonzero(varies & is_level)
    levels = np.sort(levels[np.argsort(-spreads[levels], kind="stable")[:_MOST_LEVELS]])
    scales = np.where(varies & ~is_level, spreads, 1)
    no_kernel = np.empty((0, len(numeric) + len(levels))), np.empty((0, 0))
    no_ranks = RankTransform.fit(np.empty((0, 0)), _UNIFORM_SCORES)
    hinges = _HINGES if len(numeric) * (len(_HINGES) + 2) <= _MOST_ADDITIVE else np.zeros(1)
    bases = Expansions(means, scales, numeric, levels, no_ranks, hinges, *no_kernel, bandwidth=1.0)
    if not 0 < len(numeric) <= _MOST_CURVED or len(data) < 10 * FEWEST_ROWS:
        return bases

    blurred = X.take()
    standardised = (blurred[:, numeric] - means[numeric]) / scales[numeric]
    bases = replace(bases, rank_transform=RankTransform.fit(standardised, _UNIFORM_SCORES))
    # A centre would give a value away where the other rows of its cluster have a gap, or a 0, in that column.
    for j in numeric:
        blurred[:, j] = microaggregated(blurred[:, j])
    ranks = Expanded(bases, Matrix((blurred,), len(blurred))).ranks
    centers, bandwidth = _cluster_centers(ranks, rng), float(2 * ranks.var(axis=0).sum()) or 1.0
    sizes, directions = np.linalg.eigh(_gaussian(centers, centers, bandwidth))
    return replace(
        bases, centers=centers, projection=directions / np.sqrt(np.maximum(sizes, 1e-6)), bandwidth=bandwidth
    )


def _cluster_centers(ranks: Floats, rng: np.random.Generator) -> Floats:
    """The means of clusters of at least five rows, after two steps of k-means from random rows."""
    rows = ranks[rng.permutation(len(ranks))[: 25 * _CENTERS]]
    centers = rows[: min(_CENTERS, len(rows) // (2 * FEWEST_ROWS))]
    for _ in range(2):
        nearest = ((centers**2).sum(axis=1) - 2 * rows @ centers.T).argmin(axis=1)
        counts, sums = np.bincount(nearest, minlength=len(centers)), np.zeros_like(centers)
        np.add.at(sums, nearest, rows)
        large = counts >= FEWEST_ROWS
        centers = sums[large] / counts[large, None]
    return centers


def _gaussian(rows: Floats, centers: Floats, bandwidth: float) -> Floats:
    distances = (rows**2).sum(axis=1)[:, None] + (centers**2).sum(axis=1) - 2 * rows @ centers.T
    return np.exp(-np.maximum(distances, 0) / bandwidth)
