"""The blend's members that are linear in some basis, fitted without each fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import ConvergenceError, InputError
from causalshift.base.labels import Label
from causalshift.blend.expansions import Expanded
from causalshift.blend.members import Member
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Outcome
from causalshift.data.schema import Columns, Schema
from causalshift.models.glm.problem import Line, problem_of
from causalshift.models.glm.solver import LOOSE, NewtonSolver
from causalshift.models.glm.tuning import FoldSolvers
from causalshift.models.ipp.estimator import IPP
from causalshift.models.linear.estimators import DRIG
from causalshift.models.trees.problem import TreeSettings
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.outcomes.counts import COUNTS
from causalshift.validation.plan import Fold

_TITLES = {"straight": "linear", "additive": "additive", "kernel": "kernel"}
SLIGHT_RIDGE = 1e-4  # on standardised columns
_IPP_PENALTY = 5


class LineSettings(NamedTuple):
    """How a member that is linear in X was fitted: by anchor regression with a ridge or, without one, by DRIG."""

    gamma: float
    alpha: float | None = None


@dataclass(frozen=True)
class Candidate:
    """A member before it has a weight: its fit without each fold and then, if wanted, its fit to all rows."""

    name: str
    fits: list[Member]
    guarded: bool = False  # it is linear in X and has γ > 1, so its guarantee reaches past the training rows
    line: LineSettings | None = None
    trees: tuple[TreeSettings, float] | None = None  # with the rounds that were chosen, and γ


@dataclass(frozen=True)
class LinearMembers:
    """Fits members to rows that are few enough to be made dense."""

    data: Dataset
    expanded: Expanded
    folds: list[Fold]
    refit: bool

    def ridges(self, basis: str, outcome: Outcome, gammas: Sequence[float], *, log: bool = False) -> list[Candidate]:
        """Anchor fits in a basis, each with the ridge that is best on the held-out environments."""
        data, outcome = self._in_basis(basis), COUNTS if log else outcome
        candidates = []
        solvers = FoldSolvers(data, outcome, self.folds, rescale=False)
        whole = NewtonSolver(problem_of(data, outcome, rescale=False), LOOSE) if self.refit else None
        for gamma in gammas:
            try:
                best = solvers.best_ridge(gamma)
                lines = best.lines if whole is None else [*best.lines, whole.solve(gamma, best.alpha)]
            except ConvergenceError:
                continue  # the blend does without it
            name = _TITLES[basis] + (", log link" if log else "") + gamma_suffix(gamma)
            fits = [Member(outcome, basis, _stacked(each)) for each in lines]
            line = LineSettings(gamma, best.alpha) if basis == "straight" else None
            candidates.append(Candidate(name, fits, guarded=line is not None and gamma > 1, line=line))
        return candidates

    def drig(self, reference: Label | None, gammas: Sequence[float]) -> list[Candidate]:
        """DRIG at each γ, as far as each fold's fit reaches."""
        try:
            pooled = [DRIG(1, reference, alpha=SLIGHT_RIDGE).fit_dataset(rows) for rows in self._training_rows()]
        except InputError:
            return []  # such as a fold with one environment
        candidates = []
        for gamma in gammas:
            models = [drig_within_reach(each, gamma) for each in pooled]
            fits = list(map(_straight_member, models))
            candidates.append(Candidate("DRIG" + gamma_suffix(gamma), fits, guarded=True, line=LineSettings(gamma)))
            if all(each.gamma_ < gamma for each in models):
                break  # a larger γ would give the same fits
        return candidates

    def ipp(self) -> list[Candidate]:
        """The mean that IPP predicts, at a moderate penalty."""
        fit = partial(IPP, _IPP_PENALTY, alpha=SLIGHT_RIDGE, restarts=0)
        try:
            return [Candidate("IPP", [_straight_member(fit().fit_dataset(rows)) for rows in self._training_rows()])]
        except (InputError, ConvergenceError):
            return []

    def _training_rows(self) -> Iterator[Dataset]:
        data = self._in_basis("straight")
        yield from (data.subset(fold.training) for fold in self.folds)
        if self.refit:
            yield data

    def _in_basis(self, basis: str) -> Dataset:
        terms, data = self.expanded.of(basis), self.data
        columns = Columns(Schema.numbered("x", terms.shape[1]), data.columns.responses, flat=False)
        columns = replace(columns, exposure=data.columns.exposure)
        X, y = Matrix((terms,), len(data)), Matrix((data.y.take(),), len(data))
        return replace(data, X=X, y=y, columns=columns)


def drig_within_reach(pooled: DRIG, gamma: float) -> DRIG:
    """A fitted DRIG at γ or, where its path does not reach that far, half way to where it ends."""
    return pooled.path([min(gamma, (1 + pooled.gamma_max_) / 2)])[0]


def gamma_suffix(gamma: float) -> str:
    """What a member's name says of its γ."""
    return "" if gamma == 1 else f", γ = {gamma:g}"


def _stacked(line: Line) -> Floats:
    return np.vstack([line.intercept, line.coef])


def _straight_member(model: DRIG | IPP) -> Member:
    return Member(CONTINUOUS, "straight", np.vstack([model.intercept_, model.coef_.T]))
