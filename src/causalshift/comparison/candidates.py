"""The models that `compare` tries before any trees, as the table of methods lists them."""

from dataclasses import dataclass
from typing import Any

from causalshift.base.labels import Label
from causalshift.data.dataset import Dataset
from causalshift.data.methods import METHODS, Method, methods_for
from causalshift.data.protocols import Model, Outcome
from causalshift.models.linear.baselines import Constant, LeastSquares
from causalshift.models.linear.estimators import DRIG, AnchorRegression
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.pooled import Pooled
from causalshift.models.linear.wasserstein_dro import flattening_radius

CONSTANT, LEAST_SQUARES, BOOSTING, BLEND = "constant", "least squares", "boosting", "blend"
VARIANTS = {  # a method at settings that make it another, which its row does not describe
    "ridge regression": "A straight-line fit to all rows, shrunk so that it can take more columns than rows.",
    "reference least squares": "A straight-line fit to the reference environment alone.",
    CONSTANT: METHODS["constant"].description,
}
WIDE = 300  # columns, past which the methods that solve many Newton steps are left out
_MODERATE = 5  # for γ and λ
_QUICK = ("constant", "least-squares", "anchor", "drig")
_FLATTENING_RIDGE = 1e12  # leaves an intercept and no slopes


@dataclass(frozen=True)
class Conditions:
    """What decides which methods take part, and with which settings."""

    outcome: Outcome
    moments: Moments | None  # of all rows, gaps filled; None unless y is continuous and rows outnumber columns
    reference: Label | None  # that stays in training in every fold
    training_environments: int  # the fewest in any fold
    neural: bool

    @property
    def tuned(self) -> bool:
        """Whether each fold has enough environments to tune on: three, besides DRIG's reference."""
        return self.training_environments > 3

    @property
    def wide(self) -> bool:
        """Whether there are moments of very many columns."""
        return self.moments is not None and self.moments.columns.features.width > WIDE


def linear_candidates(conditions: Conditions, data: Dataset) -> dict[str, Model]:
    """Unfitted models by title: the constant, then the pooled fit, then the methods that learn from environments."""
    if not conditions.outcome.quadratic:
        models = _generalised_linear(conditions)
    elif conditions.moments is None or data.y.width > 1:
        models = _wide_or_joint(conditions)
    else:
        models = _for_one_response(conditions, conditions.moments)
    return models if conditions.training_environments > 1 else dict(list(models.items())[:2])


def _generalised_linear(conditions: Conditions) -> dict[str, Model]:
    outcome = conditions.outcome
    methods = {each.title: each for each in methods_for(outcome).values() if each.title and not each.neural}
    build: Any = methods.pop("anchor").estimator_class()
    models = {
        CONSTANT: build(gamma=1, alpha=_FLATTENING_RIDGE),
        outcome.words.pooled: build(gamma=1),
        "anchor": build(gamma="auto" if conditions.tuned else _MODERATE),
        **{title: method.estimator_class()() for title, method in methods.items()},
    }
    return {title: _for_outcome(model, outcome) for title, model in models.items()}


def _for_outcome(model: Model, outcome: Outcome) -> Model:
    return model.set_params(outcome=outcome.name) if "outcome" in model.get_params() else model


def _wide_or_joint(conditions: Conditions) -> dict[str, Model]:
    """For more columns than rows, or several responses: the methods that take them."""
    wide = conditions.moments is None
    alpha: float | str = "auto" if wide else 0
    gamma: float | str = "auto" if conditions.tuned else _MODERATE
    models: dict[str, Model] = {
        CONSTANT: Constant(),
        "ridge regression" if wide else LEAST_SQUARES: AnchorRegression(1, alpha=alpha),
        "anchor": AnchorRegression(gamma, conditions.reference, alpha=alpha),
    }
    return models if wide or not conditions.tuned else models | {"DRIG": DRIG("auto", conditions.reference)}


def _for_one_response(conditions: Conditions, moments: Moments) -> dict[str, Model]:
    models: dict[str, Model] = {}
    for method in methods_for(conditions.outcome).values():
        if method.title is None or (method.neural and not conditions.neural):
            continue
        if conditions.wide and not method.neural and method.name not in _QUICK:
            continue
        model = method.estimator_class()()
        wanted: dict[str, Any] = {"random_state": 0, "verbose": False, "restarts": 0}
        if method.tuned is not None:
            wanted["reference"] = conditions.reference
            if method.neural or not conditions.tuned:  # tuning a network within each fold would take hours
                wanted[method.tuned.setting] = _moderate_value(method, moments, conditions.reference)
        settings = model.get_params()
        models[method.title] = model.set_params(**{name: wanted[name] for name in wanted if name in settings})
        if method.title == LEAST_SQUARES and conditions.reference is not None:
            models["reference least squares"] = LeastSquares(conditions.reference)
    return models


def _moderate_value(method: Method, moments: Moments, reference: Label | None) -> float:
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
