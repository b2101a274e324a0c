"""A predictive distribution that is known through draws."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.stats import qmc

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.settings import check_choice
from causalshift.base.threads import blocks
from causalshift.outcomes.distributions.base import Distribution
from causalshift.outcomes.distributions.scores import crps, scrps, sorted_spread

DRAWS = 512  # stand for each row's distribution
MOST_DRAWS = 2**13  # that a file may ask for
_BLOCK_CELLS = 2**21
_KEPT_CELLS = 2**24  # up to this many draws are kept between calls; more are made again, block by block


def even_points(count: int, width: int) -> Floats:
    """A Sobol net in the unit cube, moved off its faces: `count` points, rounded up to a power of 2."""
    points = qmc.Sobol(width, scramble=False).random_base2(int(np.ceil(np.log2(count))))
    return points + 0.5 / len(points)


class Sampled(Distribution):
    """A distribution whose summaries come from `count` fixed draws for each row, and so are the same on every call."""

    rules = ("crps", "scrps")  # with several responses, the CRPS is the energy score
    _discrete = False  # whether a quantile must be one of the draws, and not lie between two

    def __init__(self, rows: int, responses: int, count: int, flat: bool) -> None:
        self._rows, self._responses, self._count, self._flat = rows, responses, count, flat
        self._kept: dict[int, Floats] = {}

    @abstractmethod
    def _draws(self, rows: slice) -> Floats:
        """The fixed draws (rows, responses, count) of some rows."""

    @abstractmethod
    def _fresh(self, count: int, rng: np.random.Generator) -> Floats:
        """New random draws (rows, responses, count) for all rows."""

    def _each(self, summary: Callable[[Floats, slice], Floats]) -> Floats:
        """Apply `summary(draws, rows)` block by block. The draws of a single response reach it sorted."""
        if not self._rows:
            return summary(np.empty((0, self._responses, self._count)), slice(0))
        results, cells = [], self._responses * self._count
        for rows in blocks(0, self._rows, max(_BLOCK_CELLS // cells, 1)):
            draws = self._kept.get(rows.start)
            if draws is None:
                draws = self._draws(rows)
                if self._responses == 1:
                    draws.sort()
                if self._rows * cells <= _KEPT_CELLS:
                    self._kept[rows.start] = draws
            results.append(summary(draws, rows))
        return np.concatenate(results)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of y for these rows: (n,) or (n, k)."""
        return (self._rows,) if self._flat else (self._rows, self._responses)

    @cached_property
    def mean(self) -> Floats:
        """The mean of each row's draws."""
        return self._margins(self._each(lambda draws, _: draws.mean(axis=-1)))

    @cached_property
    def std(self) -> Floats:
        """The standard deviation of each row's draws."""
        return self._margins(self._each(lambda draws, _: draws.std(axis=-1)))

    def _quantiles(self, levels: Floats) -> Floats:
        position = levels * self._count - 0.5  # each draw stands for the middle of its share
        if position.min() < 0 or position.max() > self._count - 1:
            raise InputError(
                f"Quantiles come from {self._count} draws a row, which do not reach past {0.5 / self._count:.2g} "
                "from either end. Take more with sample, and compute the quantile from those."
            )
        if self._discrete:
            position = np.rint(position)
        below = np.minimum(position.astype(int), self._count - 2)

        def interpolate(draws: Floats, _: slice) -> Floats:
            ordered = draws if self._responses == 1 else np.sort(draws)
            return ordered[..., below] + (position - below) * (ordered[..., below + 1] - ordered[..., below])

        return self._margins(self._each(interpolate))

    def _cdf(self, y: Floats) -> Floats:
        y = y.reshape(self._rows, -1, 1)
        return self._margins(self._each(lambda draws, rows: (draws <= y[rows]).mean(axis=-1)))

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        return self._margins(self._fresh(n, rng))

    def _score(self, y: Floats, rule: str) -> Floats:
        return self._each(self._scorer(y, rule))

    def score_and_mean(self, y: Floats, rule: str) -> tuple[Floats, Floats]:
        """Return `score(y, rule)` and `mean` together, from a single pass over the draws."""
        check_choice("The scoring rule", rule, self.rules)
        score = self._scorer(self._observed(y), rule)
        both = self._each(lambda draws, rows: np.column_stack([score(draws, rows), draws.mean(axis=-1)]))
        return np.ascontiguousarray(both[:, 0]), self._margins(both[:, 1:])

    def _scorer(self, y: Floats, rule: str) -> Callable[[Floats, slice], Floats]:
        """The function from the draws of some rows to those rows' scores."""
        y, count = y.reshape(self._rows, -1, 1), self._count
        partners = [np.random.default_rng(seed).permutation(count) for seed in range(4)]

        def score(draws: Floats, rows: slice) -> Floats:
            gaps = draws - y[rows]
            if self._responses == 1:
                miss, spread = np.abs(gaps[:, 0]).mean(axis=-1), sorted_spread(gaps[:, 0])
            else:
                miss = np.linalg.norm(gaps, axis=1).mean(axis=-1)
                spread = np.mean([np.linalg.norm(gaps - gaps[..., other], axis=1) for other in partners], axis=(0, 2))
            return crps(miss, spread) if rule == "crps" else scrps(miss, np.maximum(spread, np.finfo(float).tiny))

        return score


class TwoValued(Sampled):
    """The distribution of one response that is either `low` or `high`, from its mean (n,)."""

    _discrete = True

    def __init__(self, mean: Floats, low: float, high: float, flat: bool) -> None:
        self._chance, self._low, self._high = ((mean - low) / (high - low)).clip(0, 1)[:, None], low, high
        super().__init__(len(mean), responses=1, count=1024, flat=flat)

    @cached_property
    def mean(self) -> Floats:
        """The exact mean of each row."""
        return self._margins(self._low + (self._high - self._low) * self._chance)

    def _draws(self, rows: slice) -> Floats:
        evenly = (np.arange(self._count) + 0.5) / self._count
        return np.where(evenly < self._chance[rows, :, None], self._high, self._low)

    def _fresh(self, count: int, rng: np.random.Generator) -> Floats:
        return np.where(rng.random((len(self), 1, count)) < self._chance[..., None], self._high, self._low)
