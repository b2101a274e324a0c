"""Neural IPP, from data to frozen records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from causalshift.base.arrays import Floats, Integers, effective_rows, shares_by_code, totals
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Matrix
from causalshift.data.sampling import FEWEST_SAMPLED, even_sample
from causalshift.models.ipp.invariance import Invariance, choose_penalty, objective, welch_p_value
from causalshift.models.ipp.invariant_model import PathPoint
from causalshift.models.linear.grouping import moments_to_keep
from causalshift.models.linear.statistics import TrainingStatistics
from causalshift.models.neural.batches import BalancedBatches
from causalshift.models.neural.ensemble import Ensemble
from causalshift.models.neural.ipp_start import pooled_start
from causalshift.models.neural.jobs import Monitor, side_by_side
from causalshift.models.neural.losses import ResponseLoss
from causalshift.models.neural.network import Network, Singles
from causalshift.models.neural.records import NeuralIPPFit
from causalshift.models.neural.sampling import Generated
from causalshift.models.neural.scaling import Scaling
from causalshift.models.neural.settings import TrainingSettings
from causalshift.models.neural.training import Recipe, train
from causalshift.numerics.whitening import whiten
from causalshift.validation.hold_out import hold_out
from causalshift.validation.plan import Fold, FoldPlan
from causalshift.validation.rule import HeldOutRisks

PENALTIES = np.array([0.0, 1, 3, 10, 30, 100])
_DRAWS = 32  # with fewer, the ratio and logarithm in SCRPS make the fitted spread too wide
_SCORED_ROWS = 20_000


class _Member(NamedTuple):
    weights: Singles
    importance: Floats  # the weight that each environment's risk has reached


@dataclass(frozen=True)
class _Stage:
    """The members at one λ, and the recipe that trained them."""

    recipe: Recipe
    members: list[_Member]


class _ScoredFit(NamedTuple):
    fit: NeuralIPPFit
    means: Floats  # predicted for the scored rows


class Trainer:
    """Holds the standardised rows and the pooled fit, from which the fit at any λ starts.

    Risks are reported on a sample of each environment, which is called the scored rows.
    """

    def __init__(self, data: Dataset, rule: str, settings: TrainingSettings) -> None:
        self._rule, self._settings = rule, settings
        self._columns, self._environments = data.columns, data.environments
        self._time_order = data.time_order
        self._statistics = TrainingStatistics(moments_to_keep(data))
        self._weights = None if data.weights is None else data.weights.copy()
        self._inputs, self._outputs = Scaling.of(data.X), Scaling.of(data.y, robust=True)
        self._network = Network(inputs=data.X.width, outputs=1, noise=2, trunk=settings.width, head=16)
        self._recipe = Recipe(
            loss=ResponseLoss(self._network, draws=_DRAWS, rule=rule),
            arrays=(self._inputs.apply(data.X), self._outputs.apply(data.y)),
            steps=settings.step_count(len(data), usual=1000),
            learning_rate=settings.learning_rate,
            decay=self._network.decays(additive=1, interacting=1),
            batch_size=128,
            block_steps=16,
        )
        # The CRPS has the units of y, and so its λ has their inverse.
        self._risk_unit = (float(self._outputs.scale[0]) or 1) if rule == "crps" else 1

        scored = even_sample(self._environments, _SCORED_ROWS, settings.rng, FEWEST_SAMPLED)
        self._scored_X, self._scored_y = data.X.take(scored), data.y.take(scored)
        self._scored_codes = self._environments.codes[scored]
        self._scored_weights = None if self._weights is None else self._weights[scored]
        self._pooled = self._pooled_stage(np.arange(len(data)))

    def fit_at(self, penalty: float) -> NeuralIPPFit:
        """The fit at one λ."""
        return next(self._scored_fits([penalty])).fit

    def fit_path(self, rising: Sequence[float]) -> list[PathPoint[NeuralIPPFit]]:
        """The fit at each of some rising λ, with the least-squares line through its means on the scored rows."""
        scored = list(self._scored_fits(rising))
        means = np.column_stack([each.means for each in scored])
        slopes, intercepts = _least_squares_lines(self._scored_X, means, self._scored_weights)
        return [PathPoint(each.fit, slopes[:, [j]], intercepts[[j]]) for j, each in enumerate(scored)]

    def fit_auto(self) -> NeuralIPPFit:
        """The fit at the λ that `choose_penalty` takes from `PENALTIES`."""
        grid = (PENALTIES / self._risk_unit).tolist()
        fits: dict[float, NeuralIPPFit] = {}

        def p_values() -> Iterator[tuple[float, float]]:
            for penalty, scored in zip(grid, self._scored_fits(grid), strict=True):
                fits[penalty] = scored.fit
                yield penalty, scored.fit.invariance.p_value

        penalty, held_out = choose_penalty(p_values(), partial(self._held_out, grid))
        fit = fits[penalty] if penalty in fits else self.fit_at(penalty)
        return replace(fit, invariance=replace(fit.invariance, held_out=held_out))

    def _scored_fits(self, rising: Sequence[float]) -> Iterator[_ScoredFit]:
        """Train on all rows at each λ in turn, and no further than the result is read."""
        all_rows = np.arange(len(self._environments.codes))
        return map(self._score, self._climb(self._pooled, all_rows, rising), rising)

    def _held_out(self, grid: list[float]) -> HeldOutRisks | None:
        """Each environment's risk at each λ, under a fit that left its fold out."""

        def path(fold: Fold) -> Iterator[Floats]:
            rows = np.flatnonzero(np.isin(self._environments.codes, fold.training))
            for penalty, stage in zip(grid, self._climb(self._pooled_stage(rows), rows, grid), strict=True):
                yield self._score(stage, penalty).fit.invariance.risks[fold.rows]

        labels, risks = self._environments.labels, self._score(self._pooled, 0).fit.invariance.risks
        plan = FoldPlan.of(dict(zip(labels, risks.tolist(), strict=True)), time_order=self._time_order)
        return hold_out(plan, labels, np.array(grid), path, neutral=0.0)

    def _pooled_stage(self, rows: Integers) -> _Stage:
        """The members trained on these rows with all environments counting equally."""
        recipe, fits = pooled_start(
            self._recipe,
            self._network,
            self._settings,
            rows=rows,
            environments=self._environments,
            time_order=self._time_order,
            weights=self._weights,
        )
        equal = np.ones(len(self._environments.labels))
        return _Stage(recipe, [_Member(fits[i % len(fits)], equal) for i in range(self._settings.members)])

    def _climb(self, stage: _Stage, rows: Integers, penalties: Sequence[float]) -> Iterator[_Stage]:
        """Train on these rows at each λ, going on from the stage before."""
        recipe = replace(stage.recipe, learning_rate=self._settings.learning_rate / 2)

        def train_member(penalty: float, start: _Member, rng: np.random.Generator, monitor: Monitor) -> _Member:
            batches = BalancedBatches(rows, self._environments.codes, self._weights, penalty * self._risk_unit)
            batches.importance[:] = start.importance
            weights = train(recipe, start.weights, batches, rng, monitor)
            return _Member(weights, batches.importance)

        for penalty in penalties:
            starts = zip(stage.members, self._settings.streams(len(stage.members)), strict=True)
            jobs = [partial(train_member, penalty, member, rng) for member, rng in starts]
            steps = len(jobs) * recipe.steps
            stage = _Stage(recipe, side_by_side(f"λ = {penalty:g}", jobs, steps=steps, verbose=self._settings.verbose))
            yield stage

    def _score(self, stage: _Stage, penalty: float) -> _ScoredFit:
        """Turn a stage into a fit, by scoring its ensemble on the scored rows."""
        weights = np.array([member.weights for member in stage.members])
        ensemble = Ensemble(self._network, weights, self._inputs, self._outputs)
        predicted = Generated(ensemble, self._inputs.apply(Matrix((self._scored_X,), len(self._scored_X))), flat=True)
        scores, means = predicted.score_and_mean(self._scored_y, self._rule)

        codes = self._scored_codes
        share = shares_by_code(codes, self._scored_weights)
        risks = totals(codes, share * scores)
        variances = totals(codes, share * (scores - risks[codes]) ** 2)
        p_value = welch_p_value(risks, variances, sizes=effective_rows(codes, share))
        fit = NeuralIPPFit(
            columns=self._columns,
            rows=self._environments.rows,
            statistics=self._statistics,
            ensemble=ensemble,
            invariance=Invariance(penalty, risks, objective(risks, penalty), p_value),
        )
        return _ScoredFit(fit, means)


def _least_squares_lines(X: Floats, targets: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The slopes (p, v) and intercepts (v,) of each column of `targets` (n, v) on X (n, p).

    Collinear columns share their slope, and a constant one gets 0.
    """
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
    center, level = shares @ X, shares @ targets
    root = np.sqrt(shares)[:, None]
    centred = (X - center) * root
    covariance = centred.T @ centred
    basis = whiten(covariance, use=np.ptp(X, axis=0) > 0)
    slopes = basis @ (basis.T @ (centred.T @ ((targets - level) * root)))
    return slopes, level - center @ slopes
