"""Each method of a comparison, and its setting, in words."""

from causalshift.comparison.candidates import VARIANTS
from causalshift.data.methods import method_of
from causalshift.data.protocols import Model
from causalshift.data.wrapper import unwrapped
from causalshift.outcomes.choice import OUTCOMES


def description(name: str, model: Model) -> str:
    """One plain sentence on one of our methods, which takes part under this name."""
    method = method_of(unwrapped(model))
    assert method is not None
    pooled = {each.words.pooled: each.words.description for each in OUTCOMES.values()}
    return (VARIANTS | pooled).get(name) or method.description or f"causalshift's {method.class_name}."


def tuned_value(model: Model) -> tuple[str, float] | None:
    """The symbol and the value in use of the setting that trades accuracy for robustness, if the method has one."""
    model = unwrapped(model)
    method = method_of(model)
    if method is None or method.tuned is None:
        return None
    return method.tuned.symbol, model.tuned_settings()[method.tuned.setting]


def tunes_itself(model: Model) -> bool:
    """Whether each fit chooses that setting anew."""
    model = unwrapped(model)
    method = method_of(model)
    if method is None or method.tuned is None:
        return False
    return model.get_params()[method.tuned.setting] == "auto"


def is_neural(model: Model) -> bool:
    """Whether a fitted model is one of our neural networks."""
    method = method_of(unwrapped(model))
    return method is not None and method.neural
