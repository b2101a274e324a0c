"""The parts of scikit-learn that our estimators build on, with types.

scikit-learn ships no annotations, so a type checker would let a class derived from it have any attribute at all.
"""

from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

T = TypeVar("T")


class ScikitEstimator(Protocol):
    """Another library's estimator, in scikit-learn's style."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings."""

    def fit(self, X: Any, y: Any, **arguments: Any) -> Self:
        """Fit to rows."""

    def predict(self, X: Any) -> Any:
        """Predict y for each row."""


if TYPE_CHECKING:

    class BaseEstimator:
        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        def set_params(self, **params: Any) -> Self: ...
        def get_metadata_routing(self) -> Any: ...
        def set_fit_request(self, **requests: bool | str | None) -> Self: ...
        def set_score_request(self, **requests: bool | str | None) -> Self: ...
        def __sklearn_tags__(self) -> Any: ...
        def __getstate__(self) -> dict[str, Any]: ...

    class RegressorMixin:
        def score(self, X: Any, y: Any, sample_weight: Any = None) -> float: ...

    class ClassifierMixin:
        def score(self, X: Any, y: Any, sample_weight: Any = None) -> float: ...

    def clone(estimator: T) -> T: ...

else:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone

__all__ = ["BaseEstimator", "ClassifierMixin", "RegressorMixin", "ScikitEstimator", "clone"]
