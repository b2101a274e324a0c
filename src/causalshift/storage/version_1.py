"""Files of format version 1, which held the fields of internal classes, as the named states of version 2."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from causalshift.calibration.conformal import highest_level
from causalshift.calibration.shape import symmetric
from causalshift.data.methods import METHODS
from causalshift.data.schema import ROLES
from causalshift.storage.description import Arrays, build_model, build_moments, sparse_matrix
from causalshift.storage.records import State

Fields = dict[str, Any]
_ADDED: dict[str, Fields] = {"Schema": {"classes": []}, "Columns": {"exposure": None}}


def read_version_1(description: bytes, arrays: Arrays) -> Any:
    """The model or moments that a version 1 description holds."""
    node = json.loads(description)
    value = _decode(node, arrays)
    return build_moments(_moments(value)) if node[:2] == ["record", "Moments"] else value


def _decode(node: Any, arrays: Arrays) -> Any:
    """Estimators become models, and every other record a dictionary of its fields."""
    match node:
        case None | str() | int() | float():
            return node
        case ["float", text]:
            return float(text)
        case ["array", name]:
            return arrays[name]
        case ["sparse", parts, shape]:
            data, indices, indptr = _decode(parts, arrays)
            return sparse_matrix(data, indices, indptr, shape)
        case ["dict", pairs]:
            return {_decode(key, arrays): _decode(item, arrays) for key, item in pairs}
        case ["list", items]:
            return [_decode(item, arrays) for item in items]
        case ["tuple", items]:
            return tuple(_decode(item, arrays) for item in items)
        case ["record", name, fields]:
            return _ADDED.get(name, {}) | {key: _decode(item, arrays) for key, item in fields.items()}
        case ["estimator", class_name, settings, record]:
            method = {each.class_name: each.name for each in METHODS.values()}[class_name]
            state = None if record is None else _state(record[1], _decode(record, arrays))
            return build_model(method, _decode(["record", class_name, settings], arrays), state, version=2)
    raise ValueError("unknown kind of value")


def _state(record_name: str, record: Fields) -> State:
    moments = record.get("moments")
    columns = record["columns"] | {role: record[role] for role in ROLES if role in record}  # DIV's covariates
    converters: dict[str, Callable[[Fields], State]] = {
        "LinearFit": _linear,
        "PlainFit": dict,
        "Calibration": _calibration,
        "LocationScaleFit": _ipp,
        "GeneratorFit": _generator,
        "InstrumentFit": _div,
    }
    return converters[record_name](record) | {
        "columns": columns,
        "environments": {"labels": list(record["rows"]), "rows": list(record["rows"].values())},
        "statistics": {"moments": moments and _moments(moments), "profile": None, "scales": None, "withheld": False},
    }


def _moments(moments: Fields) -> State:
    return moments | {"heaviest": moments["masses"] / moments["counts"]}


def _linear(fit: Fields) -> State:
    solver = fit["solver"]
    return {
        **fit,
        **solver["settings"],
        "reference": None if fit["reference"] is None else list(fit["rows"])[fit["reference"]],
        "environment_weights": fit["weights"],
        "objective": solver["objective"] | {"solution": fit["reduced"], "row_space": solver["space"]},
    }


def _calibration(calibration: Fields) -> State:
    found = calibration["conformity"]
    responses, rows = found["radii"].shape[1], calibration["rows"]
    quota = max(50_000 // len(rows), 20)  # the rows of an environment that version 1 calibrated on
    sampled = np.minimum([rows[label] for label in found["coverage"]], quota)
    errors = {
        "highest_level": highest_level(sampled, found["guarantee"]),
        "shapes": np.array([symmetric(1).table] * responses),
        "floor": np.full(responses, -np.inf),
        "whole": False,
        "trees": None,
        "by_prediction": np.empty((0, 2)),
        "guarantee": found["guarantee"],
        "radii": found["radii"],
        "lowest_spread": found["tempering"]["low"],
        "highest_spread": found["tempering"]["high"],
        "spread_power": found["tempering"]["power"],
        "held_out": list(found["coverage"]),
        "coverage": list(found["coverage"].values()),
        "typical_rows": found["fewest_rows"],
        "left_out": [],
    }
    return {"estimator": calibration["estimator"], "errors": errors, "experience": None, "drift": None}


def _ipp(record: Fields) -> State:
    """The state of linear IPP."""
    return {name: record[name] for name in ("coef", "intercept", "scale_coef", "scale_intercept", "invariance")}


def _generator(record: Fields) -> State:
    """The state of engression or neural IPP, which shared one record."""
    ensemble = _ensemble(record["ensemble"])
    if record["invariance"] is None:
        inputs = {"scaling": ensemble["input_scaling"], "marked": np.zeros(0, int)}
        return {"inputs": inputs, "chains": None, "ensemble": ensemble, "single_index": record["single_index"]}
    return {"ensemble": ensemble, "invariance": record["invariance"]}


def _div(record: Fields) -> State:
    """The state of DIV, whose sample of covariates was of real training rows."""
    return {
        "ensemble": _ensemble(record["ensemble"]),
        "covariate_sample": {"rows": record["pool"], "synthetic": False, "draws": None},
        "errors": None,
        "resampled": False,
        "mismatch": record["mismatch"],
        "mismatch_tolerance": record["tolerance"],
    }


def _ensemble(ensemble: Fields) -> State:
    return {
        "architecture": ensemble["network"],
        "weights": ensemble["members"],
        "input_scaling": ensemble["inputs"],
        "output_scaling": ensemble["outputs"],
        "curves": None,
        "binary": False,
    }
