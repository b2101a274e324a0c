"""The base learners that are linear in some basis."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from causalshift.base.errors import ConvergenceError, InputError
from causalshift.blend.all_rows import SLIGHT_RIDGE, LinearRefit, drig_within_reach
from causalshift.blend.members import Candidate, ScoreMember, average
from causalshift.blend.training import Training
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Outcome
from causalshift.data.sampling import even_sample
from causalshift.data.schema import Columns, Schema
from causalshift.models.glm.problem import problem_of
from causalshift.models.glm.solver import LOOSE, NewtonSolver
from causalshift.models.glm.tuning import FoldSolvers
from causalshift.models.ipp.estimator import IPP
from causalshift.models.linear.estimators import DRIG
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.outcomes.counts import COUNTS

_IPP_PENALTY = 5
_IPP_ROWS_PER_COLUMN = 100  # more would lower its error by under 1%
_RIDGE_STEP = 10  # between the values of α that are tried; finer steps gain a blend nothing
# Past these sizes a member takes longer than all the others together.
_MOST_ADDITIVE_COEFFICIENTS, _MOST_DRIG_COLUMNS, _MOST_IPP_COLUMNS = 900, 300, 30


def anchor(training: Training) -> list[Candidate]:
    """Anchor regression on X itself, without the environments' levels and with a guard against shifts."""
    return [each for each, _ in ridges(training, "linear", "straight", [0, 10, *_stronger(training)])]


def kernel(training: Training) -> list[Candidate]:
    """Kernel ridge regression."""
    return [each for each, _ in ridges(training, "kernel", "kernel", [1])] if training.expansions.curved else []


def additive(training: Training) -> list[Candidate]:
    """A generalised additive model and, for a y that is never negative, one with a log link."""
    coefficients = training.expansions.width_of("additive") * training.outcome.score_width(training.data.y.width)
    if not training.expansions.curved or coefficients > _MOST_ADDITIVE_COEFFICIENTS:
        return []
    found = ridges(training, "additive", "additive", [1])
    if training.log_link:
        found += ridges(training, "additive, log link", "additive", [1], COUNTS)
    return [each for each, _ in found]


def drig(training: Training) -> list[Candidate]:
    """DRIG at a moderate γ, as far as each fold's fit reaches."""
    if not _has_rows_for(training, _MOST_DRIG_COLUMNS):
        return []
    try:
        template = partial(DRIG, 1, training.settings.reference, alpha=SLIGHT_RIDGE)
        pooled = [template().fit_dataset(rows) for rows in _training_rows(training)]
    except InputError:
        return []  # such as a fold with one environment
    candidates = []
    for gamma in (5, *_stronger(training)):
        models = [drig_within_reach(each, gamma) for each in pooled]
        refit = partial(LinearRefit.drig, gamma=gamma)
        candidates.append(
            linear_candidate(training, "DRIG" + gamma_suffix(gamma), _straight(models), refit, guarded=True)
        )
        if all(each.gamma_ < gamma for each in models):
            break  # a larger γ would give the same fits
    return candidates


def ipp(training: Training) -> list[Candidate]:
    """The mean that IPP predicts, at a moderate penalty."""
    if not _has_rows_for(training, _MOST_IPP_COLUMNS) or training.data.y.width > 1:
        return []
    template = partial(IPP, _IPP_PENALTY, alpha=SLIGHT_RIDGE, restarts=0)
    try:
        models = [template().fit_dataset(_fewer(rows)) for rows in _training_rows(training)]
    except (InputError, ConvergenceError):
        return []
    return [linear_candidate(training, "IPP", _straight(models))]


def ridges(
    training: Training, name: str, basis: str, gammas: Sequence[float], outcome: Outcome | None = None
) -> list[tuple[Candidate, list[ScoreMember]]]:
    """For each γ, anchor regression in a basis with the ridge that is best out of fold, and the fits behind it."""
    if not training.expansions.width_of(basis):
        return []
    data, outcome = in_basis(training, basis), outcome or training.outcome
    solvers = FoldSolvers(data, outcome, training.sample_folds, rescale=False)
    whole = NewtonSolver(problem_of(data, outcome, rescale=False), LOOSE) if training.refits else None
    best_ridge, found = cache(partial(solvers.best_ridge, step=_RIDGE_STEP)), []
    for gamma in gammas:
        try:
            # Past squared error, a fit at another γ takes many steps, and so keeps the ridge that is best at 1.
            best = best_ridge(gamma if outcome.quadratic else 1)
            best = best if outcome.quadratic or gamma == 1 else solvers.fit(gamma, best.alpha)
            lines = best.lines if whole is None else [*best.lines, whole.solve(gamma, best.alpha)]
        except ConvergenceError:
            continue  # the blend does without it
        fits = [ScoreMember(outcome, basis, np.vstack([line.intercept, line.coef])) for line in lines]
        refit = partial(LinearRefit.anchor, gamma=gamma, alpha=best.alpha) if basis == "straight" else None
        guarded = basis == "straight" and gamma > 1
        found.append((linear_candidate(training, name + gamma_suffix(gamma), fits, refit, guarded=guarded), fits))
    return found


def gamma_suffix(gamma: float) -> str:
    """What a member's name says of its γ."""
    return "" if gamma == 1 else f", γ = {gamma:g}"


def linear_candidate(
    training: Training,
    name: str,
    fits: list[ScoreMember],
    refit: Callable[[LinearRefit], ScoreMember | None] | None = None,
    *,
    guarded: bool = False,
) -> Candidate:
    """Its final member is the mean of the `fits` or, if they were made on a sample, what `refit` makes of all rows."""

    def final() -> ScoreMember:
        on_all_rows = None if refit is None or training.linear_refit is None else refit(training.linear_refit)
        return on_all_rows or average(fits, training.shares)

    return Candidate(name, fits[: len(training.folds)], final, guarded=guarded)


def _stronger(training: Training) -> list[float]:
    return [10 * training.settings.shift] if training.settings.shift > 1 else []


def _has_rows_for(training: Training, most_columns: int) -> bool:
    """Whether y is a measurement, and there are ten rows for each column, as a fit without a tuned ridge needs."""
    columns = training.expansions.width_of("straight")
    return training.outcome.quadratic and 0 < columns <= min(most_columns, len(training.sample) // 10)


def _fewer(data: Dataset) -> Dataset:
    return data.subset(
        even_sample(data.environments, _IPP_ROWS_PER_COLUMN * (data.X.width + 10), np.random.default_rng(0))
    )


def _training_rows(training: Training) -> Iterator[Dataset]:
    data = in_basis(training, "straight")
    yield from (data.subset(fold.training) for fold in training.sample_folds)
    if training.refits:
        yield data


def in_basis(training: Training, basis: str) -> Dataset:
    """The sampled rows, with the terms of a basis as X."""
    terms, data = training.expanded.of(basis), training.sample
    features = Schema.numbered("x", terms.shape[1])
    columns = Columns(features, data.columns.responses, flat=False, exposure=data.columns.exposure)
    return replace(data, X=Matrix((terms,), len(data)), y=Matrix((data.y.take(),), len(data)), columns=columns)


def _straight(models: Sequence[DRIG | IPP]) -> list[ScoreMember]:
    return [ScoreMember(CONTINUOUS, "straight", np.vstack([each.intercept_, each.coef_.T])) for each in models]
