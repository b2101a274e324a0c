"""Records as plain data, and back, by their type hints. `causalshift.base.saved` lists what a field may declare.

Plain data is None, numbers, text, arrays, lists, dictionaries and estimators. Where a hint allows several records, the
key "record" names the one. A type that is not handled here cannot be saved.
"""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from functools import reduce
from types import NoneType
from typing import Any, get_args, get_origin

import numpy as np
from scipy import sparse

from causalshift.base.labels import Label
from causalshift.base.saved import Inherited, Mark
from causalshift.data.dataset import Dataset
from causalshift.data.estimator import Estimator
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Outcome
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.solver import Solver
from causalshift.numerics.row_space import RowSpace
from causalshift.outcomes.choice import OUTCOMES
from causalshift.storage.hints import alternatives, is_model, record_alone, records_for, saved_fields

State = dict[str, Any]
_GIVE_ROWS_AWAY = (Dataset, Matrix, Moments, RowSpace, Solver)


def flatten(value: Any, hint: Any, rows: dict[Label, int], statistics: bool) -> Any:
    """The plain data of a value, in a model whose environments have so many `rows`."""
    if value is None:
        return None
    if records := records_for(hint):
        name = type(value).__name__
        if records.get(name) is not type(value):
            raise TypeError(f"A {name} cannot be saved as {hint}.")
        return _flatten_record(value, rows, statistics) | ({} if record_alone(hint) else {"record": name})
    hint = _choose(hint, value)
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if kind in (list, tuple):
        if _already_plain(value, hint):
            return list(value)
        return [flatten(item, each, rows, statistics) for item, each in _with_hints(value, hint)]
    if kind is dict:
        return {key: flatten(item, inner[1], rows, statistics) for key, item in value.items()}
    if kind is np.ndarray and np.asarray(value).dtype.kind == "i":
        return value.astype(np.min_scalar_type(-1 - int(np.abs(value).max(initial=0))))
    if kind is Outcome:
        return value.name
    if kind in (bool, int, float, str):
        return value if isinstance(value, bool) else kind(value)  # True is a label, and not 1
    if kind in (np.ndarray, sparse.csc_array) or is_model(kind):
        return value
    raise TypeError(f"A field of type {hint} cannot be saved. Declare another type, or mark it NOT_SAVED.")


def _flatten_record(record: Any, rows: dict[Label, int], statistics: bool) -> State:
    if isinstance(record, _GIVE_ROWS_AWAY) and not statistics:
        raise TypeError(f"Training rows can be solved from a {type(record).__name__}. Mark its field STATISTICS.")
    if "for_file" in dir(type(record)):
        record = record.for_file(rows, statistics)
    state = {}
    for name, hint, marks in saved_fields(record.__class__):
        value = None if Mark.STATISTICS in marks and not statistics else getattr(record, name)
        if value is None or not any(isinstance(mark, Inherited) for mark in marks):
            state[name] = flatten(value, hint, rows, statistics)
    return state


def rebuild(data: Any, hint: Any, enclosing: Mapping[str, Any]) -> Any:
    """The value that `flatten` described, inside records with the fields `enclosing`. Its types are checked."""
    if data is None and NoneType in alternatives(hint):
        return None
    if records := records_for(hint):
        name = next(iter(records)) if record_alone(hint) else data["record"]
        return _rebuild_record(data, records[name], enclosing)
    hint = _choose(hint, data)
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if kind in (list, tuple) and isinstance(data, list | tuple):
        if _already_plain(data, hint):
            return kind(data)
        return kind(rebuild(item, each, enclosing) for item, each in _with_hints(data, hint))
    if kind is dict:
        return {rebuild(key, inner[0], {}): rebuild(item, inner[1], enclosing) for key, item in data.items()}
    if kind is np.ndarray and isinstance(data, np.ndarray):
        return _checked_array(data, hint)
    if kind is Outcome:
        return OUTCOMES[data]
    if kind is float and isinstance(data, int):
        return float(data)
    if is_model(kind) and isinstance(data, Estimator) and (Estimator not in kind.__mro__ or isinstance(data, kind)):
        data.columns_  # noqa: B018  (raises unless fitted)
        return data
    if kind in (bool, int, float, str, sparse.csc_array) and isinstance(data, kind):
        return data
    raise TypeError(f"a {type(data).__name__} is no {hint}")


def _rebuild_record(state: State, record: type, enclosing: Mapping[str, Any]) -> Any:
    """A field that the state lacks has its default."""
    values: State = {}
    scope = ChainMap(values, dict(enclosing))
    for name, hint, marks in saved_fields(record):
        inherited = [mark.path for mark in marks if isinstance(mark, Inherited)]
        if name in state.keys():  # noqa: SIM118  (a state that is no dictionary must fail)
            values[name] = rebuild(state[name], hint, scope)
        elif inherited:
            first, *attributes = inherited[0].split(".")
            values[name] = reduce(getattr, attributes, enclosing[first])
    return record(**values)


def _choose(hint: Any, value: Any) -> Any:
    """The alternative of a union that the value is an instance of, or else the first."""
    choices = [each for each in alternatives(hint) if each is not NoneType]
    if len(choices) == 1:
        return choices[0]
    value = value.item() if isinstance(value, np.generic) else value
    return next((each for each in choices if isinstance(value, (get_origin(each) or each))), choices[0])


def _already_plain(items: Sequence[Any], hint: Any) -> bool:
    """Whether all items are text, numbers or None, as their hint allows. A wide table has many thousands of names."""
    allowed = {str, int, float, NoneType}.intersection(alternatives(get_args(hint)[0]))
    return _alike(hint) and set(map(type, items)) <= allowed


def _alike(hint: Any) -> bool:
    """Whether the hint is of any number of items of one type."""
    return get_origin(hint) is list or get_args(hint)[-1] is ...


def _with_hints(items: Sequence[Any], hint: Any) -> Any:
    """Each item of a list or a tuple, with its own hint."""
    inner = get_args(hint)
    return zip(items, inner[:1] * len(items) if _alike(hint) else inner, strict=True)


def _checked_array(array: np.ndarray, hint: Any) -> np.ndarray:
    """Whole numbers are widened, so that no arithmetic on them overflows."""
    wanted = get_args(get_args(hint)[1])[0] if get_args(hint) else Any
    if get_origin(wanted) is np.integer and array.dtype.kind in "iu":
        return array.astype(np.int64)
    if wanted in (Any, array.dtype.type) or (wanted, array.dtype) == (np.float64, np.float32):
        return array
    raise TypeError(f"an array of {array.dtype} is no {hint}")
