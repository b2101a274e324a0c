"""The base class of estimators that predict numbers."""

from causalshift.base.arrays import Floats
from causalshift.core.estimator import Estimator, R
from causalshift.core.protocols import Outcome
from causalshift.core.scikit import RegressorMixin
from causalshift.outcomes.continuous import CONTINUOUS


class Regressor(RegressorMixin, Estimator[R]):
    """A scikit-learn regressor."""

    @property
    def outcome_(self) -> Outcome:
        """The kind of response."""
        return CONTINUOUS

    def _like_y(self, values: Floats) -> Floats:
        """Drop the last axis, that of the responses, if y was 1-D."""
        return values[..., 0] if self.columns_.flat else values
