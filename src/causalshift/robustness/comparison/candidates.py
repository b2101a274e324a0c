"""The models that `compare` tries, as the table of methods lists them."""

from typing import Any

from causalshift.base.labels import Label
from causalshift.core.methods import METHODS, Method
from causalshift.core.protocols import Model
from causalshift.linear.baselines import LeastSquares
from causalshift.linear.estimators import DRIG
from causalshift.linear.moments import Moments
from causalshift.linear.pooled import Pooled
from causalshift.linear.wasserstein_dro import flattening_radius

POOLED = "least squares"
_MODERATE = 5  # for γ and λ


def candidates(moments: Moments, reference: Label, *, tuned: bool, neural: bool) -> dict[str, Model]:
    """Unfitted models by title. Unless `tuned`, each gets one moderate value that is set in advance."""
    models: dict[str, Model] = {}
    for method in METHODS.values():
        if method.title is None or (method.neural and not neural):
            continue
        model = method.estimator_class()()
        wanted: dict[str, Any] = {"random_state": 0, "verbose": False, "restarts": 0}
        if method.tuned is not None:
            wanted["reference"] = reference
            if method.neural or not tuned:  # tuning a network within each fold would take hours
                wanted[method.tuned.setting] = _moderate_value(method, moments, reference)
        settings = model.get_params()
        models[method.title] = model.set_params(**{name: wanted[name] for name in wanted if name in settings})
        if method.title == POOLED:
            models["reference least squares"] = LeastSquares(reference)
    return models


def _moderate_value(method: Method, moments: Moments, reference: Label) -> float:
    match method.name:
        case "wasserstein-dro":
            return 0.05 * flattening_radius(Pooled.of(moments))
        case "divergence-dro":
            return 0.5
        case "drig":
            return min(_MODERATE, (1 + DRIG(1, reference).fit_moments(moments).gamma_max_) / 2)
        case "neural-ipp":
            return 10
    return _MODERATE
