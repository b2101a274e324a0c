"""What the type hints of our records say."""

import pkgutil
from dataclasses import fields, is_dataclass
from functools import cache
from importlib import import_module
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Protocol, Union, get_args, get_origin, get_type_hints

from causalshift.base.saved import Mark
from causalshift.data.estimator import Estimator
from causalshift.data.protocols import Model, Outcome


class Field(NamedTuple):
    """A saved field, with what `Annotated` says of it."""

    name: str
    hint: Any
    marks: list[Any]


@cache
def saved_fields(record: type) -> list[Field]:
    """The fields of a record that a file may hold, in their order."""
    hints, found = get_type_hints(record, include_extras=True), []
    for field in fields(record):
        hint = hints[field.name]
        hint, *marks = get_args(hint) if get_origin(hint) is Annotated else [hint]
        if Mark.NOT_SAVED not in marks:
            found.append(Field(field.name, hint, marks))
    return found


@cache
def record_of(estimator: type) -> type:
    """The record that an estimator's class names, as in `Regressor[MedianFit]`."""
    bases = [base for ancestor in estimator.__mro__ for base in vars(ancestor).get("__orig_bases__", ())]
    return next(each for base in bases for each in get_args(base) if isinstance(each, type) and is_dataclass(each))


@cache
def alternatives(hint: Any) -> tuple[Any, ...]:
    """The types of a union, or else the one type."""
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


@cache
def is_model(hint: Any) -> bool:
    """Whether the hint stands for an estimator."""
    return isinstance(hint, type) and (Model in hint.__mro__ or Estimator in hint.__mro__)


@cache
def records_for(hint: Any) -> dict[str, type]:
    """The records that a hint allows, by name. A file can name no others."""
    found: list[Any] = []
    for each in alternatives(hint):
        if is_dataclass(each):
            found.append(each)
        elif Protocol in getattr(each, "__bases__", ()) and each is not Outcome and not is_model(each):
            found.extend(_implementations(each))
    return {record.__name__: record for record in found}


@cache
def record_alone(hint: Any) -> bool:
    """Whether the hint names one record, so that a file need not."""
    return [is_dataclass(each) for each in alternatives(hint) if each is not NoneType] == [True]


def _implementations(protocol: type) -> list[Any]:
    """The records that have a protocol's methods, in the package that declares it."""
    home = protocol.__module__.rpartition(".")[0]
    modules = [import_module(f"{home}.{each.name}") for each in pkgutil.iter_modules(import_module(home).__path__)]
    records = [each for module in modules for each in vars(module).values() if isinstance(each, type)]
    records = [each for each in records if is_dataclass(each) and each.__module__.startswith(home)]
    methods = {name for name, value in vars(protocol).items() if callable(value) and not name.startswith("_")}
    return [each for each in records if methods <= set(dir(each))]
