"""More columns than rows: the fit is made in the span of the rows, with no p × p matrix."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from scipy import sparse

from causalshift.base import limits
from causalshift.base.arrays import EPSILON, Floats, Integers
from causalshift.base.errors import InputError
from causalshift.base.threads import blocks
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Matrix
from causalshift.data.schema import Schema
from causalshift.numerics.whitening import RANK_TOLERANCE

_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class RowSpace:
    """The orthonormal basis Q = (rows − mean)ᵀ @ mix, of shape (p, r), which is never formed."""

    rows: Annotated[Floats | sparse.csc_array, "n, p"]
    mean: Annotated[Floats, "p"]
    mix: Annotated[Floats, "n, r"]

    def centred(self, columns: slice | Integers) -> Floats:
        """Some columns of the rows, dense and less their mean."""
        block: Any = self.rows[:, columns]
        return (block.toarray() if sparse.issparse(block) else block) - self.mean[columns]

    def column_blocks(self) -> Iterator[Floats]:
        """All centred columns, a block at a time."""
        n, p = self.rows.shape
        return (self.centred(columns) for columns in blocks(0, p, max(1, _BLOCK_CELLS // n)))

    def scales(self) -> Floats:
        """The mean and the standard deviation (2, p) of each column."""
        scales = np.hstack([[block.mean(axis=0), block.std(axis=0)] for block in self.column_blocks()])
        scales[0] += self.mean
        return scales

    def expand(self, reduced: Floats) -> Floats:
        """Q @ reduced."""
        dual = self.mix @ reduced
        return np.concatenate([block.T @ dual for block in self.column_blocks()])

    def basis(self, columns: Integers) -> Floats:
        """Q[columns]."""
        return self.centred(columns).T @ self.mix


def reduce_columns(data: Dataset, *, centred: bool, ridge: float) -> tuple[Dataset, RowSpace]:
    """The data with X replaced by its coordinates in the row space. A ridge penalty is the same in both."""
    n, X = len(data), data.X
    if n > limits.SQUARE_SIDE:
        raise InputError(
            f"X has {n:,} rows and {X.width:,} columns, but one of the two must be at most "
            f"{limits.SQUARE_SIDE:,}. Select fewer columns."
        )
    data.check_finite()
    if sparse.issparse(X.parts[0]):
        rows = sparse.csc_array(X.parts[0] if X.index is None else X.parts[0][X.index], dtype=float)
    else:
        rows = X.take()
    space = RowSpace(rows, np.zeros(X.width), np.empty((n, 0)))
    if centred:
        means = [block[0] + (block - block[0]).mean(axis=0) for block in space.column_blocks()]
        space = replace(space, mean=np.concatenate(means))
    kernel = np.zeros((n, n))
    for block in space.column_blocks():
        kernel += block @ block.T
    values, vectors = np.linalg.eigh(kernel)
    if 1e5 * EPSILON * values[-1] > n * ridge + np.median(values):
        raise InputError(
            "With more columns than rows, the largest columns swamp the others beyond what floating "
            "point can resolve. Standardise the columns, or raise alpha."
        )
    real = values >= RANK_TOLERANCE * values[-1]
    lengths, vectors = np.sqrt(np.maximum(values[real], np.finfo(float).tiny)), vectors[:, real]
    reduced = replace(
        data,
        X=Matrix((vectors * lengths,), n),
        y=Matrix((data.y.take(),), n),
        anchors=data.anchors and Matrix((data.anchors.take(),), n),
        columns=replace(data.columns, features=Schema.numbered("z", len(lengths))),
    )
    return reduced, replace(space, mix=np.ascontiguousarray(vectors / lengths))
