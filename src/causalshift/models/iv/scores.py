"""The further passes over the rows, which unequal variances and clusters need."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Annotated, Any

import numpy as np
from scipy.special import betaincc, betainccinv, chdtri

from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import InputError, counted
from causalshift.base.saved import Mark
from causalshift.base.threads import blocks, map_ranges
from causalshift.data.dataset import Dataset
from causalshift.data.partitions import Partition, Partitions, dataset_of
from causalshift.data.schema import Columns
from causalshift.models.iv.k_class import k_class
from causalshift.models.iv.leverage import ManyCovariates, bias_reduced
from causalshift.models.iv.reduced_form import Partialling, ReducedForm
from causalshift.numerics.whitening import whiten

_BLOCK_CELLS = 2**17
_MOST_SCORES = 4_000
_AMPLE = 1_000  # effective rows for each instrument, past which their exact number is not worth a pass
_TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class SmallSample:
    """What inference needs where few rows or clusters carry the instruments.

    Attributes
    ----------
    size : float
        The effective number G of clusters or rows. With G alike and normal, a score statistic over G has a beta
        distribution, which is Hotelling's test. This G gives it the variance that it has if the scores' signs flip.
    variances, freedom : ndarrays of shape (p,)
        Each effect's HC2 or CR2 variance, and Satterthwaite's degrees of freedom for it.
    """

    size: Annotated[float, Mark.FINITE]
    variances: Annotated[Floats, "t", Mark.FINITE]
    freedom: Annotated[Floats, "t", Mark.FINITE]

    def critical_value(self, freedom: int, level: float) -> float:
        """The quantile of a score statistic."""
        return self.size * float(betainccinv(freedom / 2, (self.size - freedom) / 2, 1 - level))

    def as_chi_squared(self, statistic: float, freedom: int) -> float:
        """The χ² value that has the p-value of this score statistic, which it never falls far short of."""
        p_value = betaincc(freedom / 2, (self.size - freedom) / 2, np.clip(statistic / self.size, 0, 1))
        return float(chdtri(freedom, p_value)) if p_value > _TINY else max(statistic, float(chdtri(freedom, _TINY)))


@dataclass(frozen=True)
class ScoreCovariance:
    """The covariance of the products of the instruments with the treatments and with the fit's residual.

    Attributes
    ----------
    products : ndarray of shape (p + 1, k, p + 1, k)
        Sums of squares and products over rows, or over clusters, corrected for the covariates' leverage. Index p stands
        for the residual, and not for y, so that no digits are lost where the fit is close.
    first_stage_f : ndarray of shape (p,)
        The effective F of Montiel Olea and Pflueger (2013) for each treatment.
    clusters : int or None
    small_sample : SmallSample or None
        None in files of format 2, which have no correction for leverage, and a Wald statistic as their F.
    """

    products: Annotated[Floats, "t + 1, z, t + 1, z", Mark.FINITE]
    first_stage_f: Annotated[Floats, "t"]
    clusters: int | None
    small_sample: SmallSample | None = None

    def between(self, left: Floats, right: Floats) -> Floats:
        """The covariance (k, k) of the scores of two combinations (p + 1,) of the treatments and the residual."""
        return np.tensordot(left, self.products, axes=1).transpose(0, 2, 1) @ right

    def critical_value(self, freedom: int, level: float) -> float:
        """The quantile of a score statistic with these degrees of freedom."""
        if self.small_sample is None:
            return float(chdtri(freedom, 1 - level))
        return self.small_sample.critical_value(freedom, level)

    def as_chi_squared(self, statistic: float, freedom: int) -> float:
        """A score statistic on the scale of χ²."""
        return statistic if self.small_sample is None else self.small_sample.as_chi_squared(statistic, freedom)

    def is_sound(self) -> bool:
        """Whether the products could be covariances, of more rows or clusters than there are instruments."""
        deviations = np.sqrt(np.einsum("aiai->ai", self.products))
        bounded = (np.abs(self.products) <= 1.001 * np.multiply.outer(deviations, deviations) + _TINY).all()
        small = self.small_sample
        return bool(bounded and (small is None or (small.size > self.products.shape[1] and small.variances.min() >= 0)))


def score_covariance(
    data: Dataset | Partitions,
    columns: Columns,
    form: ReducedForm,
    partialling: Partialling,
    coef: Floats,
    influence: Floats,
) -> ScoreCovariance:
    """The covariance at the effects `coef` (p,), whose errors are `influence`ᵀ (p, k) times the residual's scores."""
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
    treatments, residual = partialling.variables[:, :p], partialling.variables @ np.append(-coef, 1)
    maps = np.column_stack([partialling.instruments, treatments, residual, partialling.controls])
    lengths = np.linalg.norm(influence, axis=0)
    effects = np.column_stack([form.effects[:, :p], form.effects @ np.append(-coef, 1)])
    pilot = np.append(coef - k_class(form, 1)[0], 1)
    pilot /= np.sqrt((form.explained + form.unexplained)[-1, -1]) or 1  # so that fourth powers stay in range
    reader = _Reader(columns, partialling, maps, effects, influence / lengths, pilot, clusters is not None)
    sums: _Sums = reader.total(data, reader.sums)

    products = sums.joint.reshape(p + 1, k, p + 1, k)
    whitening = whiten(np.einsum("a,aibj,b->ij", pilot, products, pilot) + _TINY * np.eye(k))
    concentration = sums.fourth_powers * np.linalg.norm(whitening, 2) ** 4 if sums.fourth_powers else 0.0  # a bound
    if concentration > (k + 2) / _AMPLE:
        concentration = reader.total(data, partial(reader.concentration, whitening))
    size = np.clip(k * (k + 2) / max(concentration, 1e-100) - 2, k + 1, clusters or form.rows)

    factors = np.ones(p + 1) if sums.many_covariates is None else sums.many_covariates.factors
    freedom = 1 / sums.satterthwaite.clip(1 / form.rows, 1)
    small_sample = SmallSample(float(size), sums.variances * factors[1:] * lengths**2, freedom)
    noise = np.maximum(sums.first_stage * k / max(k - sums.absorbed, _TINY), 1e-100 * np.diag(form.explained)[:p])
    return ScoreCovariance(products * factors[0], np.diag(form.explained)[:p] / noise, clusters, small_sample)


def solved(variance: Floats, values: Floats) -> Floats:
    """variance⁻¹·values, where a direction without any variance counts as having a trace of it."""
    floor = 1e-14 * np.trace(variance) / len(variance) + 1e-300
    return np.asarray(np.linalg.solve(variance + floor * np.eye(len(variance)), values), float)


def quadratic_form(variance: Floats, values: Floats) -> float:
    """valuesᵀ·variance⁻¹·values."""
    with np.errstate(over="ignore"):
        return float(values @ solved(variance, values))


@dataclass(frozen=True)
class _Sums:
    """What adds up over clusters. Without clusters, each row is one."""

    joint: Floats  # (p + 1)·k square: the scores' products
    fourth_powers: float  # of the lengths of the residual's scores
    first_stage: Floats  # (p,) squared scores of the first stage's residuals
    absorbed: float  # what those lose on average because the instruments are fitted, out of k
    variances: Floats  # (p,) of the effects
    satterthwaite: Floats  # (p,) one over their degrees of freedom: Bell and McCaffrey's, without the cross terms
    many_covariates: ManyCovariates | None  # for the instruments together, and then each effect; None with clusters

    def __add__(self, other: "_Sums") -> "_Sums":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        sums: list[Any] = [None if mine is None else mine + theirs for mine, theirs in pairs]
        return _Sums(*sums)


@dataclass(frozen=True)
class _Reader:
    """Reads blocks (columns, g, m) of g clusters with m rows each, times the root of the rows' weights."""

    columns: Columns
    partialling: Partialling
    maps: Floats  # (d, k + p + 1 + r) to the instruments, the treatments, the residual and the covariates
    effects: Floats  # (k, p + 1) of the instruments, on the treatments and the residual
    influence: Floats  # (k, p), each of length 1
    pilot: Floats  # (p + 1,) gives the residual of two-stage least squares, so that no set depends on the method
    clustered: bool

    def total(self, data: Dataset | Partitions, function: Callable[[Floats, Floats, Floats], Any]) -> Any:
        """The sum over all blocks of `function(instruments, variables, covariates)`."""
        return data.sum(self._total, function) if isinstance(data, Partitions) else self._total(data, function)

    def sums(self, instruments: Floats, variables: Floats, covariates: Floats) -> _Sums:
        """All that one pass can give."""
        adjusted, residual = bias_reduced(instruments, covariates), variables[-1]
        scores = np.einsum("agm,kgm->akg", variables, adjusted)
        flat = scores.reshape(-1, scores.shape[2])
        unexplained = variables - np.tensordot(self.effects.T, instruments, 1)
        if self.clustered:
            absorbed = ((adjusted.transpose(1, 0, 2) @ instruments.transpose(1, 2, 0)) ** 2).sum()
        else:
            absorbed = _squares(adjusted) @ _squares(instruments)

        influence = np.tensordot(self.influence.T, instruments, 1).astype(float, copy=False)
        fitted = np.tensordot(np.linalg.qr(self.influence)[0].T, instruments, 1)
        widened = bias_reduced(influence, np.concatenate([covariates, fitted]))
        shares, many_covariates = (influence**2).sum(axis=2), None
        if not self.clustered:
            weights = np.vstack([_squares(adjusted), widened[..., 0] ** 2])
            many_covariates = ManyCovariates.of(weights, self.pilot @ unexplained[..., 0], covariates[..., 0])
        return _Sums(
            joint=flat @ flat.T,
            fourth_powers=self._fourth_powers(np.tensordot(self.pilot, scores, 1), instruments, adjusted),
            first_stage=(np.einsum("agm,kgm->akg", unexplained[:-1], adjusted) ** 2).sum(axis=(1, 2)),
            absorbed=float(absorbed),
            variances=((widened * residual).sum(axis=2) ** 2).sum(axis=1),
            satterthwaite=(np.maximum((widened**2).sum(axis=2), shares) * shares).sum(axis=1),
            many_covariates=many_covariates,
        )

    def concentration(self, whitening: Floats, instruments: Floats, variables: Floats, covariates: Floats) -> float:
        """The sum of the squared leverages of the residual's scores, which `whitening` makes orthonormal."""
        adjusted = bias_reduced(instruments, covariates)
        scores = (adjusted * np.tensordot(self.pilot, variables, 1)).sum(axis=2)
        return self._fourth_powers(whitening.T @ scores, instruments, adjusted)

    @staticmethod
    def _fourth_powers(scores: Floats, instruments: Floats, adjusted: Floats) -> float:
        """Each score (k, g) counts as often as the covariates repeat it: twice for two rows with a fixed effect."""
        repeats = _squares(adjusted) / np.maximum(_squares(instruments), _TINY)
        with np.errstate(over="ignore"):
            return float((scores**2).sum(axis=0) ** 2 @ repeats)

    def _total(self, part: Dataset | Partition, function: Callable[[Floats, Floats, Floats], Any]) -> Any:
        data, (k, p) = dataset_of(part, self.columns), self.influence.shape
        joint = data.joint
        size = max(_BLOCK_CELLS // max(joint.width, (p + 1) * k), 256)

        def of_block(rows: slice | Integers, each: int = 1) -> Any:
            block = joint.take(rows)
            block -= self.partialling.mean
            values = np.empty((self.maps.shape[1] + 1, len(block)))
            np.matmul(self.maps.T, block.T, out=values[:-1])
            values[-1] = self.partialling.mass**-0.5  # the intercept
            if data.weights is not None:
                values *= np.sqrt(data.weights[rows])
            return function(*np.split(values.reshape(len(values), -1, each), [k, k + p + 1]))

        def of_rows(start: int, stop: int) -> Any:
            return reduce(add, map(of_block, blocks(start, stop, size)))

        if data.clusters is None:
            return reduce(add, map_ranges(of_rows, len(data), joint.width))
        groups = _clusters_by_size(data.clusters.codes, size)
        return reduce(add, (of_block(rows.ravel(), rows.shape[1]) for rows in groups))


def _squares(values: Floats) -> Floats:
    """The sum of squares (g,) in each cluster."""
    return np.einsum("cgm,cgm->g", values, values)


def _clusters_by_size(codes: Integers, most_rows: int) -> list[Integers]:
    """The positions (g, m) of the rows of clusters that have one size, in blocks of about `most_rows`."""
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts, groups = np.cumsum(counts) - counts, []
    for count in np.unique(counts[counts > 0]):
        rows = order[starts[counts == count, None] + np.arange(count)]
        groups += [rows[some] for some in blocks(0, len(rows), max(most_rows // count, 1))]
    return groups
