"""The user's own estimators in `compare` and the blend, checked."""

from collections.abc import Collection, Mapping
from typing import Any

from causalshift.base.errors import InputError
from causalshift.data.protocols import Model, Outcome
from causalshift.data.scikit import clone
from causalshift.models.adapter import as_model


def check_extras(extra: Any, outcome: Outcome, taken: Collection[str] = ()) -> dict[str, Model]:
    """Unfitted copies of the estimators as our models, by name."""
    if extra is None:
        return {}
    if not isinstance(extra, Mapping) or not all(isinstance(name, str) for name in extra):
        raise InputError('extra must give each estimator a name, as in extra={"mine": estimator}.')
    if extra and outcome.censored:
        raise InputError("A time to event takes no estimators of your own. Leave extra out.")
    copies = {}
    for name, estimator in extra.items():
        if name in taken:
            raise InputError(f"compare has a method called {name!r} already. Give yours another name in extra.")
        try:
            copies[name] = clone(as_model(estimator, outcome))
        except TypeError:
            raise InputError(f"extra[{name!r}] must be a scikit-learn estimator, such as Ridge().") from None
        if as_model(estimator).outcome_.categorical != outcome.categorical:
            wanted = "classifier" if outcome.categorical else "regressor"
            raise InputError(f"y is taken as {outcome.name}, so extra[{name!r}] must be a {wanted}. Or set outcome=.")
    return copies
