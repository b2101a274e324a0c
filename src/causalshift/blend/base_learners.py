"""Which members a blend tries for some data, and their fits without each fold."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial

from causalshift.base.labels import Label
from causalshift.blend.linear_members import Candidate, LinearMembers, gamma_suffix
from causalshift.blend.members import Member, scores_of
from causalshift.data.dataset import Dataset
from causalshift.data.protocols import Outcome
from causalshift.models.trees.boosting import boost, boost_folds
from causalshift.models.trees.problem import TreeProblem, TreeSettings
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.outcomes.counts import COUNTS
from causalshift.validation.plan import Fold

_TREES = TreeSettings(learning_rate=0.08, feature_fraction=0.7, l2=5, rounds=800)
_RANDOM_TREES = TreeSettings(learning_rate=0.12, random_thresholds=True, least_rows=10, l2=5, rounds=800)
_LOG_TREES = replace(_RANDOM_TREES, learning_rate=0.15, leaves=16)
_RESIDUAL_TREES = replace(_RANDOM_TREES, leaves=16, least_rows=20)
_ANCHOR_TREES = TreeSettings(leaves=16, l2=5, rounds=400)
_LEAST_ROUNDS = 100  # that a tiny table may take; where its classes are separable, the loss never stops falling
_MOST_ADDITIVE_COEFFICIENTS = 900
_MOST_DRIG_COLUMNS = 300
_MOST_IPP_COLUMNS = 30
_ROWS_PER_TREE_THREAD = 50_000

Task = Callable[[], list[Candidate]]


@dataclass(frozen=True)
class BaseLearners:
    """Trees are grown on all of `data`. The linear members work on a sample of it."""

    data: Dataset
    outcome: Outcome
    folds: list[Fold]
    linear: LinearMembers
    shift: float
    reference: Label | None
    seed: int
    threads: int

    def candidates(self) -> list[Candidate]:
        """Every member that applies and has a fit."""
        pooled = self.linear.ridges("straight", self.outcome, [1]) if self._width("straight") else []
        tasks = [*self._tree_tasks(pooled), *self._linear_tasks()]
        with ThreadPoolExecutor(max(self.threads // self._tree_threads, 1)) as pool:
            running = [pool.submit(task) for task in tasks]
            try:
                return [*pooled, *(each for task in running for each in task.result())]
            finally:
                pool.shutdown(cancel_futures=True)

    def _tree_tasks(self, pooled: list[Candidate]) -> list[Task]:
        tasks: list[Task] = [partial(self._trees, "trees", _TREES)]
        if self._log_link:
            tasks.append(partial(self._trees, "random trees, log link", _LOG_TREES, outcome=COUNTS))
        else:
            tasks.append(partial(self._trees, "random trees", _RANDOM_TREES))
        tasks += [partial(self._trees, "linear plus trees", _RESIDUAL_TREES, start=each) for each in pooled]
        if self.shift > 1:
            gamma = min(2 * self.shift, 100)
            tasks.append(partial(self._trees, "trees" + gamma_suffix(gamma), _ANCHOR_TREES, gamma=gamma))
        return tasks

    def _linear_tasks(self) -> list[Task]:
        linear, outcome, columns = self.linear, self.outcome, self._width("straight")
        if not columns:
            return []
        stronger = [10 * self.shift] if self.shift > 1 else []
        tasks: list[Task] = [partial(linear.ridges, "straight", outcome, [0, 10, *stronger])]
        if linear.expanded.bases.curved:
            tasks.append(partial(linear.ridges, "kernel", outcome, [1]))
            if self._width("additive") * outcome.score_width(self.data.y.width) <= _MOST_ADDITIVE_COEFFICIENTS:
                tasks.append(partial(linear.ridges, "additive", outcome, [1, *stronger]))
                if self._log_link:
                    tasks.append(partial(linear.ridges, "additive", outcome, [1], log=True))
        if outcome == CONTINUOUS and columns <= min(_MOST_DRIG_COLUMNS, len(linear.data) // 10):
            tasks.append(partial(linear.drig, self.reference, [5, *stronger]))
            if self.data.y.width == 1 and columns <= _MOST_IPP_COLUMNS:
                tasks.append(linear.ipp)
        return tasks

    def _trees(
        self,
        name: str,
        settings: TreeSettings,
        *,
        outcome: Outcome | None = None,
        gamma: float = 1,
        start: Candidate | None = None,
    ) -> list[Candidate]:
        """Boost until the held-out loss stops falling, from the scores of `start` if there is one."""
        problem = replace(self._problem, outcome=outcome or self.outcome)
        rounds = min(settings.rounds, max(len(self.data) // 2, _LEAST_ROUNDS))
        settings = replace(settings, rounds=rounds, seed=self.seed, threads=self._tree_threads)
        count = len(self.folds) + self.linear.refit
        bare = [Member(problem.outcome)] * count if start is None else start.fits
        starts = None if start is None else scores_of(start.fits, self.linear.expanded.bases, self.data.X)
        boosted = boost_folds(problem, self.folds, gamma, settings, starts)
        forests = list(boosted.forests)
        whole = replace(settings, rounds=boosted.rounds)
        if self.linear.refit:
            forests.append(boost(problem, gamma, whole, None if starts is None else starts[-1]))
        fits = [replace(each, forest=forest) for each, forest in zip(bare, forests, strict=True)]
        return [Candidate(name, fits, trees=(whole, gamma))]

    def _width(self, basis: str) -> int:
        return self.linear.expanded.bases.width_of(basis)

    @cached_property
    def _problem(self) -> TreeProblem:
        return TreeProblem.of(self.data, self.outcome)

    @cached_property
    def _log_link(self) -> bool:
        """Whether a measurement is one that could be a product of its causes."""
        y = self._problem.y
        return self.outcome == CONTINUOUS and y.shape[1] == 1 and bool(y.min() >= 0 and y.any())

    @property
    def _tree_threads(self) -> int:
        """Members run side by side. Only on a large table does one forest gain from threads of its own."""
        return min(self.threads, len(self.data) // _ROWS_PER_TREE_THREAD + 1)
