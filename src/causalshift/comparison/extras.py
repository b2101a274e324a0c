"""The user's own estimators in `compare`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.utils import _safe_indexing  # public, despite its name: it is in scikit-learn's API reference

from causalshift.base.errors import InputError
from causalshift.data.dataset import Dataset
from causalshift.data.protocols import Outcome
from causalshift.data.scikit import clone
from causalshift.models.foreign import ForeignRefit, outcome_of
from causalshift.outcomes.classes import CLASSES


def check_extras(extra: Any, outcome: Outcome, taken: Collection[str]) -> dict[str, Any]:
    """Unfitted copies of the estimators, by name."""
    if extra is None:
        return {}
    if not isinstance(extra, Mapping) or not all(isinstance(name, str) for name in extra):
        raise InputError('extra must give each estimator a name, as in extra={"mine": estimator}.')
    copies = {}
    for name, estimator in extra.items():
        if name in taken:
            raise InputError(f"compare has a method called {name!r} already. Give yours another name in extra.")
        try:
            copies[name] = clone(estimator)
        except TypeError:
            raise InputError(f"extra[{name!r}] must be a scikit-learn estimator, such as Ridge().") from None
        if (outcome_of(estimator) == CLASSES) != (outcome == CLASSES):
            wanted = "classifier" if outcome == CLASSES else "regressor"
            raise InputError(f"y is taken as {outcome.name}, so extra[{name!r}] must be a {wanted}. Or set outcome=.")
    return copies


@dataclass(frozen=True)
class UserRows:
    """The training rows as the user gave them, which is how another library's estimator takes them."""

    X: Any
    y: Any
    arguments: dict[str, Any]  # the environment, sample weights and exposure, where given

    @classmethod
    def of(cls, X: Any, y: Any, given: dict[str, Any], data: Dataset) -> "UserRows":
        """The rows that `data` kept, which are those of positive weight."""
        arguments = {name: values for name, values in given.items() if values is not None}
        if (kept := data.X.index) is None:
            return cls(X, y, arguments)
        arguments = {name: _safe_indexing(values, kept) for name, values in arguments.items()}
        return cls(_safe_indexing(X, kept), _safe_indexing(y, kept), arguments)

    def refit(self, template: Any, data: Dataset) -> ForeignRefit:
        """The way to fit `template` to some of these rows."""
        return ForeignRefit(template, self.X, self.y, self.arguments, data)
