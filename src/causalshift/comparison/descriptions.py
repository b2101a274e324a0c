"""Each method of a comparison, and its setting, in words."""

from causalshift.comparison.candidates import BLEND, BOOSTING, CONSTANT, LEAST_SQUARES
from causalshift.data.estimator import Estimator
from causalshift.data.methods import method_of
from causalshift.data.protocols import Predictor
from causalshift.estimators.calibrated import unwrapped

SENTENCES = {
    CONSTANT: "Ignores the predictors and gives every row the training average; any useful model must beat it.",
    LEAST_SQUARES: "The usual straight-line fit to all rows, which ignores the environments.",
    "ridge regression": "A straight-line fit to all rows, shrunk so that it can take more columns than rows.",
    "logistic regression": "The usual linear model of the odds of each class, which ignores the environments.",
    "Poisson regression": "The usual model of counts, in which each predictor multiplies the rate.",
    "reference least squares": "A straight-line fit to the reference environment alone.",
    "group DRO": "The straight-line fit that does best in its worst training environment.",
    "Wasserstein DRO": "A straight-line fit that withstands small moves of the rows in any direction.",
    "divergence DRO": "A straight-line fit that withstands a change in how common each kind of row is.",
    "anchor": "A linear model that avoids being too high or too low on average in any environment; γ says how firmly.",
    "DRIG": "A straight-line fit that guards against shifts in both means and spreads; γ says how strong they may be.",
    "IPP": "Predicts a mean and a spread that score alike in every environment; λ says how alike.",
    "engression": "A neural network that learns the whole distribution of the response.",
    "neural IPP": "A neural network whose predictions score alike in every environment.",
    BOOSTING: "Many small decision trees, which find curves and interactions and ignore the environments.",
    BLEND: "A weighted average of linear, curved and tree models, with weights that do best in unseen environments.",
}


def tuned_value(model: Predictor) -> tuple[str, float] | None:
    """The symbol and the value in use of the setting that trades accuracy for robustness, if the method has one."""
    model = unwrapped(model)
    method = method_of(model)
    if method is None or method.tuned is None or not isinstance(model, Estimator):
        return None
    return method.tuned.symbol, model.tuned_settings()[method.tuned.setting]


def tunes_itself(model: Predictor) -> bool:
    """Whether each fit chooses that setting anew."""
    model = unwrapped(model)
    method = method_of(model)
    if method is None or method.tuned is None or not isinstance(model, Estimator):
        return False
    return model.get_params()[method.tuned.setting] == "auto"


def is_neural(model: Predictor) -> bool:
    """Whether a fitted model is one of our neural networks."""
    method = method_of(unwrapped(model))
    return method is not None and method.neural
