"""Each column's values as scores of their ranks in training: uniform scores, normal scores or any others."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, means_by_code
from causalshift.base.disclosure import group_quantiles

LEVELS = np.linspace(0.01, 0.99, 33)


@dataclass(frozen=True)
class RankTransform:
    """For each of p columns, the broken line through its quantiles and their scores. It is flat past the outer ones."""

    levels: Annotated[Floats, "r"]  # rising probabilities
    scores: Annotated[Floats, "r"]  # the score at each level
    quantiles: Annotated[Floats, "n, r"]

    @classmethod
    def fit(cls, values: Floats, scores: Floats) -> "RankTransform":
        """The transform that gives the quantiles of `values` (n, p) at `LEVELS` these `scores`. Gaps are left out."""
        quantiles = [group_quantiles(column, LEVELS) for column in values.T]
        return cls(LEVELS, scores, np.reshape(quantiles, (-1, len(LEVELS))))

    def apply(self, values: Floats) -> Floats:
        """The scores (n, p) of `values` (n, p). A gap stays one."""
        scores = np.empty(values.shape, order="F")
        for j, (quantiles, tied_scores) in enumerate(zip(self.quantiles, self._tied_scores, strict=True)):
            scores[:, j] = np.interp(values[:, j], quantiles, tied_scores)
        return scores

    def invert(self, column: int, scores: Floats) -> Floats:
        """The values (n,) of one column that have these scores, within its outer quantiles."""
        return np.interp(scores, self.scores, self.quantiles[column])

    @cached_property
    def _tied_scores(self) -> list[Floats]:
        """Equal quantiles share the mean of their scores, as ties share a midrank."""
        ties = [np.unique(quantiles, return_inverse=True)[1] for quantiles in self.quantiles]
        return [means_by_code(tied, self.scores, None)[tied] for tied in ties]

    def is_sound(self) -> bool:
        """Whether there is a level to interpolate from."""
        return len(self.levels) > 0
