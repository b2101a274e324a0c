"""The columns that a shift profile watches. Its matrices grow with their square, so two things are bounded.

The rarest levels of the categorical predictors are pooled, and only the first responses count.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from scipy import sparse

from causalshift.base.arrays import Floats, Integers, totals
from causalshift.base.saved import Inherited
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Indicators, Matrix
from causalshift.data.schema import Columns, Schema
from causalshift.models.linear.moments import Moments

_MOST_LEVELS, _MOST_RESPONSES = 250, 100
_POOLED = "(rare)"


@dataclass(frozen=True)
class WatchedColumns:
    """A model's columns, and the positions in X of the levels that are pooled within their column."""

    full: Annotated[Columns, Inherited("columns")]
    rare: Annotated[Integers, "n < p"]

    @classmethod
    def of(cls, columns: Columns, means: Floats) -> "WatchedColumns":
        """Keep the levels with the largest shares, given the mean (d,) of each column."""
        levels = np.flatnonzero(columns.features.is_level)
        return cls(columns, np.sort(levels[np.argsort(-means[levels], kind="stable")[_MOST_LEVELS:]]))

    @cached_property
    def columns(self) -> Columns:
        """The watched columns."""
        features, responses = self.full.features, self.full.responses
        kept: dict[str, dict[str, None]] = {name: {} for name in features.names}
        for name, level in self._terms:
            if level is not None:
                kept[name][level] = None
        features = replace(features, levels=tuple(tuple(levels) or None for levels in kept.values()))
        if len(responses.names) > _MOST_RESPONSES:
            responses = Schema(responses.names[:_MOST_RESPONSES], responses.levels[:_MOST_RESPONSES], responses.named)
        return replace(self.full, features=features, responses=responses)

    def moments(self, moments: Moments) -> Moments:
        """The moments of the watched columns."""
        if self.columns == self.full:
            return moments
        full, (p, k) = self.full, (self.columns.features.width, self.columns.responses.width)
        others = np.arange(full.features.width + full.responses.width, full.width)
        sources = np.concatenate([np.arange(full.features.width + k), others])
        targets = np.concatenate([self._places, p + np.arange(k + len(others))])
        sums = sparse.csr_array((np.ones(len(sources)), (targets, sources)), shape=(self.columns.width, full.width))
        scatter = np.array([sums @ (sums @ each).T for each in moments.scatter])
        return replace(moments, columns=self.columns, means=(sums @ moments.means.T).T, scatter=scatter)

    def dataset(self, data: Dataset) -> Dataset:
        """Rows of the watched columns. Any gaps in X must be filled."""
        if self.columns == self.full:
            return data
        parts = []
        for part, places in zip(data.X.parts, np.split(self._places, np.cumsum(data.X.widths)), strict=False):
            if isinstance(part, Indicators):
                own = places - places.min()
                fill = None if part.fill is None else totals(own, part.fill)
                part = Indicators(np.where(part.codes < 0, part.codes, own[part.codes.clip(0)]), own.max() + 1, fill)
            parts.append(part)
        columns = replace(data.columns, features=self.columns.features)
        data = replace(data, X=Matrix(tuple(parts), len(data), data.X.index), columns=columns)
        if data.y.width <= self.columns.responses.width:
            return data
        watched = data.with_response(data.y.take()[:, : self.columns.responses.width])
        return replace(watched, columns=replace(columns, responses=self.columns.responses))

    @cached_property
    def _terms(self) -> list[tuple[str, str | None]]:
        """The watched term that each of X's belongs to."""
        terms = list(self.full.features.terms)
        for position in self.rare:
            terms[position] = (terms[position][0], _POOLED)
        return terms

    @cached_property
    def _places(self) -> Integers:
        place = {term: i for i, term in enumerate(self.columns.features.terms)}
        return np.array([place[term] for term in self._terms])

    def is_sound(self) -> bool:
        """Whether only levels of categories are pooled."""
        return all(self.full.features.terms[j][1] is not None for j in self.rare)
