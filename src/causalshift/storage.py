"""Model files: safetensors with a JSON description. Loading runs no code from the file.

docs/formats.md describes the format. A change to a saved record's fields needs a new version and a migration.
"""

import dataclasses
import hashlib
import json
import math
from collections.abc import Mapping
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from scipy import sparse

from causalshift import __version__
from causalshift.data import limits
from causalshift.data.atomic import replacing
from causalshift.data.errors import InputError
from causalshift.data.estimator import Estimator
from causalshift.data.labels import plain_label
from causalshift.linear.moments import Moments

FORMAT = "causalshift"
VERSION = 1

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


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted causalshift estimator, or `Moments`, to one file. A failure leaves `path` as it was."""
    if not isinstance(model, Estimator | Moments):
        raise _foreign(model)
    if isinstance(model, Estimator):
        model.columns_  # noqa: B018  (raises unless fitted)
    arrays: dict[str, np.ndarray] = {}
    description = json.dumps(_encode(model, arrays), allow_nan=False)
    _check_size(len(description) + sum(array.nbytes for array in arrays.values()), "The model")
    arrays["description"] = np.frombuffer(description.encode(), np.uint8)
    header = {"format": FORMAT, "version": str(VERSION), "written_by": __version__, "sha256": _digest(arrays)}
    with replacing(Path(path)) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            save_file(arrays, scratch, header)
        except SafetensorError as error:
            raise OSError(f"Could not write {path}: {error}") from None
        scratch.chmod(mode)  # safetensors leaves its files readable by their owner alone


def load(path: str | PathLike[str]) -> Any:
    """Read what `save` wrote."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Check the name, or fit and save a model first.")
    _check_size(path.stat().st_size, str(path))
    damaged = InputError(f"{path} is damaged or is not a causalshift model. Copy it again, or fit again.")
    try:
        with safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            if header["format"] != FORMAT:
                raise damaged
            if int(header["version"]) > VERSION:
                raise InputError(
                    f"{path} was saved by a newer causalshift (file format {header['version']}; this one "
                    f"reads up to {VERSION}). Upgrade causalshift to open it."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _digest(arrays) != header["sha256"]:
            raise damaged
        model = _decode(json.loads(arrays["description"].tobytes()), arrays)
    except InputError:
        raise
    except (SafetensorError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise damaged from error
    if not isinstance(model, Estimator | Moments):
        raise damaged
    return model


def _check_size(size: int, subject: str) -> None:
    if size > limits.MODEL_BYTES:
        raise InputError(
            f"{subject} takes {size / 2**30:.1f} GiB, past the limit of {limits.MODEL_BYTES // 2**30} GiB for "
            "a model file. Fit on fewer columns."
        )


def _digest(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _class(name: str) -> Any:
    return getattr(import_module(f"causalshift.{_CLASSES[name]}"), name)


def _foreign(value: Any) -> InputError:
    return InputError(
        f"Only causalshift's own estimators can be saved, and {type(value).__name__} is not one. "
        "Use pickle or joblib for it."
    )


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for `value`. Anything but a string, number, boolean or None is a list that starts with its kind."""
    if isinstance(value, pd.Index | range | set) or (isinstance(value, np.ndarray) and value.dtype.kind in "OU"):
        value = list(value)  # settings such as scale_features
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = np.asarray(value, order="C")
        return ["array", name]
    if isinstance(value, sparse.csc_array):
        return ["sparse", _encode((value.data, value.indices, value.indptr), arrays), list(value.shape)]
    if isinstance(value, Mapping):
        return ["dict", [[_encode(k, arrays), _encode(v, arrays)] for k, v in value.items()]]
    if isinstance(value, tuple | list):
        return ["tuple" if isinstance(value, tuple) else "list", [_encode(item, arrays) for item in value]]
    if dataclasses.is_dataclass(value) or hasattr(value, "get_params"):
        name = type(value).__name__
        if name not in _CLASSES or _class(name) is not type(value):
            raise _foreign(value)
        if isinstance(value, Estimator):
            params = {key: _encode(item, arrays) for key, item in value.get_params(deep=False).items()}
            return ["estimator", name, params, _encode(vars(value).get("_record"), arrays)]
        fields = {f.name: _encode(getattr(value, f.name), arrays) for f in dataclasses.fields(value)}
        return ["record", name, fields]
    if value is None or isinstance(value, np.random.Generator | np.random.RandomState):  # a used stream is no seed
        return None
    value = plain_label(value)
    return ["float", repr(value)] if isinstance(value, float) and not math.isfinite(value) else value


def _decode(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    match node:
        case None | str() | int() | float():
            return node
        case ["float", text]:
            return float(text)
        case ["array", name]:
            return arrays[name]
        case ["sparse", parts, shape]:
            matrix = sparse.csc_array(_decode(parts, arrays), shape=tuple(shape))
            matrix.check_format()
            return matrix
        case ["dict", pairs]:
            return {_decode(key, arrays): _decode(item, arrays) for key, item in pairs}
        case ["list", items]:
            return [_decode(item, arrays) for item in items]
        case ["tuple", items]:
            return tuple(_decode(item, arrays) for item in items)
        case ["record", name, fields]:
            return _class(name)(**{key: _decode(item, arrays) for key, item in fields.items()})
        case ["estimator", name, params, record]:
            model = _decode(["record", name, params], arrays)
            return model if record is None else model._with(_decode(record, arrays))
    raise ValueError("unknown kind of value")
