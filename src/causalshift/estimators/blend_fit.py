"""A blend from its training rows: members, then weights, then calibration, all from one cross-fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalshift.adaptation.summary import HeldOutSummary, calibrate_and_summarise
from causalshift.base.arrays import Floats, Integers, shares_by_code
from causalshift.base.labels import Label, find_label
from causalshift.base.threads import serial_blas, thread_count
from causalshift.blend.all_rows import AllRows, LinearRefit, in_units, regrow_trees
from causalshift.blend.base_learners import BaseLearners
from causalshift.blend.expansions import Expanded, learn_expansions
from causalshift.blend.linear_members import Candidate, LinearMembers
from causalshift.blend.members import average, mix
from causalshift.blend.mixture import Mixture
from causalshift.blend.stacking import Stacking
from causalshift.calibration.drift import follow_drift, recent_offset
from causalshift.calibration.model import Calibration
from causalshift.data.dataset import Dataset
from causalshift.data.inventory import Inventory
from causalshift.data.partitions import Whole
from causalshift.data.protocols import Outcome
from causalshift.data.schema import Columns
from causalshift.models.linear.statistics import TrainingStatistics, statistics_of
from causalshift.outcomes.bounds import Bounds, find_bounds
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.validation.cross_fit import CrossFit
from causalshift.validation.folds import even_sample
from causalshift.validation.held_out import HeldOut
from causalshift.validation.plan import FOLDS, Fold, FoldPlan

_SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_SAMPLE = 40_000, 20_000_000, 2_000
_MOST_WHOLE, _CROSSED_ROWS = 150_000, 100_000
_LEAST_CAP = 500  # rows that an environment counts for, however much it dwarfs the others


@dataclass(frozen=True)
class BlendSettings:
    """The checked settings of a blend."""

    outcome: Outcome
    shift: float
    reference: Label | None
    guarantee: str
    seed: int
    bounds: Any  # as the user gave them


@dataclass(frozen=True)
class BlendFit:
    """The result of a fit."""

    columns: Columns
    rows: dict[Label, int]
    mixture: Mixture
    weights: dict[str, float]  # of every member that was tried, by name
    reference: Label | None
    ordered: bool
    drift: Floats | None  # (s,) added to the raw scores
    calibration: Calibration
    summary: HeldOutSummary | None
    statistics: TrainingStatistics


def fit_blend(given: Dataset, settings: BlendSettings, everything: AllRows | None = None) -> tuple[BlendFit, CrossFit]:
    """The blend, and held-out means (r, k) from members and weights that did not see the row's environment.

    If the rows `given` are a sample, `everything` holds all. Of many rows, a sample is cross-fitted.
    """
    outcome, labels, rng = settings.outcome, given.environments.labels, np.random.default_rng(settings.seed)
    reference = None if settings.reference is None else labels[find_label(settings.reference, labels, "reference")]
    everything = everything or AllRows(Whole(given), Inventory(given.columns, given.environments.rows))
    masses, given = given.masses(), _with_own_weights(given, everything.inventory)
    crossed = cross_fitted_rows(given, rng)
    data, y = given if len(crossed) == len(given) else given.subset(crossed), given.y.take()
    units = response_units(y) if outcome == CONTINUOUS else np.ones(y.shape[1])
    bounds = find_bounds(settings.bounds, outcome, y)
    training, folds = _as_trained(data, units), _folds(data, reference, rng)
    wanted = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // data.X.width), _LEAST_SAMPLE)
    sampled = even_sample(data.environments, wanted, rng)  # for the linear members and the weights
    sample = training.subset(sampled)
    # The mean of the fold fits is steadier than one fit to all rows, unless each fold lacks much of what matters.
    ordered, refit = data.time_order is not None, data.time_order is not None or len(labels) <= FOLDS
    threads = thread_count()
    with serial_blas:
        bases = learn_expansions(sample, rng)
        linear = LinearMembers(sample, Expanded(bases, sample.X), [fold.within(sampled) for fold in folds], refit)
        candidates = BaseLearners(
            training,
            outcome,
            folds,
            linear,
            shift=settings.shift,
            reference=reference,
            seed=settings.seed,
            threads=threads,
        )
        found = candidates.candidates()
        by_fold = [
            Mixture(bases, [each.fits[place] for each in found], np.empty(0), units) for place in range(len(folds))
        ]
        table = _Table.of(data, by_fold, [sampled[fold.rows] for fold in linear.folds], reference, bounds)
        weights, fold_weights = table.weights(outcome, settings.shift, found)

        shares = _fit_shares(len(folds), ordered=ordered, refit=refit)
        members = [average([each.fits[i] for i in np.flatnonzero(shares)], shares[shares > 0]) for each in found]
        if len(sample) < everything.inventory.total:
            lines = LinearRefit(everything, sample.masses() / masses, units, bases, outcome, reference=reference)
            for i in np.flatnonzero(weights):
                members[i] = lines.member(found[i], members[i])
        if len(data) < len(given):
            growth = len(given) / len(data)
            members, weights = regrow_trees(found, members, weights, _as_trained(given, units), bases, growth=growth)
        mixture = Mixture(bases, [members[i] for i in np.flatnonzero(weights)], weights[weights > 0], units)
        rows, held_out = table.held_out(fold_weights)
        drift = None
        if ordered:
            fits = [replace(each, weights=own) for each, own in zip(by_fold, fold_weights, strict=True)]
            offsets = [
                _recent(data, outcome, fold.training, fit, bounds) for fold, fit in zip(folds, fits, strict=True)
            ]
            held_out, share = follow_drift(outcome, held_out, np.array(offsets)[held_out.periods])
            drift = share * _recent(data, outcome, np.arange(len(data)), mixture, bounds)
    calibration, summary = calibrate_and_summarise(held_out, outcome, bounds, settings.guarantee)
    fit = BlendFit(
        columns=data.columns,
        rows=everything.inventory.rows,
        mixture=mixture,
        weights={each.name: float(weight) for each, weight in zip(found, weights, strict=True)},
        reference=reference,
        ordered=ordered,
        drift=drift,
        calibration=calibration,
        summary=summary,
        statistics=statistics_of(given),
    )
    return fit, CrossFit(crossed[rows], held_out.mean / data.subset(rows).expected(np.ones((len(rows), 1))))


def cross_fitted_rows(data: Dataset, rng: np.random.Generator) -> Integers:
    """The positions of the rows to cross-fit on: all, or as many from each environment."""
    return even_sample(data.environments, len(data) if len(data) <= _MOST_WHOLE else _CROSSED_ROWS, rng)


def _with_own_weights(sample: Dataset, inventory: Inventory) -> Dataset:
    """A sample without the factors by which it stands for all rows, so that a small environment is not made light."""
    if sample.weights is None or len(sample) == inventory.total:
        return sample
    rates = sample.environments.counts / np.array(list(inventory.rows.values()))
    return replace(sample, weights=sample.weights * rates[sample.environments.codes])


def _as_trained(data: Dataset, units: Floats) -> Dataset:
    return replace(in_units(data, units), weights=_balanced(data))


def response_units(y: Floats) -> Floats:
    """What y (n, k) is divided by, so that several responses count alike. One response stays as it is."""
    spread = y.std(axis=0)
    return np.where((spread > 0) & (y.shape[1] > 1), spread, 1.0)


@dataclass(frozen=True)
class _Table:
    """Each member's predictions for the held-out rows."""

    rows: Integers  # their positions in the training data
    data: Dataset  # those rows
    folds: Integers  # (r,) the fold of each
    predictions: Floats  # (r, k, M), at each row's exposure and in `units`
    units: Floats
    reference: Label | None

    @classmethod
    def of(
        cls, data: Dataset, by_fold: list[Mixture], held: list[Integers], reference: Label | None, bounds: Bounds
    ) -> "_Table":
        rows = np.concatenate(held)
        means = np.concatenate(
            [each.by_member(data.X.subset(own), bounds) for each, own in zip(by_fold, held, strict=True)]
        )
        if data.exposure is not None:
            means *= data.exposure[rows, None, None]
        folds = np.repeat(np.arange(len(held)), list(map(len, held)))
        return cls(rows, data.subset(rows), folds, means, by_fold[0].units, reference)

    def weights(self, outcome: Outcome, shift: float, members: list[Candidate]) -> tuple[Floats, list[Floats]]:
        """The weights from all environments, and for each fold those from the other folds' environments."""
        environments = self.data.environments
        codes = environments.codes
        reference = environments.labels.index(self.reference) if self.reference in environments.labels else None
        shares = shares_by_code(codes, self.data.weights)
        y = self.data.y.take() / self.units
        guarded = np.array([each.guarded for each in members])
        trees = np.array([each.fits[0].forest is not None for each in members])
        mixing = Stacking(
            outcome, y, self.predictions, codes, shares, shift=shift, reference=reference, guarded=guarded, trees=trees
        )
        every = np.arange(len(environments.labels))
        others = [~np.isin(every, codes[self.folds == fold]) for fold in range(self.folds.max() + 1)]
        return mixing.weights(), list(map(mixing.weights, others))

    def held_out(self, fold_weights: list[Floats]) -> tuple[Integers, HeldOut]:
        """The rows that stand for new environments, and their mixed predictions."""
        mixed = [
            mix(self.predictions[self.folds == fold] * self.units[:, None], weights)
            for fold, weights in enumerate(fold_weights)
        ]
        mean, spread = np.concatenate(mixed, axis=1)
        environments = self.data.environments
        new = np.flatnonzero(np.array([label != self.reference for label in environments.labels])[environments.codes])
        return self.rows[new], HeldOut.of(self.data.subset(new), mean[new], spread[new], self.folds[new])


def _folds(data: Dataset, reference: Label | None, rng: np.random.Generator) -> list[Fold]:
    """Folds of environments. Each also holds out a quarter of the reference's rows, which tell its risk."""
    folds = FoldPlan.of_rows(data, keep=[reference]).folds(data.environments)
    if reference is None:
        return folds
    rows = Fold.of(data.environments, [reference]).rows
    if len(rows) < 2:
        return folds
    parts = np.array_split(rng.permutation(rows), FOLDS)
    return [replace(fold, rows=np.sort(np.append(fold.rows, part))) for fold, part in zip(folds, parts, strict=False)]


def _balanced(data: Dataset) -> Floats | None:
    """The rows' weights, with an environment that outweighs all the others together cut down to the second largest."""
    masses = data.masses()
    largest = int(masses.argmax())
    cap = max(np.sort(masses)[-2], masses[largest] * _LEAST_CAP / data.environments.counts[largest])
    if len(masses) < 3 or masses[largest] <= max(masses.sum() / 2, cap):
        return data.weights
    factors = np.where(data.environments.codes == largest, cap / masses[largest], 1.0)
    return factors if data.weights is None else factors * data.weights


def _fit_shares(folds: int, *, ordered: bool, refit: bool) -> Floats:
    """The share in the final member of each fold's fit, and then of the fit to all rows if there is one."""
    if not refit:
        return np.full(folds, 1 / folds)
    whole = 1 if ordered or folds < 3 else 0.5
    return np.append(np.full(folds, (1 - whole) / folds), whole)


def _recent(data: Dataset, outcome: Outcome, training: Integers, mixture: Mixture, bounds: Bounds) -> Floats:
    return recent_offset(data, outcome, training, lambda rows: mixture.predict(data.X.subset(rows), bounds)[0])
