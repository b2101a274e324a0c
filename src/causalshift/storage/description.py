"""Estimators and their records as JSON that refers to arrays."""

import dataclasses
import math
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from causalshift.data.errors import InputError
from causalshift.data.estimator import Estimator
from causalshift.data.labels import plain_label

# The only classes that a file may name.
_CLASSES = {
    name: module
    for module, names in {
        "data.schema": "Columns Schema",
        "selection.rule": "HeldOutRisks",
        "linear.estimators": "AnchorRegression DRIG",
        "linear.fitting": "LinearFit",
        "linear.moments": "Moments",
        "linear.objective": "Objective Settings",
        "linear.rowspace": "RowSpace",
        "linear.solver": "Solver",
        "linear.spectrum": "Spectrum",
        "probabilistic.fitting": "LocationScaleFit",
        "probabilistic.invariance": "Invariance",
        "probabilistic.ipp": "IPP",
        "linear.adaptive": "AdaptiveDRIG",
        "linear.baselines": "Constant DivergenceDRO GroupDRO LeastSquares WassersteinDRO",
        "linear.pooled": "PlainFit",
        "robustness.calibrated": "Calibrated Calibration",
        "robustness.conformal": "Conformity Tempering",
        "neural.div": "DIV",
        "neural.div_record": "InstrumentFit",
        "neural.engression": "Engression",
        "neural.ensemble": "Ensemble GeneratorFit",
        "neural.ipp": "NeuralIPP",
        "neural.network": "Network",
        "neural.scaling": "Scaling",
    }.items()
    for name in names.split()
}


def _class(name: str) -> Any:
    return getattr(import_module(f"causalshift.{_CLASSES[name]}"), name)


def foreign(value: Any) -> InputError:
    return InputError(
        f"Only causalshift's own estimators can be saved, and {type(value).__name__} is not one. "
        "Use pickle or joblib for it."
    )


def encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for `value`. Anything but a string, number, boolean or None is a list that starts with its kind."""
    if isinstance(value, pd.Index | range | set) or (isinstance(value, np.ndarray) and value.dtype.kind in "OU"):
        value = list(value)  # settings such as scale_features
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = np.asarray(value, order="C")
        return ["array", name]
    if isinstance(value, sparse.csc_array):
        return ["sparse", encode((value.data, value.indices, value.indptr), arrays), list(value.shape)]
    if isinstance(value, Mapping):
        return ["dict", [[encode(k, arrays), encode(v, arrays)] for k, v in value.items()]]
    if isinstance(value, tuple | list):
        return ["tuple" if isinstance(value, tuple) else "list", [encode(item, arrays) for item in value]]
    if dataclasses.is_dataclass(value) or hasattr(value, "get_params"):
        name = type(value).__name__
        if name not in _CLASSES or _class(name) is not type(value):
            raise foreign(value)
        if isinstance(value, Estimator):
            params = {key: encode(item, arrays) for key, item in value.get_params(deep=False).items()}
            return ["estimator", name, params, encode(vars(value).get("_record"), arrays)]
        fields = {f.name: encode(getattr(value, f.name), arrays) for f in dataclasses.fields(value)}
        return ["record", name, fields]
    if value is None or isinstance(value, np.random.Generator | np.random.RandomState):  # a used stream is no seed
        return None
    value = plain_label(value)
    return ["float", repr(value)] if isinstance(value, float) and not math.isfinite(value) else value


def decode(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    match node:
        case None | str() | int() | float():
            return node
        case ["float", text]:
            return float(text)
        case ["array", name]:
            return arrays[name]
        case ["sparse", parts, shape]:
            matrix = sparse.csc_array(decode(parts, arrays), shape=tuple(shape))
            matrix.check_format()
            return matrix
        case ["dict", pairs]:
            return {decode(key, arrays): decode(item, arrays) for key, item in pairs}
        case ["list", items]:
            return [decode(item, arrays) for item in items]
        case ["tuple", items]:
            return tuple(decode(item, arrays) for item in items)
        case ["record", name, fields]:
            return _class(name)(**{key: decode(item, arrays) for key, item in fields.items()})
        case ["estimator", name, params, record]:
            model = decode(["record", name, params], arrays)
            return model if record is None else model._with(decode(record, arrays))
    raise ValueError("unknown kind of value")
