"""What every base learner is given: the rows, their folds, and the blend's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.labels import Label
from causalshift.blend.all_rows import AllRows, LinearRefit, in_units
from causalshift.blend.expansions import Expanded, Expansions, learn_expansions
from causalshift.data.dataset import Dataset
from causalshift.data.inventory import Inventory
from causalshift.data.partitions import Whole
from causalshift.data.protocols import Model, Outcome
from causalshift.data.sampling import even_sample
from causalshift.models.trees.problem import TreeProblem
from causalshift.numerics.novelty import Novelty
from causalshift.stability.disturbance import Disturbance, find_disturbance
from causalshift.validation.plan import FOLDS, Fold, FoldPlan, with_seen_rows

_SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_SAMPLE = 40_000, 20_000_000, 2_000
_MOST_WHOLE, _CROSSED_ROWS = 150_000, 100_000
ENOUGH_ENVIRONMENTS = 10  # to hold out, from which rows of the seen ones add nothing to what they tell
_SEEN_IF_DISTURBED = 0.12  # the least share of a fold's training rows on which amplified disturbances are tried
_STRONGEST = 4  # times its own size, up to which a disturbance is amplified in training
_MOST_AVERAGED = 10  # fold fits in a final member; more are nearly alike, and only make it large and slow
_LEAST_CAP = 500  # rows that an environment counts for, however much it dwarfs the others


@dataclass(frozen=True)
class BlendSettings:
    """The checked settings of a blend."""

    outcome: Outcome
    shift: float
    reference: Label | None
    seed: int
    extra: Mapping[str, Model] = field(default_factory=dict)


@dataclass(frozen=True)
class Training:
    """The rows of a blend, in three sizes. Of a small table they are all the same.

    Attributes
    ----------
    settings : BlendSettings
    everything : AllRows
        Every row, in parts that may lie in files or on workers.
    given : Dataset
        The rows in memory, with the user's own y and weights.
    crossed : ndarray of positions in `given`
        The rows that are cross-fitted. They are `rows`, and as the members see them, `data`.
    sampled : ndarray of positions in `data`
        The rows that are few enough to be made dense, and on which the members are weighed. They are `sample`.
    folds : list of Fold
        Of `data`.
    units : ndarray of shape (k,)
        What y is divided by in `data`.
    expansions : Expansions
    factors : ndarray of shape (m,)
        What turns each environment's weight in `everything` into that in `sample`.
    whole_share : float
        The share in a final member of a fit to all of `data`. The fold fits have the rest.
    seen_odds : float
        How much the folds' rows of seen environments count, against those of the held-out ones.
    disturbance : Disturbance or None
        Of `data`, if some of its predictors are unstable.
    """

    settings: BlendSettings
    everything: AllRows
    given: Dataset
    crossed: Integers
    data: Dataset
    sampled: Integers
    folds: list[Fold]
    units: Floats
    expansions: Expansions
    factors: Floats
    whole_share: float
    seen_odds: float
    disturbance: Disturbance | None

    @classmethod
    def of(cls, given: Dataset, everything: AllRows, plan: FoldPlan, settings: BlendSettings) -> "Training":
        """Sample and fold the rows `given`, which may be a sample of `everything`."""
        rng, masses = np.random.default_rng(settings.seed), given.masses()
        given = _with_own_weights(given, everything.inventory)
        crossed = cross_fitted_rows(given, rng)
        units = response_units(given.y.take(), settings.outcome)
        data = _as_trained(given if len(crossed) == len(given) else given.subset(crossed), units)
        disturbance = find_disturbance(data, settings.outcome, settings.reference)
        seen_odds = max(ENOUGH_ENVIRONMENTS / len(plan.held_out) - 1, 0) / 2
        seen_share = max(seen_odds / (1 + seen_odds) / 4, 0 if disturbance is None else _SEEN_IF_DISTURBED)
        folds = with_seen_rows(plan.folds(data.environments), seen_share, seen_odds, rng)
        wanted = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // data.X.width), _LEAST_SAMPLE)
        sampled = even_sample(data.environments, wanted, rng)
        sample = data.subset(sampled)
        expansions, factors = learn_expansions(sample, rng), sample.masses() / masses
        return cls(
            settings,
            everything,
            given,
            crossed,
            data,
            sampled,
            folds,
            units,
            expansions,
            factors,
            _whole_share(data, folds),
            seen_odds,
            disturbance,
        )

    @property
    def outcome(self) -> Outcome:
        """The kind of response."""
        return self.settings.outcome

    @cached_property
    def rows(self) -> Dataset:
        """The rows of `data`, with the user's own y and weights."""
        return self.given if len(self.crossed) == len(self.given) else self.given.subset(self.crossed)

    @cached_property
    def sample(self) -> Dataset:
        """The rows of `data` that are `sampled`."""
        return self.data.subset(self.sampled)

    @cached_property
    def sample_folds(self) -> list[Fold]:
        """The folds of `sample`."""
        return [fold.within(self.sampled) for fold in self.folds]

    @cached_property
    def expanded(self) -> Expanded:
        """`sample` in each basis."""
        return Expanded(self.expansions, self.sample.X)

    @cached_property
    def problem(self) -> TreeProblem:
        """`data`, binned once for all trees."""
        return TreeProblem.of(self.data, self.outcome)

    @cached_property
    def log_link(self) -> bool:
        """Whether y is a measurement that could be a product of its causes."""
        y = self.data.y.take()
        return self.outcome.quadratic and y.shape[1] == 1 and bool(y.min() >= 0 and y.any())

    @property
    def refits(self) -> bool:
        """Whether members are also fitted to all of `data`."""
        return self.whole_share > 0

    @property
    def shares(self) -> Floats:
        """The share in a final member of each fold's fit, and then of the fit to all of `data` if there is one."""
        by_fold = np.full(len(self.folds), (1 - self.whole_share) / len(self.folds))
        return np.append(by_fold, self.whole_share) if self.refits else by_fold

    @cached_property
    def linear_refit(self) -> LinearRefit | None:
        """What fits linear members to `everything`, if that is more than `sample`."""
        if len(self.sample) == self.everything.inventory.total:
            return None
        reference = self.settings.reference
        return LinearRefit(self.everything, self.factors, self.units, self.expansions, self.outcome, reference)

    @cached_property
    def novelty(self) -> Novelty:
        """The distance from the training rows: in the stable columns, and from undisturbed values in the others."""
        X, features, y = self.sample.X, self.data.columns.features, self.sample.y.take()
        if (disturbance := self.disturbance) is None:
            return Novelty.fit(X, features, y)
        undisturbed = disturbance.replaced(self.data, self.sampled, disturbance.undisturbed[self.sampled])
        return Novelty.fit(undisturbed, features, y, disturbance.positions)

    @cached_property
    def amplified(self) -> "Training | None":
        """The training on `data` alone, with most rows' disturbances amplified; None if there are none."""
        if self.disturbance is None:
            return None
        rng, rows = np.random.default_rng(self.settings.seed), np.arange(len(self.data))
        strongest = max(_STRONGEST, 2 * np.sqrt(self.settings.shift))
        strengths = np.maximum(rng.uniform(0, strongest, len(rows)), 1)
        data = replace(self.data, X=self.disturbance.amplified(self.data, rows, strengths, rng))
        # A held-out environment may show a kind of disturbance that the fit could not learn, so seen rows decide, and
        # only a fit to all rows has learnt every kind.
        folds = [replace(fold, seen_weight=1e6) for fold in self.folds]
        everything = AllRows(Whole(data), Inventory(data.columns, data.environments.rows))
        factors = self.sample.masses() / data.masses()
        units = np.ones(len(self.units))
        return replace(
            self,
            everything=everything,
            given=data,
            crossed=rows,
            data=data,
            folds=folds,
            factors=factors,
            whole_share=1,
            units=units,
        )

    def given_as_trained(self) -> Dataset:
        """All rows in memory, in the units and with the weights of `data`."""
        return _as_trained(self.given, self.units)


def cross_fitted_rows(data: Dataset, rng: np.random.Generator) -> Integers:
    """The positions of the rows to cross-fit on: all, or as many from each environment."""
    return even_sample(data.environments, len(data) if len(data) <= _MOST_WHOLE else _CROSSED_ROWS, rng)


def response_units(y: Floats, outcome: Outcome) -> Floats:
    """What y (n, k) is divided by, so that several measurements count alike. Any other y stays as it is."""
    if not outcome.quadratic or y.shape[1] == 1:
        return np.ones(y.shape[1])
    spread = y.std(axis=0)
    return np.where(spread > 0, spread, 1.0)


def _whole_share(data: Dataset, folds: list[Fold]) -> float:
    """The mean of the fold fits is steadier than one fit to all rows, unless each fold lacks much of what matters."""
    if data.time_order is not None or not 3 <= len(folds) <= _MOST_AVERAGED:
        return 1
    return 0.5 if len(data.environments.labels) <= FOLDS else 0


def _with_own_weights(sample: Dataset, inventory: Inventory) -> Dataset:
    """A sample without the factors by which it stands for all rows, so that a small environment is not made light."""
    if sample.weights is None or len(sample) == inventory.total:
        return sample
    rates = sample.environments.counts / np.array(list(inventory.rows.values()))
    return replace(sample, weights=sample.weights * rates[sample.environments.codes])


def _as_trained(data: Dataset, units: Floats) -> Dataset:
    return replace(in_units(data, units), weights=_balanced(data))


def _balanced(data: Dataset) -> Floats | None:
    """The rows' weights, with an environment that outweighs all the others together cut down to the second largest."""
    masses = data.masses()
    largest = int(masses.argmax())
    cap = max(np.sort(masses)[-2], masses[largest] * _LEAST_CAP / data.environments.counts[largest])
    if len(masses) < 3 or masses[largest] <= max(masses.sum() / 2, cap):
        return data.weights
    factors = np.where(data.environments.codes == largest, cap / masses[largest], 1.0)
    return factors if data.weights is None else factors * data.weights
