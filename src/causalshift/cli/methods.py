"""From command-line options to an estimator."""

from dataclasses import asdict
from typing import Any

import causalshift
from causalshift.cli.options import Method
from causalshift.data.errors import InputError
from causalshift.data.names import split

CLASSES = {
    "drig": "DRIG",
    "anchor": "AnchorRegression",
    "ipp": "IPP",
    "engression": "Engression",
    "neural-ipp": "NeuralIPP",
    "div": "DIV",
    "adaptive-drig": "AdaptiveDRIG",
    "group-dro": "GroupDRO",
    "wasserstein-dro": "WassersteinDRO",
    "divergence-dro": "DivergenceDRO",
    "least-squares": "LeastSquares",
}
# Options that name columns for `fit`, and the method that takes them.
_FIT_COLUMNS = {"anchors": "anchor", "instruments": "div", "covariates": "div"}
_PARAMETERS = {"seed": "random_state"}


def build(settings: Method, reference: str | None) -> Any:
    """An option that the method does not have is refused, never ignored."""
    adaptive = settings.method == "adaptive-drig"
    if adaptive and settings.adapt_to is None:
        raise InputError("--method adaptive-drig needs the environment to predict in. Name it with --adapt-to.")
    model = getattr(causalshift, CLASSES[settings.method])(*[settings.adapt_to] * adaptive)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)  # the same command gives the same model
    options = asdict(settings) | {"reference": reference}
    del options["method"]
    for option, value in options.items():
        if value is None or value is False:
            continue
        name, value = ("fit_intercept", False) if option == "no_intercept" else (_PARAMETERS.get(option, option), value)
        if name in model.get_params():
            model.set_params(**{name: _parse(option, value)})
        elif _FIT_COLUMNS.get(name) != settings.method:
            raise InputError(f"--{option.replace('_', '-')} does not apply to --method {settings.method}. Remove it.")
    return model


def side_columns(settings: Method, labelled: bool) -> dict[str, list[str]]:
    """The columns for `fit`'s other arguments."""
    sides = {role: names for role in _FIT_COLUMNS if (names := split(getattr(settings, role)))}
    if settings.method == "div" and "instruments" not in sides:
        raise InputError("--method div needs instruments. Name their columns with --instruments.")
    if not labelled and not sides and settings.method not in ("engression", "least-squares"):
        raise InputError(
            f"--method {settings.method} learns from environments. Name their column with --environment, "
            "or use --environment-from-filename."
        )
    return sides


def _parse(option: str, text: Any) -> Any:
    if option == "scale_features":
        return split(text)
    if option not in ("gamma", "penalty", "radius"):
        return text
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise InputError(f"--{option} must be auto or a number, not {text!r}.") from None
