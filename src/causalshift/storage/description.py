"""Models as JSON that refers to named arrays."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from causalshift.base.errors import InputError
from causalshift.base.labels import plain_label
from causalshift.data.estimator import Estimator
from causalshift.data.methods import METHODS, method_of
from causalshift.data.protocols import Model
from causalshift.data.scikit import BaseEstimator, clone
from causalshift.models.linear.moments import Moments
from causalshift.storage.checks import check, model_sizes
from causalshift.storage.hints import record_of
from causalshift.storage.records import State, flatten, rebuild
from causalshift.storage.version_2 import upgrade_version_2

Arrays = dict[str, np.ndarray]


def foreign(value: object) -> InputError:
    """The error for something that no model file can hold."""
    return InputError(
        f"Only causalshift's own estimators can be saved, and {type(value).__name__} is not one. "
        "Use pickle or joblib for it."
    )


@dataclass
class Encoder:
    """Turns a value into JSON, and collects its arrays under the names of their places in it.

    A state is a JSON object. Any other object has one key that starts with "$" and names its kind.
    """

    statistics: bool
    arrays: Arrays = field(default_factory=dict)

    def encode(self, value: Any, place: str) -> Any:
        """The JSON for `value`."""
        if value is None or type(value) in (str, int, bool):
            return value
        if isinstance(value, pd.Index | range | set) or (isinstance(value, np.ndarray) and value.dtype.kind in "OU"):
            value = list(value)  # settings such as scale_features
        if isinstance(value, np.ndarray):
            self.arrays[place] = np.asarray(value, order="C")
            return {"$array": place}
        if isinstance(value, sparse.csc_array):
            parts = {"data": value.data, "indices": value.indices, "indptr": value.indptr, "shape": value.shape}
            return {"$sparse": self.encode(parts, place)}
        if isinstance(value, Mapping):
            if all(isinstance(key, str) and key.isidentifier() for key in value):
                return {key: self.encode(item, f"{place}.{key}") for key, item in value.items()}
            return {"$pairs": self.encode([list(pair) for pair in value.items()], place)}
        if isinstance(value, tuple):
            return {"$tuple": self.encode(list(value), place)}
        if isinstance(value, list):
            return [self.encode(item, f"{place}.{i}") for i, item in enumerate(value)]
        if isinstance(value, Moments):
            return {"$moments": self.encode(flatten(value, Moments, value.rows, True), place)}
        if isinstance(value, BaseEstimator):
            return {"$model": self._model(value, place)}
        return _scalar(value)

    def _model(self, model: BaseEstimator, place: str) -> State:
        method = method_of(model)
        if method is None or not isinstance(model, Estimator) or type(model) is not method.estimator_class():
            raise foreign(model)
        state = state_of(model, statistics=self.statistics) if model.__sklearn_is_fitted__() else None
        # A setting may be a fitted estimator, as in Calibrated(fitted). Only its own settings matter.
        settings = {
            name: clone(value) if isinstance(value, BaseEstimator) else value
            for name, value in model.get_params(deep=False).items()
        }
        return {
            "method": method.name,
            "settings": self.encode(settings, f"{place}.settings"),
            "state": self.encode(state, place),
        }


def state_of(model: Estimator[Any], *, statistics: bool) -> State:
    """The plain data of a fitted model's record. Unless `statistics`, no training row can be solved from it."""
    return flatten(model.record_to_save(), record_of(type(model)), model.environments_, statistics)


def _scalar(value: Any) -> Any:
    if isinstance(value, np.random.Generator | np.random.RandomState):  # a used stream is no seed
        return None
    value = plain_label(value)
    return {"$float": repr(value)} if isinstance(value, float) and not math.isfinite(value) else value


def decode(description: bytes, arrays: Arrays, version: int) -> Any:
    """The value that `Encoder.encode` described, from its JSON text in this format version."""

    def revive(node: dict[str, Any]) -> Any:
        if len(node) != 1:
            return node
        match next(iter(node.items())):
            case "$float", str(text):
                return float(text)
            case "$array", str(name):
                return arrays[name]
            case "$sparse", parts:
                return sparse_matrix(**parts)
            case "$pairs", pairs:
                return dict(pairs)
            case "$tuple", items:
                return tuple(items)
            case "$moments", state:
                return build_moments(state)
            case "$model", parts:
                return build_model(**parts, version=version)
        return node

    return json.loads(description, object_hook=revive)


def build_model(method: str, settings: State, state: State | None, version: int) -> Model:
    """The estimator of a method in the table, fitted if there is a state. A file can name no other class."""
    model: Any = METHODS[method].estimator_class()(**settings)
    if state is None:
        return model
    if version < 3:
        state = upgrade_version_2(method, model, state)
    record = rebuild(state, record_of(model.__class__), {})
    model = model.with_record(record)
    with np.errstate(all="ignore"):  # an unsound record's numbers may be anything
        check(record, model_sizes(model))
    return model


def build_moments(state: State) -> Moments:
    """The checked moments, whose state is the same in every version."""
    moments = rebuild(state, Moments, {})
    check(moments, {})
    return moments


def sparse_matrix(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: Any) -> sparse.csc_array:
    """A sparse matrix whose indices have been checked to lie within it."""
    matrix = sparse.csc_array((data, indices, indptr), shape=tuple(shape))
    matrix.check_format()
    return matrix
