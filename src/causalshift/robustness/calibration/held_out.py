"""The table that calibration learns from."""

from dataclasses import dataclass
from functools import cached_property

from causalshift.base.arrays import Floats, shares_by_code
from causalshift.base.labels import Label, Labelled
from causalshift.core.matrix import Matrix
from causalshift.selection.cross_fit import Fold, environment_folds

_FOLDS = 4


@dataclass(frozen=True)
class HeldOut:
    """Rows with the predictions of fits that never saw their environment. The arrays are (r, k)."""

    y: Floats
    mean: Floats
    spread: Floats  # the model's own, or 1
    environments: Labelled
    weights: Floats | None
    left_out: tuple[Label, ...] = ()  # environments without which the model has no fit

    @cached_property
    def shares(self) -> Floats:
        """Each row's share (r,) of its environment, so that environments weigh equally."""
        return shares_by_code(self.environments.codes, self.weights)

    @cached_property
    def folds(self) -> list[Fold]:
        """Folds of these rows' environments, on which to check what calibration itself learns."""
        y = Matrix((self.y,), len(self.y))
        return environment_folds(self.environments, y, self.environments.labels, _FOLDS)
