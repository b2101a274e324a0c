"""The loop behind every "auto": the risks in held-out environments along a grid of values."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import ConvergenceError
from causalshift.base.labels import Label, Labelled
from causalshift.validation.folds import FEWEST_HELD_OUT
from causalshift.validation.plan import Fold, FoldPlan
from causalshift.validation.rule import HeldOutRisks

TOO_FEW = f"the pooled fit, since choosing it takes {FEWEST_HELD_OUT} environments to hold out"


def risks_along(
    values: Floats,
    labels: Sequence[Label],
    columns: Iterable[Floats],
    *,
    neutral: float,
    enough: Callable[[HeldOutRisks], bool] | None = None,
) -> HeldOutRisks | None:
    """The table of held-out risks, or None where the environments `labels` are too few to choose by.

    `columns` yields their risks at one value after another. It is read until it ends, a fit fails to converge, or
    the table so far is `enough`. The remaining values have infinite risks.
    """
    if len(labels) < FEWEST_HELD_OUT:
        return None
    table = HeldOutRisks(values, tuple(labels), np.full((len(labels), len(values)), np.inf), neutral)
    with suppress(ConvergenceError):
        for place, column in enumerate(columns):
            table.risks[:, place] = column
            if enough is not None and enough(table):
                break
    return table


def hold_out(
    plan: FoldPlan, labels: Sequence[Label], values: Floats, path: Callable[[Fold], Iterable[Floats]], *, neutral: float
) -> HeldOutRisks | None:
    """`risks_along`, for a model that fits each fold on its own.

    The `rows` and `training` of the fold that `path` gets are positions in `labels`. It yields the risks in those
    held-out environments at one value after another.
    """
    count, wanted = len(labels), set(plan.held_out)
    folds = plan.folds(Labelled(tuple(labels), np.arange(count), np.ones(count, int)))

    def columns() -> Iterator[Floats]:
        order = np.argsort(np.concatenate([fold.rows for fold in folds]))
        for by_fold in zip(*map(path, folds), strict=False):
            yield np.concatenate(by_fold)[order]

    return risks_along(values, [label for label in labels if label in wanted], columns(), neutral=neutral)
