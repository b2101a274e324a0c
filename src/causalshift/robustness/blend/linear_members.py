"""The blend's members that are linear in some basis, fitted without each fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import ConvergenceError, InputError
from causalshift.base.labels import Label
from causalshift.core.dataset import Dataset
from causalshift.core.matrix import Matrix
from causalshift.core.protocols import Outcome
from causalshift.core.schema import Columns, Schema
from causalshift.linear.estimators import DRIG
from causalshift.linear.glm.problem import Line, problem_of
from causalshift.linear.glm.solver import LOOSE, Solver
from causalshift.linear.glm.tuning import FoldSolvers
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.outcomes.counts import COUNTS
from causalshift.probabilistic.ipp import IPP
from causalshift.robustness.blend.bases import Expanded
from causalshift.robustness.blend.members import Member
from causalshift.selection.cross_fit import Fold

_TITLES = {"straight": "linear", "additive": "additive", "kernel": "kernel"}
_SLIGHT_RIDGE = 1e-4  # on standardised columns
_IPP_PENALTY = 5


@dataclass(frozen=True)
class Candidate:
    """A member before it has a weight: its fit without each fold and then, if wanted, its fit to all rows."""

    name: str
    fits: list[Member]
    guarded: bool = False  # it is linear in X and has γ > 1, so its guarantee reaches past the training rows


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
        whole = Solver(problem_of(data, outcome, rescale=False), LOOSE) if self.refit else None
        for gamma in gammas:
            try:
                best = solvers.best_ridge(gamma)
                lines = best.lines if whole is None else [*best.lines, whole.solve(gamma, best.alpha)]
            except ConvergenceError:
                continue  # the blend does without it
            name = _TITLES[basis] + (", log link" if log else "") + gamma_suffix(gamma)
            fits = [Member(outcome, basis, _stacked(line)) for line in lines]
            candidates.append(Candidate(name, fits, guarded=basis == "straight" and gamma > 1))
        return candidates

    def drig(self, reference: Label | None, gammas: Sequence[float]) -> list[Candidate]:
        """DRIG at each γ or, where a fold's fit does not reach that far, half way to where it ends."""
        try:
            pooled = [DRIG(1, reference, alpha=_SLIGHT_RIDGE).fit_dataset(rows) for rows in self._training_rows()]
        except InputError:
            return []  # such as a fold with one environment
        candidates = []
        for gamma in gammas:
            models = [each.path([min(gamma, (1 + each.gamma_max_) / 2)])[0] for each in pooled]
            candidates.append(
                Candidate("DRIG" + gamma_suffix(gamma), list(map(_straight_member, models)), guarded=True)
            )
            if all(each.gamma_ < gamma for each in models):
                break  # a larger γ would give the same fits
        return candidates

    def ipp(self) -> list[Candidate]:
        """The mean that IPP predicts, at a moderate penalty."""
        fit = partial(IPP, _IPP_PENALTY, alpha=_SLIGHT_RIDGE, restarts=0)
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


def gamma_suffix(gamma: float) -> str:
    """What a member's name says of its γ."""
    return "" if gamma == 1 else f", γ = {gamma:g}"


def _stacked(line: Line) -> Floats:
    return np.vstack([line.intercept, line.coef])


def _straight_member(model: DRIG | IPP) -> Member:
    return Member(CONTINUOUS, "straight", np.vstack([model.intercept_, model.coef_.T]))
