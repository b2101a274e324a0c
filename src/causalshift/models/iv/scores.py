"""The second pass over the rows, which unequal variances and clusters need."""

from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, totals
from causalshift.base.errors import InputError, counted
from causalshift.base.threads import blocks, map_ranges
from causalshift.data.dataset import Dataset
from causalshift.data.partitions import Partition, Partitions, dataset_of
from causalshift.data.schema import Columns
from causalshift.models.iv.reduced_form import Partialling, ReducedForm

_BLOCK_CELLS = 2**17
_MOST_SCORES = 4_000


@dataclass(frozen=True)
class ScoreCovariance:
    """The covariance of the products of the instruments with the treatments and with the fit's residual.

    Attributes
    ----------
    products : ndarray of shape (p + 1, k, p + 1, k)
        Sums of squares and products over rows, or over clusters. Index p stands for the residual, and not for y, so
        that no digits are lost where the fit is close.
    first_stage_f : ndarray of shape (p,)
        The Wald statistic of the instruments for each treatment, over k.
    clusters : int or None
    """

    products: Annotated[Floats, "t + 1, z, t + 1, z"]
    first_stage_f: Annotated[Floats, "t"]
    clusters: int | None

    def between(self, left: Floats, right: Floats) -> Floats:
        """The covariance (k, k) of the scores of two combinations (p + 1,) of the treatments and the residual."""
        return np.tensordot(left, self.products, axes=1).transpose(0, 2, 1) @ right

    def inflation(self, rows: int, parameters: int) -> float:
        """The usual small-sample factor on a variance: HC1, or its form for clusters."""
        return _inflation(rows, parameters, self.clusters)


@dataclass(frozen=True)
class _Sums:
    """Sums of squares and products of scores, which add up over rows."""

    joint: Floats  # (p + 1)·k square
    first_stage: Floats  # (p, k, k)

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(self.joint + other.joint, self.first_stage + other.first_stage)


def score_covariance(
    data: Dataset | Partitions, columns: Columns, form: ReducedForm, partialling: Partialling, coef: Floats
) -> ScoreCovariance:
    """The covariance at the effects `coef` (p,), over the clusters of `data` if it has any."""
    p, k = form.treatments, form.instruments
    clusters = None if isinstance(data, Partitions) or data.clusters is None else len(data.clusters.labels)
    if (p + 1) * k > _MOST_SCORES:
        raise InputError(
            f"Robust errors take up to {_MOST_SCORES // (p + 1):,} instruments here, and there are {k:,}. Use fewer, "
            'or covariance="classical".'
        )
    if clusters is not None and clusters <= k:
        raise InputError(
            f"{counted(clusters, 'cluster')} cannot give the variance of {counted(k, 'instrument')}. That takes more "
            "clusters than instruments, and thirty or so to be reliable."
        )
    treatments = partialling.variables[:, :p]
    residual = partialling.variables @ np.append(-coef, 1)
    first_stage = treatments - partialling.instruments @ form.effects[:, :p]
    maps = np.column_stack([partialling.instruments, treatments, residual, first_stage])
    sums_of = partial(_sums, columns=columns, mean=partialling.mean, maps=maps, instruments=k)
    sums = data.sum(sums_of) if isinstance(data, Partitions) else sums_of(data)

    variances = sums.first_stage * _inflation(form.rows, form.controls + k, clusters)
    wald = np.array([quadratic_form(variance, form.effects[:, j]) for j, variance in enumerate(variances)])
    return ScoreCovariance(sums.joint.reshape(p + 1, k, p + 1, k), wald / k, clusters)


def solved(variance: Floats, values: Floats) -> Floats:
    """variance⁻¹·values, where a direction without any variance counts as having a trace of it."""
    floor = 1e-14 * np.trace(variance) / len(variance) + 1e-300
    return np.asarray(np.linalg.solve(variance + floor * np.eye(len(variance)), values), float)


def quadratic_form(variance: Floats, values: Floats) -> float:
    """valuesᵀ·variance⁻¹·values."""
    with np.errstate(over="ignore"):
        return float(values @ solved(variance, values))


def _sums(part: Dataset | Partition, *, columns: Columns, mean: Floats, maps: Floats, instruments: int) -> _Sums:
    """`maps` (d, k + 2p + 1) give the instruments, the treatments, the residual and the first stage's residuals."""
    data = dataset_of(part, columns)
    joint, clusters, others = data.joint, data.clusters, maps.shape[1] - instruments
    count = 0 if clusters is None else len(clusters.labels)
    size = max(_BLOCK_CELLS // max(joint.width, others * instruments), count, 256)

    def scores(rows: slice) -> Floats:
        block = joint.take(rows)
        block -= mean
        values = maps.T @ block.T
        if data.weights is not None:
            values[:instruments] *= data.weights[rows]
        return (values[instruments:, None] * values[:instruments]).reshape(others * instruments, -1)

    def squares(found: Floats) -> _Sums:
        main, first_stage = np.split(found, [(others + 1) // 2 * instruments])
        first_stage = first_stage.reshape(-1, instruments, found.shape[1])
        return _Sums(main @ main.T, first_stage @ first_stage.transpose(0, 2, 1))

    def by_row(start: int, stop: int) -> _Sums:
        return reduce(add, (squares(scores(rows)) for rows in blocks(start, stop, size)))

    def by_cluster(start: int, stop: int) -> Floats:
        assert clusters is not None
        sums = np.zeros((others * instruments, count))
        for rows in blocks(start, stop, size):
            codes = clusters.codes[rows].astype(np.intp)
            sums += [totals(codes, each, count) for each in scores(rows)]
        return sums

    if clusters is None:
        return reduce(add, map_ranges(by_row, len(data), joint.width))
    return squares(np.sum(map_ranges(by_cluster, len(data), joint.width), axis=0))


def _inflation(rows: int, parameters: int, clusters: int | None) -> float:
    if clusters is None:
        return rows / (rows - parameters)
    return clusters / (clusters - 1) * (rows - 1) / (rows - parameters)
