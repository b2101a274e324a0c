"""From command-line options to an estimator, by the table of methods."""

from dataclasses import asdict
from inspect import signature
from typing import Any

from causalshift.base.errors import InputError
from causalshift.base.names import split
from causalshift.cli.options import MethodOptions
from causalshift.cli.target import Target
from causalshift.data.methods import METHODS, Method, methods_for
from causalshift.data.protocols import Model, Outcome

_TUNABLE = {"alpha", "n_estimators", *(method.tuned.setting for method in METHODS.values() if method.tuned)}


def choose_method(option: str | None, target: Target) -> Method:
    """The row that `--method` means for this outcome or, without that option, the default for complete rows."""
    option = option or ("drig" if target.outcome.quadratic else "anchor")
    able = methods_for(target.outcome)
    if option in able:
        return able[option]
    problem = f"--method {option} does not predict {target.outcome.words.target}"
    remedy = f"Use --method {' or '.join(able)}"
    if target.outcome.categorical and target.reason:
        problem += f", and {target.names[0]!r} {'holds labels' if target.values.text else 'has only two values'}"
    if not target.values.text and not target.outcome.censored:
        remedy += "; or, to treat the target as a measurement, use --outcome continuous"
    raise InputError(f"{problem}. {remedy}.")


def build_estimator(method: Method, options: MethodOptions, reference: str | None, outcome: Outcome) -> Model:
    """The unfitted estimator. An option that the method does not have is refused, never ignored."""
    parameters = signature(method.estimator_class()).parameters
    given = asdict(options) | {"reference": reference}
    del given["method"]
    called = f"--method {method.command_name}"
    if not outcome.quadratic:
        called += f" for {outcome.words.target}"

    settings: dict[str, Any] = {}
    if "random_state" in parameters:
        settings["random_state"] = 0  # the same command gives the same model
    if "outcome" in parameters:
        settings["outcome"] = outcome.name
    for option, value in given.items():
        if value is None or value is False or option in method.roles:
            continue
        name, setting = _as_setting(option, value)
        if name not in parameters:
            raise InputError(f"{_flag(option)} does not apply to {called}. Remove it.")
        settings[name] = setting
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in settings:
            raise InputError(f"{called} needs {_flag(name)}. Add it; --help says what it is.")
    return method.estimator_class()(**settings)


def role_columns(method: Method, options: MethodOptions, *, has_environment: bool) -> dict[str, list[str]]:
    """The columns for each of the method's further roles, such as its anchors."""
    given, name = asdict(options), method.command_name
    columns = {role: names for role in method.roles if (names := split(given.get(role)))}
    present = {*columns, "environment"} if has_environment else set(columns)
    if not method.needs or present.intersection(method.needs):
        return columns
    if "environment" in method.needs:
        raise InputError(
            f"--method {name} learns from environments. Name their column with --environment, "
            "or use --environment-from-filename."
        )
    role = method.needs[0]
    raise InputError(f"--method {name} needs {role}. Name their columns with {_flag(role)}.")


def _as_setting(option: str, value: Any) -> tuple[str, Any]:
    """The estimator's name for an option, and its value."""
    if option == "no_intercept":
        return "fit_intercept", False
    if option == "estimator":
        return "method", value
    if option == "seed":
        return "random_state", value
    if option in ("scale_features", "class_order"):
        return option, split(value)
    if option not in _TUNABLE or value == "auto":
        return option, value
    try:
        return option, int(value) if option == "n_estimators" else float(value)
    except ValueError:
        kind = "a whole number" if option == "n_estimators" else "a number"
        raise InputError(f"{_flag(option)} must be auto or {kind}, not {value!r}.") from None


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")
