"""Neural IPP as pure functions from data to frozen records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from causalshift.data.arrays import Floats, Integers, shares_by_code, totals
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Matrix
from causalshift.linear.grouping import moments_to_keep
from causalshift.neural.batches import Balancing
from causalshift.neural.ensemble import Ensemble, GeneratorFit
from causalshift.neural.ipp_start import pooled_start
from causalshift.neural.jobs import Monitor, side_by_side
from causalshift.neural.losses import ResponseLoss
from causalshift.neural.model import Effort
from causalshift.neural.network import Network, Singles
from causalshift.neural.sampling import Generated
from causalshift.neural.scaling import Scaling
from causalshift.neural.training import Recipe, steps_for, train
from causalshift.probabilistic.invariance import Invariance, choose_penalty, objective, welch_p_value
from causalshift.selection.folds import deal, random_ranks, sample_quota
from causalshift.selection.rule import HeldOutRisks

PENALTIES = np.array([0.0, 1, 3, 10, 30, 100])
_DRAWS = 32  # with fewer, the ratio and logarithm in SCRPS make the fitted spread too wide


@dataclass(frozen=True)
class Stage:
    """The members at one λ, with the environments' weights that each has reached."""

    recipe: Recipe
    members: list[Singles]
    importance: list[Floats]


class Trainer:
    """Holds standardised rows and the pooled fit, from which each path starts."""

    def __init__(self, data: Dataset, rule: str, effort: Effort) -> None:
        self._rule, self._effort = rule, effort
        self._columns, self._environments = data.columns, data.environments
        self._moments = moments_to_keep(data)
        self._weights = None if data.weights is None else data.weights.copy()
        inputs, outputs = Scaling.of(data.X), Scaling.of(data.y, robust=True)
        network = Network(data.X.width, 1, 2, effort.width, 16)
        self._ensemble = Ensemble(network, np.empty((0, network.size), np.float32), inputs, outputs)
        self._recipe = Recipe(
            ResponseLoss(network, _DRAWS, rule),
            (inputs.apply(data.X), outputs.apply(data.y)),
            effort.steps or steps_for(len(data), 1000),
            effort.rate,
            network.decays(1, 1),
            rows=128,
            block=16,
        )
        # Risks are reported on a sample of each environment.
        quota = sample_quota(len(self._environments.labels), 20_000)
        self._scored = np.flatnonzero(random_ranks(self._environments.codes, effort.rng) < quota)
        self._scored_X, self._scored_y = data.X.take(self._scored), data.y.take(self._scored)
        self._pooled = self._start(np.arange(len(data)))

    @property
    def unit(self) -> float:
        """λ's unit is 1 over this."""
        return (float(self._ensemble.outputs.scale[0]) or 1) if self._rule == "crps" else 1

    def _start(self, rows: Integers) -> Stage:
        codes = self._environments.codes
        recipe, fits = pooled_start(self._recipe, self._ensemble.network, rows, codes, self._weights, self._effort)
        members = [fits[i % len(fits)] for i in range(self._effort.members)]
        return Stage(recipe, members, [np.ones(len(self._environments.labels))] * len(members))

    def _climb(self, stage: Stage, rows: Integers, penalties: Sequence[float]) -> Iterator[Stage]:
        recipe = replace(stage.recipe, rate=self._effort.rate / 2)

        def member(
            penalty: float, start: Singles, importance: Floats, rng: np.random.Generator, monitor: Monitor
        ) -> tuple[Singles, Floats]:
            batches = Balancing(rows, self._environments.codes, self._weights, penalty * self.unit)
            batches.importance[:] = importance
            return train(recipe, start, batches, None, rng, monitor), batches.importance

        for penalty in penalties:
            starts = zip(stage.members, stage.importance, self._effort.streams(len(stage.members)), strict=True)
            jobs = [partial(member, penalty, *start) for start in starts]
            results = side_by_side(f"λ = {penalty:g}", jobs, len(jobs) * recipe.steps, self._effort.verbose)
            stage = Stage(recipe, [result[0] for result in results], [result[1] for result in results])
            yield stage

    def _record(self, stage: Stage, penalty: float) -> GeneratorFit:
        ensemble = replace(self._ensemble, members=np.array(stage.members))
        scores = Generated(ensemble, Matrix((self._scored_X,), len(self._scored)), flat=True).score(
            self._scored_y, self._rule
        )
        codes = self._environments.codes[self._scored]
        share = shares_by_code(codes, None if self._weights is None else self._weights[self._scored])
        risks = totals(codes, share * scores)
        p_value = welch_p_value(risks, totals(codes, share * (scores - risks[codes]) ** 2), 1 / totals(codes, share**2))
        invariance = Invariance(penalty, risks, objective(risks, penalty), p_value)
        return GeneratorFit(self._columns, self._environments.rows, self._moments, ensemble, invariance=invariance)

    def path(self, rising: Sequence[float]) -> Iterator[GeneratorFit]:
        return map(self._record, self._climb(self._pooled, np.arange(len(self._environments.codes)), rising), rising)

    def auto(self) -> GeneratorFit:
        grid, fits = (PENALTIES / self.unit).tolist(), dict[float, GeneratorFit]()

        def p_values() -> Iterator[tuple[float, float]]:
            for penalty, fit in zip(grid, self.path(grid), strict=True):
                fits[penalty] = fit
                yield penalty, _invariance(fit).p_value

        penalty, held_out = choose_penalty(p_values(), len(self._environments.labels), partial(self._held_out, grid))
        fit = fits.get(penalty) or next(self.path([penalty]))
        return replace(fit, invariance=replace(_invariance(fit), held_out=held_out))

    def _held_out(self, grid: list[float]) -> HeldOutRisks:
        labels = self._environments.labels
        risks = np.empty((len(labels), len(grid)))
        for fold in deal(np.arange(len(labels)), _invariance(self._record(self._pooled, 0)).risks, 3):
            rows = np.flatnonzero(~np.isin(self._environments.codes, fold))
            for j, stage in enumerate(self._climb(self._start(rows), rows, grid)):
                risks[fold, j] = _invariance(self._record(stage, grid[j])).risks[fold]
        return HeldOutRisks(np.array(grid), labels, risks, neutral=0.0)


def _invariance(fit: GeneratorFit) -> Invariance:
    assert fit.invariance is not None
    return fit.invariance
