"""Anchor regression and DRIG as pure functions from data or moments to a frozen record."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

from causalshift.base.arrays import Floats, Integers
from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.base.saved import Mark
from causalshift.base.threads import blas_for
from causalshift.data.dataset import Dataset, check_environments
from causalshift.data.schema import Columns
from causalshift.models.linear.alpha import choose_alpha, with_alpha
from causalshift.models.linear.grouping import SHARED, shared_groups
from causalshift.models.linear.moments import Moments, moments_of
from causalshift.models.linear.objective import Settings, environment_weights
from causalshift.models.linear.profile import ShiftClass
from causalshift.models.linear.reference import find_reference
from causalshift.models.linear.solver import Guarantee, Solver, build_solver
from causalshift.models.linear.statistics import SAVE_STATISTICS, TrainingStatistics
from causalshift.models.linear.tuning import held_out_gammas
from causalshift.numerics.row_space import RowSpace, reduce_columns
from causalshift.validation.rule import HeldOutRisks, choose


@dataclass(frozen=True)
class Request:
    """What the user asked for. `gamma` is None for "auto". With `auto_alpha`, `settings` are those at alpha = 1."""

    settings: Settings
    gamma: float | None
    reference: Any = None
    weights: Any = "size"
    auto_alpha: bool = False


@dataclass(frozen=True)
class LinearFit:
    """A fit at one γ. One from a default model file has no solver, and holds its guarantee instead."""

    columns: Columns
    rows: dict[Label, int]
    statistics: TrainingStatistics  # without moments after a fit in the row space
    settings: Settings
    weights: Annotated[Floats, "m"]  # of the environments
    reference: Label | None
    held_out: HeldOutRisks | None
    gamma: float
    gamma_max: float
    coef: Annotated[Floats, "p, k"]
    intercept: Annotated[Floats, "k"]
    reduced: Annotated[Floats | None, "r, k", Mark.STATISTICS]  # the coefficients on the solver's columns
    solver: Annotated[Solver | None, "r=reduced", Mark.STATISTICS]
    saved_guarantee: Guarantee | None = None
    untuned_alpha: bool = False  # "auto" had neither enough environments nor rows to hold out

    @cached_property
    def guarantee(self) -> Guarantee:
        """The worst-case risks, computed on first use."""
        if self.saved_guarantee is not None:
            return self.saved_guarantee
        solver = self.required_solver()
        assert self.reduced is not None
        return solver.guarantee(self.reduced)

    def required_solver(self) -> Solver:
        """The solver, or an error that says how to keep it."""
        if self.solver is None:
            raise InputError(SAVE_STATISTICS)
        return self.solver

    def at(self, gamma: float) -> "LinearFit":
        """The fit at another γ."""
        coef, intercept, reduced = self.required_solver().fit(gamma)
        return replace(self, gamma=gamma, coef=coef, intercept=intercept, reduced=reduced, saved_guarantee=None)

    def for_file(self, rows: dict[Label, int], statistics: bool) -> "LinearFit":
        """The guarantee stands in for the solver, which a default file leaves out."""
        if statistics:
            self.required_solver()
            return self
        return replace(self, saved_guarantee=self.guarantee)


def fit_data(data: Dataset, request: Request) -> LinearFit:
    """Fit to rows: in their span if they are fewer than the columns, and otherwise through their moments."""
    columns, space = data.columns, None
    _check_shape(data.environments.counts, columns, request.settings)
    if data.X.width > len(data) and request.settings.penalised:
        ridge = 0 if request.auto_alpha else request.settings.ridge
        data, space = reduce_columns(data, centred=request.settings.center != "origin", ridge=ridge)
    groups = shared_groups(
        data,
        request.reference,
        shared=SHARED if request.gamma is None or request.auto_alpha else 1,
        automatic=request.settings.needs_reference,
    )
    if groups is not None and request.weights != "size":
        # Environments can share a scatter only if their rows already carry the environment's weight.
        masses = data.masses()
        factors = environment_weights(request.weights, data.environments.labels, masses) / masses
        data = replace(data, weights=factors[data.environments.codes] * (1 if data.weights is None else data.weights))
    fit = fit_moments(moments_of(data, groups), request, space, data)
    if space is None:
        return fit
    scales = space.scales() if len(data) >= FEWEST_ROWS else None
    return replace(fit, columns=columns, statistics=TrainingStatistics(None, scales=scales))


def fit_moments(
    moments: Moments, request: Request, space: RowSpace | None = None, data: Dataset | None = None
) -> LinearFit:
    """Fit to moments, which are of the coordinates in `space` if there is one, and of the rows `data` if given."""
    settings, columns = request.settings, moments.columns
    _check_shape(moments.counts, columns, settings)
    weights = environment_weights(request.weights, moments.labels, moments.masses)
    with blas_for(columns.width):
        reference = _reference(moments, weights, request)
        untuned_alpha = False
        if request.auto_alpha:
            # An infinite γ leaves a penalty nothing to do, and "auto" starts its search from the pooled fit.
            at = 1.0 if request.gamma is None or request.gamma == math.inf else request.gamma
            alpha, tuned = choose_alpha(moments, weights, reference, settings, at, space, data)
            settings, untuned_alpha = with_alpha(settings, alpha), not tuned
        solver = build_solver(moments, weights, reference, settings, space)
        gamma, held_out = request.gamma, None
        if gamma is None:
            held_out = held_out_gammas(moments, weights, reference, solver)
            gamma = 1.0 if held_out is None else choose(held_out)
        coef, intercept, reduced = solver.fit(gamma)
    label = None if reference is None else moments.labels[reference]
    return LinearFit(
        columns=columns,
        rows=moments.rows,
        statistics=TrainingStatistics(moments, ShiftClass(settings.method, settings.center, label, weights)),
        settings=settings,
        weights=weights,
        reference=label,
        held_out=held_out,
        gamma=gamma,
        gamma_max=solver.spectrum.gamma_max,
        coef=coef,
        intercept=intercept,
        reduced=reduced,
        solver=solver,
        untuned_alpha=untuned_alpha,
    )


def _check_shape(counts: Integers, columns: Columns, settings: Settings) -> None:
    if settings.method == "drig" and columns.anchors.width:
        raise InputError("These moments hold anchors, which DRIG cannot use. Build them without anchors.")
    if not columns.anchors.width:
        check_environments(counts)
    rows, intercept = int(counts.sum()), settings.center != "origin"
    unknowns = columns.features.width + intercept * (1 - int(columns.features.baselines.sum()))
    if unknowns > rows and not settings.penalised:
        raise InputError(
            f"There are more coefficients ({unknowns:,}) than rows ({rows:,}), so many fits are equally good. "
            'Set alpha above 0 or to "auto" (--alpha auto) for a ridge or lasso penalty, or select fewer columns.'
        )


def _reference(moments: Moments, weights: Floats, request: Request) -> int | None:
    if request.reference is None and not request.settings.needs_reference:
        return None
    reference = find_reference(moments, weights, request.reference)
    if request.settings.method == "drig" and moments.counts[reference] < 2:
        raise InputError(
            f"The reference {moments.labels[reference]!r} has one row, and so no covariance. Name a larger one."
        )
    return reference
