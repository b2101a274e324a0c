"""Each environment's risk under the location-scale model, with exact derivatives, as sums over rows."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np

from causalshift.base.arrays import Floats, Integers, totals
from causalshift.base.labels import Label
from causalshift.base.threads import blocks, map_ranges
from causalshift.data.dataset import Dataset
from causalshift.data.partitions import Partition, dataset_of
from causalshift.data.schema import Columns
from causalshift.outcomes.distributions.scores import Scored, gaussian

_BLOCK_CELLS = 2**18


@dataclass(frozen=True)
class Coordinates:
    """The change of coordinates in which the solver works: z = (1, (x − mean) / scale)."""

    mean: Floats  # (p + 1,), y last
    scale: Floats  # (p,)
    start: Floats  # (p + 1,) on z; the response is what this linear fit leaves over, in `unit`s
    unit: float


@dataclass(frozen=True)
class RowBlock:
    """Rows sorted by environment, in the solver's coordinates."""

    design: Floats  # (p + 1, rows)
    response: Floats
    share: Floats  # of the row in its environment's total weight
    environments: Integers  # one for each run of rows
    edges: Integers  # where each run starts, and where the last one ends


def to_blocks(
    part: Dataset | Partition, columns: Columns, coordinates: Coordinates, masses: dict[Label, float]
) -> list[RowBlock]:
    """Copy some rows into blocks that fit in cache, in the solver's coordinates.

    `columns` and `masses` are those of the whole data, of which this part may lack some levels and labels.
    """
    data, place = dataset_of(part, columns), {label: i for i, label in enumerate(masses)}
    everywhere = np.array([place[label] for label in data.environments.labels])
    mass = np.array([masses[label] for label in data.environments.labels])
    X, size = data.X, max(_BLOCK_CELLS // (data.X.width + 1), 512)
    codes, y = data.environments.codes, data.y.take()[:, 0]
    # Data stored by column are sorted within spans only, or every block would read all of them.
    span = len(data) if X.by_row else max(size, 500 * len(masses))
    order = np.concatenate([np.argsort(codes[rows], kind="stable") + rows.start for rows in blocks(0, len(data), span)])

    def build(rows: Integers) -> RowBlock:
        design, present = np.ones((X.width + 1, len(rows))), codes[rows]
        X.take(rows, design[1:].T)
        design[1:] -= coordinates.mean[:-1, None]
        design[1:] /= coordinates.scale[:, None]
        edges = np.flatnonzero(np.concatenate([[True], present[1:] != present[:-1], [True]]))
        share = (1 if data.weights is None else data.weights[rows]) / mass[present]
        response = (y[rows] - coordinates.mean[-1] - coordinates.start @ design) / coordinates.unit
        return RowBlock(design, response, share, everywhere[present[edges[:-1]]], edges)

    parts = map_ranges(
        lambda start, stop: [build(order[rows]) for rows in blocks(start, stop, size)], len(data), X.width
    )
    return reduce(add, parts)


@dataclass(frozen=True)
class RiskSums:
    """RiskSums of the scores and their gradients in each of m environments. Those of different rows add."""

    risks: Floats  # (m,)
    squares: Floats  # (m,) mean squared score
    gradients: Floats  # (m, 2, p + 1), by the coefficients of the mean and of the log scale
    lowest: float  # the smallest log scale of any row

    def __add__(self, other: "RiskSums") -> "RiskSums":
        return RiskSums(
            risks=self.risks + other.risks,
            squares=self.squares + other.squares,
            gradients=self.gradients + other.gradients,
            lowest=min(self.lowest, other.lowest),
        )


def _score(block: RowBlock, rule: str, coef: Floats) -> tuple[Scored, Floats]:
    """Each row's score and log scale at coefficients (2, p + 1)."""
    mean, log_scale = coef @ block.design
    return gaussian(rule, block.response - mean, log_scale), log_scale


def _rows_and_width(parts: list[RowBlock]) -> tuple[int, int]:
    """The arguments that let `map_ranges` share blocks among threads."""
    return len(parts), sum(block.design.size for block in parts) // len(parts)


def _run_products(terms: Floats, block: RowBlock) -> Floats:
    """(runs, 2, p + 1): terms @ design.T over each run of rows."""
    if block.design.size < 1500 * len(block.environments):  # too short to be worth a BLAS call each
        return np.add.reduceat(terms[:, None] * block.design, block.edges[:-1], axis=2).transpose(2, 0, 1)
    return np.array([terms[:, a:b] @ block.design[:, a:b].T for a, b in pairwise(block.edges.tolist())])


def risk_sums(parts: list[RowBlock], rule: str, coef: Floats, count: int) -> RiskSums:
    """Sum the scores and their gradients at coefficients (2, p + 1), for each of `count` environments."""

    def over_blocks(start: int, stop: int) -> RiskSums:
        sums, gradients, lowest = np.zeros((2, count)), np.zeros((count, *coef.shape)), np.inf
        with np.errstate(all="ignore"):  # a trial step may overflow; the solver then takes a shorter one
            for block in parts[start:stop]:
                scored, log_scale = _score(block, rule, coef)
                terms = np.empty((4, len(log_scale)))
                for term, values in zip(terms, (*scored.first, scored.score), strict=False):
                    np.multiply(values, block.share, out=term)
                np.multiply(terms[2], scored.score, out=terms[3])
                np.add.at(sums.T, block.environments, np.add.reduceat(terms[2:], block.edges[:-1], axis=1).T)
                np.add.at(gradients, block.environments, _run_products(terms[:2], block))
                lowest = min(lowest, log_scale.min())
        return RiskSums(sums[0], sums[1], gradients, lowest)

    return reduce(add, map_ranges(over_blocks, *_rows_and_width(parts)))


def curvature(parts: list[RowBlock], rule: str, coef: Floats, weights: Floats) -> Floats:
    """Σ weightsₑ·(the Hessian of Rₑ), over the flattened coefficients."""

    def over_blocks(start: int, stop: int) -> Floats:
        total = np.zeros((3, coef.shape[1], coef.shape[1]))
        with np.errstate(all="ignore"):
            for block in parts[start:stop]:
                weight = block.share * np.repeat(weights[block.environments], np.diff(block.edges))
                scaled = np.empty_like(block.design)
                for matrix, second in zip(total, _score(block, rule, coef)[0].second(), strict=True):
                    matrix += np.multiply(block.design, second * weight, out=scaled) @ block.design.T
        return total

    means, mixed, scales = reduce(add, map_ranges(over_blocks, *_rows_and_width(parts)))
    return np.block([[means, mixed], [mixed, scales]])


def inverse_sizes(parts: list[RowBlock], count: int) -> Floats:
    """Σ share² by environment: one over its effective number of rows."""
    return sum(
        (totals(b.environments, np.add.reduceat(b.share**2, b.edges[:-1]), count) for b in parts), np.zeros(count)
    )
