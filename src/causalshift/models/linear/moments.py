"""Means and covariances by environment: all that a linear fit needs of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Annotated, Any

import numpy as np

from causalshift.base import limits
from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import InputError
from causalshift.base.labels import Label, canonical_label, check_one_spelling, sorted_labels
from causalshift.base.saved import Mark
from causalshift.base.threads import map_ranges
from causalshift.data.dataset import Dataset, check_environment_limit
from causalshift.data.partitions import Partition, Partitions, dataset_of, prepare_parts
from causalshift.data.schema import Columns, Schema
from causalshift.data.time_order import OrderOrAuto
from causalshift.models.linear.accumulate import accumulate, add_outer
from causalshift.outcomes.continuous import CONTINUOUS

_THREAD_BYTES = 2**28  # every thread has its own copy of the scatter


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """Centred moments of V = (X, y, anchors, instruments, covariates) in m environments. Add two to merge them.

    Build them with `from_data` or `from_covariances`, fit with `model.fit_moments`, and pass them
    between sites with `save` and `load`.

    Attributes
    ----------
    columns : Columns
        The d columns, by role.
    labels : tuple of m labels
    counts : ndarray of shape (m,)
        The number of rows in each environment.
    masses : ndarray of shape (m,)
        Their total sample weight.
    heaviest : ndarray of shape (m,)
        The largest sample weight of one row.
    means : ndarray of shape (m, d)
    scatter : ndarray of shape (g, d, d)
        Weighted sums of products about each environment's own mean.
    groups : ndarray of shape (m,)
        The scatter that holds each environment. A large fit lets several share one; otherwise g = m.
    time_order : tuple of labels, None or "auto"
        The environments from the earliest on, if they are in time. "auto" follows dates in the labels.

    Examples
    --------
    >>> north = Moments.from_data(X_north, y_north, environment=site_north)
    >>> south = Moments.from_data(X_south, y_south, environment=site_south)
    >>> model = DRIG().fit_moments(north + south)
    """

    columns: Columns
    labels: tuple[Label, ...]
    counts: Annotated[Integers, "labels"]
    masses: Annotated[Floats, "labels"]
    heaviest: Annotated[Floats, "labels"]
    means: Annotated[Floats, "labels, columns.width"]
    scatter: Annotated[Floats, "g, columns.width, columns.width"]
    groups: Annotated[Integers, "labels < g"]
    time_order: Annotated[OrderOrAuto, Mark.NOT_SAVED] = "auto"

    @classmethod
    def from_data(
        cls,
        X: Any,
        y: Any,
        *,
        environment: Any = None,
        sample_weight: Any = None,
        anchors: Any = None,
        instruments: Any = None,
        covariates: Any = None,
    ) -> "Moments":
        """Compute the moments in one threaded pass over the rows, in any order, with no copy of X.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask collection of shape (n, p)
            Dask partitions are reduced where they lie.
        y : array, series or frame of shape (n,) or (n, k)
        environment : labels of shape (n,), optional
        sample_weight : array of shape (n,), optional
        anchors : array or frame of shape (n, q), optional
            For anchor regression.
        instruments, covariates : arrays or frames of shape (n, q) and (n, r), optional
            For `IVRegression`, the only method that takes such moments.

        Returns
        -------
        Moments
        """
        others = {"environment": environment, "sample_weight": sample_weight, "anchors": anchors}
        others |= {"instruments": instruments, "covariates": covariates}
        return moments_of(prepare_parts(X, y, outcome=CONTINUOUS, **others))

    @classmethod
    def from_covariances(
        cls,
        means: Any,
        covariances: Any,
        counts: Any,
        *,
        labels: Sequence[Any] | None = None,
        names: Sequence[str] | None = None,
        responses: int = 1,
    ) -> "Moments":
        """Build the moments from summaries that each site has computed itself.

        Parameters
        ----------
        means : array of shape (m, d)
        covariances : array of shape (m, d, d)
            With divisor n, not n − 1.
        counts : array of shape (m,)
            The number of rows in each environment.
        labels : sequence of m labels, optional
            By default 0, 1, and so on.
        names : sequence of d strings, optional
        responses : int
            How many of the last columns are y.

        Returns
        -------
        Moments
        """
        means, covariances, counts = (np.array(a, dtype=float) for a in (means, covariances, counts))
        if means.ndim != 2 or covariances.shape != (*means.shape, means.shape[1]) or counts.shape != (len(means),):
            raise InputError(
                "means, covariances and counts must have shapes (m, d), (m, d, d) and (m,), not "
                f"{means.shape}, {covariances.shape} and {counts.shape}."
            )
        count, width = means.shape
        if not 1 <= responses < width:
            raise InputError(f"responses must be from 1 to {width - 1}: the columns are (X, y).")
        if not all(np.isfinite(a).all() for a in (means, covariances, counts)):
            raise InputError("The means, covariances and counts must be finite.")
        if counts.min() < 1 or (counts % 1).any():
            raise InputError("counts must be whole numbers of rows, each at least 1.")
        given = tuple(map(canonical_label, range(count) if labels is None else labels))
        if len(given) != count or len(set(given)) != count:
            raise InputError(f"labels must be {count} different values, one for each environment.")
        for label, covariance in zip(given, covariances, strict=True):
            _check_covariance(label, covariance)
        split = width - responses
        if names is None:
            schemas = Schema.numbered("x", split), Schema.numbered("y", responses)
        elif len(names) == len(set(names)) == width:
            schemas = (
                Schema(tuple(names[:split]), (None,) * split, named=True),
                Schema(tuple(names[split:]), (None,) * responses, named=True),
            )
        else:
            raise InputError(f"names must be {width} different names, the response last.")
        columns = Columns(*schemas, flat=responses == 1)
        scatter = covariances * counts[:, None, None]
        moments = cls(columns, given, counts.astype(np.int64), counts, np.ones(count), means, scatter, np.arange(count))
        return moments._spread(sorted_labels(given), columns)

    @property
    def covariances(self) -> Floats:
        """Each environment's covariance (m, d, d), with its mass as the divisor."""
        self._check_separate()
        return self.scatter / self.masses[:, None, None]

    @property
    def rows(self) -> dict[Label, int]:
        """The number of rows in each environment, by label."""
        return dict(zip(self.labels, self.counts.tolist(), strict=True))

    @property
    def separate(self) -> bool:
        """Whether every environment has a scatter of its own."""
        return len(self.scatter) == len(self.labels)

    @property
    def weighted(self) -> bool:
        """Whether the rows of some environment have unequal sample weights."""
        return not np.allclose(self.masses, self.counts * self.heaviest)

    def is_sound(self) -> bool:
        """Whether every scatter belongs to some environment."""
        return len(np.unique(self.groups)) == len(self.scatter)

    def __repr__(self) -> str:
        rows, width = int(self.counts.sum()), self.columns.width
        return f"Moments({rows:,} rows, {width:,} columns, {len(self.labels):,} environments)"

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        labels, columns = sorted_labels(self.labels + other.labels), self.columns.union(other.columns)
        check_environment_limit(len(labels))
        if labels != self.labels:
            check_one_spelling(labels, "An environment")
        left, right = self._spread(labels, columns), other._spread(labels, columns)
        masses, means, scatter = _merge(
            (left.masses, left.means, left.scatter), (right.masses, right.means, right.scatter), left.groups
        )
        counts, heaviest = left.counts + right.counts, np.maximum(left.heaviest, right.heaviest)
        return Moments(columns, labels, counts, masses, heaviest, means, scatter, left.groups)

    def __radd__(self, other: int) -> "Moments":
        return self if other == 0 else NotImplemented  # `sum` starts from 0

    def select(self, groups: Integers) -> "Moments":
        """Return the moments of some groups, given by their numbers in rising order."""
        members = np.flatnonzero(np.isin(self.groups, groups))
        return Moments(
            columns=self.columns,
            labels=tuple(self.labels[i] for i in members),
            counts=self.counts[members],
            masses=self.masses[members],
            heaviest=self.heaviest[members],
            means=self.means[members],
            scatter=self.scatter[groups],
            groups=np.searchsorted(groups, self.groups[members]),
            time_order=self.time_order,
        )

    def _check_separate(self) -> None:
        if not self.separate:
            raise InputError(
                "To save memory, this fit pooled the covariances of its environments, so they cannot be "
                "merged or read one by one. Use partial_fit from the first chunk on, or Moments.from_data."
            )

    def _spread(self, labels: tuple[Label, ...], columns: Columns) -> "Moments":
        """These moments laid out for more labels and levels, with zeros for those not seen."""
        self._check_separate()
        if labels == self.labels and columns == self.columns:
            return self
        count, width = len(labels), columns.width
        check_size(count, width)
        place = {label: i for i, label in enumerate(labels)}
        at, where = np.array([place[label] for label in self.labels]), self.columns.positions_in(columns)
        counts, masses, heaviest = np.zeros(count, np.int64), np.zeros(count), np.zeros(count)
        means, scatter = np.zeros((count, width)), np.zeros((count, width, width))
        counts[at], masses[at], heaviest[at] = self.counts, self.masses, self.heaviest
        means[np.ix_(at, where)], scatter[np.ix_(at, where, where)] = self.means, self.scatter
        return Moments(columns, labels, counts, masses, heaviest, means, scatter, np.arange(count))


def moments_of(data: Dataset | Partitions, groups: Integers | None = None) -> Moments:
    """The moments of checked data. Environments with the same number in `groups` share a scatter."""
    if isinstance(data, Partitions):
        return replace(data.sum(_moments_of_part), time_order=data.time_order)
    matrix, environments = data.joint, data.environments
    if groups is None:
        groups = np.arange(len(environments.labels))
    size = check_size(int(groups.max()) + 1, matrix.width)
    parts = map_ranges(partial(accumulate, data, groups), len(data), matrix.width, most=_THREAD_BYTES // size)
    masses, means, scatter = reduce(lambda left, right: _merge(left, right, groups), parts)
    if not (np.isfinite(means).all() and np.isfinite(scatter.diagonal(axis1=1, axis2=2)).all()):
        raise data.refuse_numbers()
    heaviest = np.ones(len(masses))
    if data.weights is not None:
        heaviest[:] = 0
        np.maximum.at(heaviest, environments.codes, data.weights)
    labels, counts = environments.labels, environments.counts
    return Moments(data.columns, labels, counts, masses, heaviest, means, scatter, groups, data.time_order)


def check_no_instruments(moments: Moments) -> None:
    """Refuse moments that were computed for `IVRegression`."""
    if moments.columns.instruments.width or moments.columns.covariates.width:
        raise InputError("Only IVRegression takes moments with instruments or covariates. Compute them without those.")


def _moments_of_part(part: Partition) -> Moments:
    return moments_of(dataset_of(part))


def check_size(groups: int, width: int) -> int:
    """Bytes of the scatter, if within the limits."""
    if width > limits.SQUARE_SIDE:
        raise InputError(
            f"Moments of {width:,} columns are past the limit of {limits.SQUARE_SIDE:,}. Select fewer "
            f"columns, or call fit with alpha on at most {limits.SQUARE_SIDE:,} rows."
        )
    size = 8 * groups * width**2
    if size > limits.MOMENT_BYTES:
        raise InputError(
            f"{groups:,} covariance matrices of {width:,} columns need {size / 2**30:.0f} GiB, past the "
            f"limit of {limits.MOMENT_BYTES // 2**30} GiB. Select fewer columns, or merge environments."
        )
    return size


_Sums = tuple[Floats, Floats, Floats]


def _merge(left: _Sums, right: _Sums, groups: Integers) -> _Sums:
    """The pairwise update of Chan, Golub and LeVeque, which never forms a raw sum of squares."""
    with np.errstate(all="ignore"):
        masses = left[0] + right[0]
        share = right[0] / np.where(masses > 0, masses, 1)
        gap = right[1] - left[1]
        scatter = left[2] + right[2]
        add_outer(scatter, groups, gap, left[0] * share)
        return masses, left[1] + gap * share[:, None], scatter


def _check_covariance(label: Label, covariance: Floats) -> None:
    scale = np.sqrt(np.abs(np.diag(covariance)))
    scale[scale == 0] = 1
    correlation = covariance / np.outer(scale, scale)
    if np.abs(correlation - correlation.T).max() > 1e-8 or np.linalg.eigvalsh(correlation)[0] < -1e-8:
        raise InputError(
            f"The covariance of environment {label!r} is not symmetric and positive semidefinite. "
            "Compute it from complete rows, and do not round it."
        )
