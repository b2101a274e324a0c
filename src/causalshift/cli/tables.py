"""From options and saved models to the tables that commands read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import narwhals as nw
import pyarrow as pa

from causalshift.base.errors import InputError, counted
from causalshift.base.names import split
from causalshift.cli.options import Reading, Roles, Saving
from causalshift.cli.printing import note
from causalshift.core.protocols import Model
from causalshift.core.schema import Schema
from causalshift.linear.moments import Moments
from causalshift.storage.files import load, reading_options, write_file
from causalshift.tables.selection import Selection
from causalshift.tables.source import Dialect
from causalshift.tables.table import FILENAME, Table


def training_table(
    files: Sequence[Path], roles: Roles, reading: Reading, beside: Sequence[str] = (), unlabelled: bool = False
) -> Table:
    """`beside` names columns with a role of their own, such as anchors. `unlabelled` rows may lack the target."""
    selection = Selection(
        numbers=[*split(roles.target), *filter(None, [roles.sample_weight])],
        weights=roles.sample_weight,
        screening="training",
        beside=beside,
        gaps=split(roles.target) if unlabelled else (),
        features=None if roles.features is None else split(roles.features),
        exclude=split(roles.exclude),
        environment=roles.environment,
        categorical=split(roles.categorical),
    )
    table = Table(files, selection, _dialect(reading))
    if not table.features:
        raise InputError("No column is left to predict from. Check --features and --exclude.")
    return table


def _dialect(reading: Reading) -> Dialect:
    options: dict[str, Any] = asdict(reading) | {"missing": tuple(split(reading.missing))}
    return Dialect(**options)


def training_arguments(
    frame: pa.Table, table: Table, roles: Roles, sides: dict[str, list[str]] | None = None
) -> dict[str, Any]:
    """The arguments of `fit`."""
    arguments = {"X": frame.select(table.features), "y": response(frame, split(roles.target))}
    for role, name in (("environment", table.environment), ("sample_weight", roles.sample_weight)):
        if name is not None:
            arguments[role] = column(frame, name)
    return arguments | {role: frame.select(names) for role, names in (sides or {}).items()}


def column(frame: pa.Table, name: str | None) -> nw.Series[Any] | None:
    """None if the table lacks it. Unlike an Arrow column, the result knows its name, which a model remembers."""
    return nw.from_native(frame.select([name])).get_column(name) if name and name in frame.column_names else None


def response(frame: pa.Table, names: Sequence[str]) -> Any:
    """y: one column, or a table of several."""
    return column(frame, names[0]) if len(names) == 1 else frame.select(names)


def save_model(model: Model, path: Path, saving: Saving, reading: Reading) -> None:
    """Save a model with those reading options that change what a later file's values mean."""
    options = {name: value for name, value in (("layer", reading.layer), ("missing", reading.missing)) if value}
    write_file(model, path, statistics=saving.statistics, reading=options)


def as_in_training(reading: Reading, path: Path, files: Sequence[Path]) -> Reading:
    """Fill in the options that `save_model` noted, unless they are given anew."""
    saved = reading_options(path)
    layer = saved.get("layer") if all(file.suffix.lower() == ".h5ad" for file in files) else None
    return replace(reading, layer=reading.layer or layer, missing=reading.missing or saved.get("missing"))


def open_model(path: Path) -> Model:
    """A saved model whose columns can be found in a file."""
    model = load(path)
    if isinstance(model, Moments):
        raise InputError(f"{path} holds moments, not a model. Fit one with fit_moments in Python.")
    if not model.columns_.features.named:
        raise InputError(
            f"The model in {path} was fitted on arrays, so its columns have no names to find in a file. "
            "Fit it on a data frame, or use it from Python."
        )
    return model


def table_for(
    schemas: Sequence[Schema],
    files: Sequence[Path],
    reading: Reading,
    targets: Sequence[str] = (),
    environment: str | None = None,
    in_place: bool = False,
    **rest: Any,
) -> Table:
    """A table with a fitted model's columns, each read as it was in training."""
    kinds = [pair for schema in schemas for pair in zip(schema.names, schema.levels, strict=True)]
    selection = Selection(
        numbers=[*(name for name, levels in kinds if levels is None), *targets],
        labels=[name for name, levels in kinds if levels],
        features=(),
        environment=environment,
        **rest,
    )
    return Table(files, selection, _dialect(reading), in_place=in_place)


def model_table(
    model: Model,
    files: Sequence[Path],
    reading: Reading,
    targets: Sequence[str],
    environment: str | None,
    optional: Sequence[str] = (),
    **rest: Any,
) -> Table:
    """The model's own environment column and DIV's covariates are read where the file has them."""
    covariates, own = model.columns_.covariates, model.columns_.environment
    if own == FILENAME and not environment:  # trained on one file for each environment
        reading = replace(reading, environment_from_filename=True)
    own = None if environment or {own, *split(own)} & set(model.columns_.features.names) else own
    optional = [*optional, *covariates.names, *filter(None, [own])]
    return table_for(
        [model.columns_.features, covariates], files, reading, targets, environment or own, optional=optional, **rest
    )


def read_all(table: Table) -> pa.Table:
    """The whole table, with a note on any rows that were dropped."""
    frame = table.read()
    report_dropped(table.dropped)
    return frame


def given(model: Model, frame: pa.Table) -> dict[str, pa.Table]:
    """DIV's covariates, where the table has any of them."""
    names = model.columns_.covariates.names
    return {"covariates": frame} if set(names) & set(frame.column_names) else {}


def report_dropped(dropped: Counter[str], fate: str = "Dropped") -> None:
    """Say how many rows had a missing value, by environment."""
    if dropped:
        counts = ", ".join(f"{label}: {count:,}" for label, count in sorted(dropped.items()))
        note(f"{fate} {counted(dropped.total(), 'row')} with missing values ({counts}).")
