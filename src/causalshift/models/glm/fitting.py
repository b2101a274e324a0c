"""From rows and settings to a fitted generalised linear model."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np

from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.base.saved import Mark
from causalshift.data.dataset import Dataset, check_environments
from causalshift.data.inventory import Inventory, Parts, inventory_of, sample_of
from causalshift.data.partitions import dataset_of
from causalshift.data.protocols import Outcome
from causalshift.data.schema import Columns
from causalshift.models.glm.problem import Line, problem_of_parts
from causalshift.models.glm.solver import NewtonSolver
from causalshift.models.glm.tuning import FoldSolvers
from causalshift.models.linear.statistics import TrainingStatistics, statistics_of
from causalshift.outcomes.classifier import check_several_classes
from causalshift.validation.cross_fit import tuning_folds
from causalshift.validation.folds import FEWEST_HELD_OUT
from causalshift.validation.rule import HeldOutRisks, choose

_UNTUNED_ALPHA = 1.0  # where there is no row to hold out
_WARM_START = 1e-5  # a tolerance below the sampling error of a fit to the sample


@dataclass(frozen=True)
class Unsaved:
    """The solver, which refers to the training rows, and so is left out of pickles as well as of model files."""

    solver: NewtonSolver | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Unsaved, ()


@dataclass(frozen=True)
class GlmFit:
    """A fit at one γ and one α."""

    columns: Columns
    rows: dict[Label, int]
    statistics: TrainingStatistics
    line: Line
    gamma: float
    alpha: float
    held_out: HeldOutRisks | None
    unsaved: Annotated[Unsaved, Mark.NOT_SAVED] = field(default_factory=Unsaved)

    @property
    def has_path(self) -> bool:
        """Whether there are fits at other values of γ."""
        return self.unsaved.solver is not None and (len(self.rows) > 1 or bool(self.columns.anchors.names))

    def along(self, gammas: list[float]) -> list["GlmFit"]:
        """The fit at each γ, with the same α."""
        fits = {self.gamma: self}
        if others := sorted(set(gammas) - {self.gamma}):
            if self.unsaved.solver is None:
                raise InputError("A path needs the training rows, which a saved or copied model lacks. Fit it again.")
            _check_shifts(Inventory(self.columns, self.rows))
            solver = self.unsaved.solver.continued(self.unsaved.solver.problem)
            fits |= {gamma: replace(self, gamma=gamma, line=solver.solve(gamma, self.alpha)) for gamma in others}
        return [fits[gamma] for gamma in gammas]


def fit_glm(parts: Parts, outcome: Outcome, gamma: float | None, alpha: float | None) -> GlmFit:
    """Fit to all rows. None stands for "auto". Of many rows, a sample chooses the settings and gives the start."""
    inventory: Inventory = parts.sum(inventory_of)
    check_several_classes(inventory.columns)
    if gamma not in (None, 1):
        _check_shifts(inventory)
    datasets = parts.map(dataset_of, inventory.columns)
    problem = problem_of_parts(datasets, inventory, outcome)
    sample = sample_of(datasets, inventory)
    gamma, alpha, held_out = _choose_settings(sample, outcome, gamma, alpha)

    solver = NewtonSolver(problem)
    if len(sample) < inventory.total / 2 and problem.row_space is None:
        rough = NewtonSolver(problem.on_sample(sample), _WARM_START)
        ridge = max(alpha, problem.unit / len(sample))  # the sample may be separable where the whole is not
        rough.solve(gamma, ridge)
        rough.renew_curvature()
        solver = rough.continued(problem)
    line = solver.solve(gamma, alpha)
    return GlmFit(
        inventory.columns, inventory.rows, statistics_of(sample), line, gamma, alpha, held_out, Unsaved(solver)
    )


def _check_shifts(inventory: Inventory) -> None:
    if not inventory.columns.anchors.names:
        check_environments(np.array(list(inventory.rows.values())))


def _choose_settings(
    data: Dataset, outcome: Outcome, gamma: float | None, alpha: float | None
) -> tuple[float, float, HeldOutRisks | None]:
    """Choose α at the given γ or else at 1, and then γ at that α."""
    if gamma is None and len(data.environments.labels) < FEWEST_HELD_OUT:
        gamma = 1.0
    if gamma is not None and alpha is not None:
        return gamma, alpha, None
    if len(data) == 1:
        return 1.0 if gamma is None else gamma, _UNTUNED_ALPHA, None
    solvers = FoldSolvers(data, outcome, tuning_folds(data))
    if alpha is None:
        alpha = solvers.best_ridge(1.0 if gamma is None else gamma).alpha
    if gamma is not None:
        return gamma, alpha, None
    held_out = solvers.along_gamma(alpha)
    return 1.0 if held_out is None else choose(held_out), alpha, held_out
