"""From command-line options to an estimator, by the table of methods."""

from dataclasses import asdict
from inspect import signature
from typing import Any

from causalshift.base.errors import InputError
from causalshift.base.names import split
from causalshift.cli.options import MethodOptions
from causalshift.core.methods import METHODS
from causalshift.core.protocols import Model

_TUNABLE = {method.tuned.setting for method in METHODS.values() if method.tuned}


def build_estimator(options: MethodOptions, reference: str | None) -> Model:
    """The unfitted estimator. An option that the method does not have is refused, never ignored."""
    method = METHODS[options.method]
    parameters = signature(method.estimator_class()).parameters
    given = asdict(options) | {"reference": reference}
    del given["method"]

    settings: dict[str, Any] = {}
    if "random_state" in parameters:
        settings["random_state"] = 0  # the same command gives the same model
    for option, value in given.items():
        if value is None or value is False or option in method.roles:
            continue
        name, setting = _as_setting(option, value)
        if name not in parameters:
            raise InputError(f"{_flag(option)} does not apply to --method {method.name}. Remove it.")
        settings[name] = setting
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in settings:
            raise InputError(f"--method {method.name} needs {_flag(name)}. Add it; --help says what it is.")
    return method.estimator_class()(**settings)


def role_columns(options: MethodOptions, *, has_environment: bool) -> dict[str, list[str]]:
    """The columns for each of the method's further roles, such as its anchors."""
    method, given = METHODS[options.method], asdict(options)
    columns = {role: names for role in method.roles if (names := split(given[role]))}
    present = {*columns, "environment"} if has_environment else set(columns)
    if not method.needs or present.intersection(method.needs):
        return columns
    if "environment" in method.needs:
        raise InputError(
            f"--method {method.name} learns from environments. Name their column with --environment, "
            "or use --environment-from-filename."
        )
    role = method.needs[0]
    raise InputError(f"--method {method.name} needs {role}. Name their columns with {_flag(role)}.")


def _as_setting(option: str, value: Any) -> tuple[str, Any]:
    """The estimator's name for an option, and its value."""
    if option == "no_intercept":
        return "fit_intercept", False
    if option == "seed":
        return "random_state", value
    if option == "scale_features":
        return option, split(value)
    if option not in _TUNABLE or value == "auto":
        return option, value
    try:
        return option, float(value)
    except ValueError:
        raise InputError(f"{_flag(option)} must be auto or a number, not {value!r}.") from None


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")
