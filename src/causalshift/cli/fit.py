"""`causalshift fit`."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa

from causalshift.base.atomic import check_output
from causalshift.base.errors import ConvergenceError, InputError
from causalshift.cli.cluster import fit_on_cluster
from causalshift.cli.describe import show_model, summary_as_json
from causalshift.cli.methods import build_estimator, role_columns
from causalshift.cli.options import MethodOptions, Reading, Roles, Saving
from causalshift.cli.printing import note, show_json
from causalshift.cli.streaming import NO_WEIGHT, Arguments, StreamSummary, summarise_stream, weighted_rows
from causalshift.cli.tables import report_dropped, save_model, training_arguments, training_table
from causalshift.core.dataset import Dataset, prepare
from causalshift.core.methods import METHODS
from causalshift.core.protocols import Model
from causalshift.core.scikit import clone
from causalshift.linear.protocols import FitsMoments
from causalshift.robustness.calibration.calibrated import Calibrated, held_out_labels
from causalshift.selection.folds import FEWEST_HELD_OUT
from causalshift.tables.table import Table, concatenate

_SMALL_CELLS = 2**22
_WIDEST_STREAM = 2_000


def run(
    files: list[Path],
    roles: Roles,
    settings: MethodOptions,
    reading: Reading,
    saving: Saving,
    *,
    scheduler: str | None,
    json: bool,
) -> None:
    """Fit one method, calibrate it where that is possible, save it and print it."""
    model = build_estimator(settings, roles.reference)
    sides = role_columns(settings, has_environment=bool(roles.environment or reading.environment_from_filename))
    beside = [name for names in sides.values() for name in names]
    table = training_table(files, roles, reading, beside, unlabelled=settings.adapt_to is not None)
    if saving.output:
        check_output(saving.output, table.paths)
    arguments = partial(training_arguments, table=table, roles=roles, sides=sides)
    if scheduler is None:
        data = _fit_here(model, table, arguments)
    else:
        summary = fit_on_cluster(model, table, arguments, scheduler)
        data = _sample_of(summary, model, arguments)
    if not METHODS[settings.method].causal:
        model = _calibrated(model, data, saving.guarantee)
    if saving.output:
        save_model(model, saving.output, saving, reading)
        note(f"Saved the model to {saving.output}.")
    if json:
        show_json(summary_as_json(model))
    else:
        show_model(model)


def _fit_here(model: Model, table: Table, arguments: Arguments) -> Dataset:
    """Fit `model`, and return the rows to calibrate on.

    The table is streamed where the method needs only moments, unless it is small, or so wide that they are the larger.
    """
    batches, held, cells = iter(table), deque[pa.Table](), 0
    for batch in batches:
        held.append(batch)
        cells += len(batch) * batch.num_columns
        if cells > _SMALL_CELLS and isinstance(model, FitsMoments) and len(table.features) <= _WIDEST_STREAM:
            summary = summarise_stream(chain(_drain(held), batches), arguments)
            report_dropped(table.dropped)
            if summary is None:
                raise InputError(NO_WEIGHT)
            return _sample_of(summary, model.fit_moments(summary.moments), arguments)
    report_dropped(table.dropped)
    frame = weighted_rows(concatenate(_drain(held)), arguments)
    if not len(frame):
        raise InputError(NO_WEIGHT)
    data = prepare(**arguments(frame), outcome=model.outcome_)
    model.fit_dataset(data)
    return data


def _drain(batches: deque[pa.Table]) -> Iterator[pa.Table]:
    """Hand the batches on without keeping them, so that their memory is freed on the way."""
    while batches:
        yield batches.popleft()


def _sample_of(summary: StreamSummary, model: Model, arguments: Arguments) -> Dataset:
    return prepare(**arguments(summary.sample), outcome=model.outcome_, known=model.columns_)


def _calibrated(model: Model, data: Dataset, guarantee: str) -> Model:
    if len(held_out_labels(model, data.environments.labels)) < FEWEST_HELD_OUT:
        return model
    try:
        return Calibrated(clone(model), guarantee).calibrate(model, data)
    except (InputError, ConvergenceError) as error:
        note(f"Could not calibrate intervals, as a fit without some environments failed: {error}")
        return model
