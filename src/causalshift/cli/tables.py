"""From options and saved models to the tables that commands read."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import narwhals as nw
import pandas as pd
import pyarrow as pa

from causalshift.base.errors import InputError
from causalshift.base.names import split
from causalshift.cli.notes import report_reading
from causalshift.cli.options import Reading, Roles
from causalshift.cli.printing import note
from causalshift.cli.target import Target
from causalshift.comparison.event_leak import check_no_event_leak, check_no_other_endpoint
from causalshift.data.protocols import Model
from causalshift.data.schema import Schema
from causalshift.models.linear.moments import Moments
from causalshift.storage.files import load, reading_options, write_file
from causalshift.tables.parquet import check_order_is_kept
from causalshift.tables.selection import Rows, Selection
from causalshift.tables.source import Dialect
from causalshift.tables.table import FILENAME, Table


def training_table(
    files: Sequence[Path],
    roles: Roles,
    reading: Reading,
    target: Target,
    *,
    gaps: bool,
    beside: Sequence[str] = (),
    labels: Sequence[str] = (),
    unlabelled: bool = False,
    rows: Rows | None = None,
    kept: Sequence[str] = (),
) -> Table:
    """The table to fit to.

    With `gaps`, predictors keep theirs unless the user drops such rows. `beside` names columns with a role of their
    own, such as anchors, and `labels` those that only group the rows. `unlabelled` rows may lack the target.
    """
    weights = [name for name in (roles.sample_weight, roles.exposure) if name]
    if set(weights) & set(target.names):
        raise InputError("One column is named for two roles: the target, and a weight or exposure. Choose one.")
    selection = Selection(
        numbers=weights if target.values.text else [*target.names, *weights],
        classes={target.names[0]: ()} if target.values.text else {},
        weights=weights,
        keep_missing=gaps and not reading.drop_missing,
        screening="training",
        beside=beside,
        labels=labels,
        gaps=split(roles.target) if unlabelled else (),
        features=None if roles.features is None else split(roles.features),
        exclude=split(roles.exclude),
        environment=roles.environment,
        categorical=split(roles.categorical),
        rows=rows,
        verbatim=kept,
    )
    if target.outcome.censored:
        selection = with_targets(replace(selection, numbers=weights), target.names, None)
    table = Table(files, selection, dialect_of(reading))
    if not table.features:
        raise InputError("No column is left to predict from. Check --features and --exclude.")
    if roles.ordered and roles.environment:
        check_order_is_kept(table.paths, roles.environment)
    return table


def environment_column(table: Table, command: str) -> str:
    """The environments' column, for a command that cannot do without one."""
    if table.environment is None:
        raise InputError(
            f"{command} needs environments. Name their column with --environment, or use --environment-from-filename."
        )
    return table.environment


def dialect_of(reading: Reading) -> Dialect:
    """The reading options, as the readers take them."""
    options: dict[str, Any] = asdict(reading) | {"missing": tuple(split(reading.missing))}
    return Dialect(**options)


def training_arguments(
    frame: pa.Table, table: Table, roles: Roles, target: Target, sides: dict[str, list[str]] | None = None
) -> dict[str, Any]:
    """The arguments of `fit`."""
    if roles.features is None and target.outcome.censored:
        remedy = "Name such columns in --exclude or, if they are known, in --features."
        time, event = (_series(frame, name) for name in target.names)
        check_no_other_endpoint(time, event, table.features, partial(_series, frame), remedy)
    elif roles.features is None and len(target.names) == 1:
        remedy = "Use --target {time} --event {event}. If it is known, list it in --features; or --exclude it."
        check_no_event_leak(target.names[0], table.features, partial(_series, frame), remedy)
    arguments = {"X": frame.select(table.features), "y": response(target.spelt(frame), target.names)}
    single = {"environment": table.environment, "sample_weight": roles.sample_weight, "exposure": roles.exposure}
    arguments |= {role: column(frame, name) for role, name in single.items() if name is not None}
    return arguments | {role: frame.select(names) for role, names in (sides or {}).items()}


def _series(frame: pa.Table, name: str) -> pd.Series:
    return frame[name].to_pandas()


def column(frame: pa.Table, name: str | None) -> nw.Series[Any] | None:
    """None if the table lacks it. Unlike an Arrow column, the result knows its name, which a model remembers."""
    return nw.from_native(frame.select([name])).get_column(name) if name and name in frame.column_names else None


def response(frame: pa.Table, names: Sequence[str]) -> Any:
    """y: one column, or a table of several."""
    return column(frame, names[0]) if len(names) == 1 else frame.select(names)


def save_model(model: Model, path: Path, reading: Reading, weight: str | None, *, statistics: bool = False) -> None:
    """Save a model with the options that change what a later file's values mean, and the weights' column."""
    noted = {"layer": reading.layer, "missing": reading.missing, "weight": weight}
    options = {name: value for name, value in noted.items() if value}
    write_file(model, path, statistics=statistics, reading=options)


def as_in_training(reading: Reading, path: Path, files: Sequence[Path]) -> Reading:
    """Fill in the options that `save_model` noted, unless they are given anew."""
    saved = reading_options(path)
    layer = saved.get("layer") if all(file.suffix.lower() == ".h5ad" for file in files) else None
    return replace(reading, layer=reading.layer or layer, missing=reading.missing or saved.get("missing"))


def weight_column(path: Path, option: str | None = None) -> str | None:
    """The column that `--sample-weight` names, or else that of the model saved at `path`. An empty name is none."""
    return reading_options(path).get("weight") if option is None else option or None


def note_weights(table: Table, name: str | None) -> None:
    """Say whether the rows are weighted, where a column of weights is known."""
    if name:
        state = "are weighted by" if name in table else "count alike, as they have no column"
        note(f"The rows that are scored {state} {name!r}.")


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
    features: Schema,
    files: Sequence[Path],
    reading: Reading,
    selection: Selection,
    *,
    gaps: bool,
    in_place: bool = False,
) -> Table:
    """A table with the columns of `selection`, and with a fitted model's predictors read as they were in training."""
    selection = replace(
        _with_columns(selection, features),
        fitted=dict(zip(features.names, features.levels, strict=True)),
        keep_missing=gaps and not reading.drop_missing,
        features=(),
    )
    return Table(files, selection, dialect_of(reading), in_place=in_place)


def _with_columns(selection: Selection, schema: Schema) -> Selection:
    columns = list(zip(schema.names, schema.levels, strict=True))
    return replace(
        selection,
        numbers=[*(name for name, levels in columns if levels is None), *selection.numbers],
        labels=[*(name for name, levels in columns if levels), *selection.labels],
    )


def target_columns(model: Model, target: str | None, event: str | None = None) -> list[str]:
    """The columns of the labels: those that the options name, or else the model's own, if they have names."""
    own = list(model.columns_.targets) if model.columns_.responses.named else []
    if model.outcome_.censored and (target or event):
        names = [*(split(target) or own[:1]), *(split(event) or own[1:])]
        if len(names) != 2:
            raise InputError("Name one column of times with --target, and one of events with --event.")
        return names
    if event:
        raise InputError("--event applies to models of a time to event, and this is not one. Remove it.")
    return split(target) or own


def with_model_targets(selection: Selection, names: Sequence[str], model: Model) -> Selection:
    """Add the columns that hold a fitted model's labels."""
    return with_targets(selection, names, None if model.outcome_.censored else model.columns_.responses)


def with_targets(selection: Selection, names: Sequence[str], responses: Schema | None) -> Selection:
    """Add the columns that stand for `responses`: labels if its classes are no numbers. None is a time to event."""
    if responses is None:
        return replace(selection, numbers=[*selection.numbers, *names[:1]], classes=dict.fromkeys(names[1:], ()))
    if responses.coding:
        return replace(selection, classes=dict.fromkeys(names, tuple(label for label, _ in responses.coding)))
    if any(isinstance(each, str | bool) for each in responses.classes):
        return replace(selection, classes=dict.fromkeys(names, responses.levels[0] or ()))
    return replace(selection, numbers=[*selection.numbers, *names])


def with_weight(selection: Selection, name: str | None, *, optional: bool = False) -> Selection:
    """Add a column of weights or exposures, if there is one. A file may lack an `optional` one."""
    if not name or name in selection.weights:
        return selection
    return replace(
        selection,
        numbers=[*selection.numbers, name],
        weights=[*selection.weights, name],
        optional=[*selection.optional, name] if optional else selection.optional,
    )


def exposure_column(model: Model, option: str | None, *, needed: bool = False) -> str | None:
    """The column that `--exposure` names, or else the one that the model was trained with."""
    if option and (model.outcome_.censored or not model.outcome_.counted):
        raise InputError("--exposure applies to models for counts, and this is not one. Remove it.")
    if needed and not option and model.columns_.exposure == "":
        raise InputError("The model does not know its exposure's name. Give it with --exposure.")
    return option or model.columns_.exposure or None


def model_table(
    model: Model, files: Sequence[Path], reading: Reading, selection: Selection, *, in_place: bool = False
) -> Table:
    """The model's own environment column and DIV's covariates are read where the file has them."""
    columns, own = model.columns_, model.columns_.environment
    if own == FILENAME and not selection.environment:  # trained on one file for each environment
        reading = replace(reading, environment_from_filename=True)
    if selection.environment or {own, *split(own)} & set(columns.features.names):
        own = None
    selection = replace(
        _with_columns(selection, columns.covariates),
        environment=selection.environment or own,
        optional=[*selection.optional, *columns.covariates.names, *filter(None, [own])],
    )
    return table_for(columns.features, files, reading, selection, gaps=model.allows_missing(), in_place=in_place)


def read_all(table: Table) -> pa.Table:
    """The whole table, with notes on what it lacked."""
    frame = table.read()
    report_reading(table.dropped, table.gaps)
    return frame


def given(model: Model, frame: pa.Table, exposure: str | None = None) -> dict[str, Any]:
    """A count's exposure and DIV's covariates, where the table has them."""
    if exposure in frame.column_names:
        return {"exposure": frame[exposure].to_numpy()}
    names = model.columns_.covariates.names
    return {"covariates": frame} if set(names) & set(frame.column_names) else {}
