"""The table that calibration learns from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalshift.base.arrays import Floats, Integers, means_by_code, shares_by_code
from causalshift.base.labels import Label, Labelled
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Matrix
from causalshift.data.schema import Schema
from causalshift.outcomes.horizon import Horizon
from causalshift.validation.plan import Fold, FoldPlan, row_folds

_CLEARLY = 5


@dataclass(frozen=True)
class HeldOut:
    """Rows with the predictions of fits that never saw their environment. The arrays are (r, k)."""

    y: Floats
    mean: Floats
    spread: Floats  # the model's own, or 1
    environments: Labelled
    weights: Floats | None
    left_out: tuple[Label, ...] = ()  # environments without which the model has no fit
    X: Matrix | None = None
    features: Schema | None = None  # the columns of X
    periods: Integers | None = None  # (r,) each row's fold, if the folds follow each other in time
    exposure: Floats | None = None  # (r,) at which `mean` is
    horizon: Horizon | None = None  # with one, y (r, 2) is the time and the event, and `mean` the risk by then

    @classmethod
    def of(cls, rows: Dataset, mean: Floats, spread: Floats, folds: Integers | None = None) -> "HeldOut":
        """These rows, with their predictions at their own exposure, and the number (r,) of each one's fold."""
        return cls(
            y=rows.y.take(),
            mean=mean,
            spread=spread,
            environments=rows.environments,
            weights=rows.weights,
            X=rows.X if rows.X.width else None,
            features=rows.columns.features,
            periods=None if rows.time_order is None else folds,
            exposure=rows.exposure,
        )

    @cached_property
    def shares(self) -> Floats:
        """Each row's share (r,) of its environment, so that environments weigh equally."""
        return shares_by_code(self.environments.codes, self.weights)

    def follows_x(self, response: int) -> tuple[bool, bool]:
        """Whether the prediction, and whether the spread, varies by far more than it does from one fit to the next.

        A fit that lacks one of m environments errs away from it, by about 1/m of how that one differs. So what varies
        no more than that foretells the held-out errors, and tells nothing about a new environment.
        """
        codes, shares, tiny = self.environments.codes, self.shares, np.finfo(float).tiny
        mean, spread = self.mean[:, response], self.spread[:, response]
        errors = self.y[:, response] - mean
        levels, sizes = (means_by_code(codes, each, shares) for each in (errors, np.abs(errors)))

        def outweighs(values: Floats, by_environment: Floats) -> bool:
            variance = np.average((values - np.average(values, weights=shares)) ** 2, weights=shares)
            return bool(variance > _CLEARLY * by_environment.var() / len(by_environment))

        return outweighs(mean, levels), outweighs(np.log(spread + tiny), np.log(sizes + tiny))

    @cached_property
    def folds(self) -> list[Fold]:
        """Folds of these rows' environments, or of the rows of a single one, to check what calibration learns."""
        if len(self.environments.labels) == 1:
            return row_folds(len(self.y))
        means = means_by_code(self.environments.codes, self.y[:, 0], None)
        return FoldPlan.of(dict(zip(self.environments.labels, means.tolist(), strict=True))).folds(self.environments)
