"""Neural IPP as pure functions from data to frozen records."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from causalshift.data.arrays import Floats, Integers, totals
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Matrix
from causalshift.linear.grouping import moments_to_keep
from causalshift.neural.ensemble import Ensemble, GeneratorFit
from causalshift.neural.losses import ResponseLoss
from causalshift.neural.model import Effort
from causalshift.neural.network import Network, Singles
from causalshift.neural.sampling import Generated
from causalshift.neural.scaling import Scaling
from causalshift.neural.training import Batches, Monitor, Recipe, Validation, side_by_side, steps_for, train
from causalshift.probabilistic.invariance import Invariance, choose_penalty, objective, risk_weights, welch_p_value
from causalshift.selection.folds import FEWEST_HELD_OUT, deal, random_ranks, sample_quota
from causalshift.selection.rule import HeldOutRisks

PENALTIES = np.array([0.0, 1, 3, 10, 30, 100])
_DRAWS = 32  # with fewer, the ratio and logarithm in SCRPS make the fitted spread too wide
_DECAYS = (0.1, 1, 3, 10)
_TRACKING = 2.0  # how far one block's gap in risk moves an environment's weight


class Balancing(Batches):
    """Gives every environment an equal part of each batch, and weighs it by the objective's derivative.

    The variance of one batch's risks is mostly noise, and would overstate the penalty. The weights follow
    running risks instead, more slowly the larger λ is.
    """

    def __init__(self, rows: Integers, codes: Integers, weights: Floats | None, penalty: float = 0.0) -> None:
        self._codes, self._penalty = codes, penalty
        super().__init__(
            rows[np.argsort(codes[rows], kind="stable")], np.ones(len(codes)) if weights is None else weights
        )
        self._present, starts = np.unique(codes[self.rows], return_index=True)
        assert self._cumulative is not None
        self._edges = np.append(0, self._cumulative)[np.append(starts, len(rows))]
        self.importance = np.ones(int(codes.max()) + 1)

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> tuple[Integers, Singles]:
        assert self._cumulative is not None
        turn = np.resize(rng.permutation(len(self._present)), shape)
        points = self._edges[turn] + rng.random(shape) * np.diff(self._edges)[turn]
        rows = self.rows[np.minimum(np.searchsorted(self._cumulative, points, "right"), len(self.rows) - 1)]
        return rows, self.importance[self._codes[rows]].astype(np.float32)

    def observe(self, rows: Integers, losses: np.ndarray) -> None:
        codes = self._codes[rows.ravel()]
        counts = totals(codes, None)
        seen = np.flatnonzero(counts)
        risks = totals(codes, losses.ravel())[seen] / counts[seen]
        pace = min(0.3, _TRACKING / (1 + 2 * self._penalty)) * min(1, np.sqrt(counts[seen].mean() / 100))
        self.importance[seen] += pace * (len(seen) * risk_weights(risks, self._penalty) - self.importance[seen])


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
        return float(self._ensemble.outputs.scale[0]) or 1 if self._rule == "crps" else 1

    def _streams(self, count: int) -> list[np.random.Generator]:
        """The same streams on every call, so that `path` repeats itself."""
        return copy.deepcopy(self._effort.rng).spawn(count)

    def _start(self, rows: Integers) -> Stage:
        """A pooled fit, with the strongest weight decay that validates within two standard errors of the best.

        Without decay a network makes risks equal by memorising the small environments. Stopping early is no
        guard once λ > 0, since a few validation rows cannot estimate a variance of risks.
        """
        codes, network, rng = self._environments.codes, self._ensemble.network, self._streams(1)[0]
        splits = self._splits(rows, rng)
        start = network.initial(rng)
        network.parts(network.unpack(start)["context_bias"])[2][:, 0] = 0.7
        recipes = [replace(self._recipe, decay=network.decays(decay, decay, decay)) for decay in _DECAYS]
        steps = -(-self._recipe.steps // len(splits))
        jobs = [
            partial(train, replace(recipe, steps=steps), start, Balancing(kept, codes, self._weights), None, stream)
            for recipe in recipes
            for (kept, _), stream in zip(splits, self._streams(len(splits)), strict=True)
        ]
        trained = np.reshape(
            side_by_side("Pooled fit", jobs, len(jobs) * steps, self._effort.verbose), (len(recipes), len(splits), -1)
        )
        losses = [
            np.concatenate(
                [held.losses(self._recipe, weights) for (_, held), weights in zip(splits, fits, strict=True)]
            )
            for fits in trained
        ]
        joined = Validation(
            np.concatenate([held.rows for _, held in splits]),
            np.concatenate([held.weights for _, held in splits]) / len(splits),
        )
        best = min(losses, key=lambda each: float(joined.weights @ each))
        excesses = [joined.excess(each, best) for each in losses]
        chosen = max(i for i, (excess, error) in enumerate(excesses) if excess <= 2 * error)
        members = [trained[chosen, i % len(splits)] for i in range(self._effort.members)]
        return Stage(recipes[chosen], members, [np.ones(len(self._environments.labels))] * len(members))

    def _splits(self, rows: Integers, rng: np.random.Generator) -> list[tuple[Integers, Validation]]:
        """Two folds of environments, the largest always training; or, with too few, some rows of each."""
        codes = self._environments.codes
        counts = np.bincount(codes[rows])
        others = np.argsort(-counts, kind="stable")[1 : np.count_nonzero(counts)]
        if len(others) < FEWEST_HELD_OUT:
            held = Validation.balanced(rows, codes, self._weights, 0.2, rng)
            return [(np.setdiff1d(rows, held.rows), held)]
        folds = [np.isin(codes[rows], fold) for fold in deal(others, 2)]
        return [(rows[~fold], Validation.balanced(rows[fold], codes, self._weights, 1, rng)) for fold in folds]

    def _climb(self, stage: Stage, rows: Integers, penalties: Sequence[float]) -> Iterator[Stage]:
        recipe = replace(stage.recipe, rate=self._effort.rate / 2)

        def member(
            penalty: float, start: Singles, importance: Floats, rng: np.random.Generator, monitor: Monitor
        ) -> tuple[Singles, Floats]:
            batches = Balancing(rows, self._environments.codes, self._weights, penalty * self.unit)
            batches.importance[:] = importance
            return train(recipe, start, batches, None, rng, monitor), batches.importance

        for penalty in penalties:
            starts = zip(stage.members, stage.importance, self._streams(len(stage.members)), strict=True)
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
        weights = np.ones(len(codes)) if self._weights is None else self._weights[self._scored]
        share = weights / totals(codes, weights)[codes]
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
        for fold in deal(np.argsort(_invariance(self._record(self._pooled, 0)).risks), 3):
            rows = np.flatnonzero(~np.isin(self._environments.codes, fold))
            for j, stage in enumerate(self._climb(self._start(rows), rows, grid)):
                risks[fold, j] = _invariance(self._record(stage, grid[j])).risks[fold]
        return HeldOutRisks(np.array(grid), labels, risks, neutral=0.0)


def _invariance(fit: GeneratorFit) -> Invariance:
    assert fit.invariance is not None
    return fit.invariance
