"""`causalshift fit`."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from pathlib import Path

import pyarrow as pa

from causalshift.base.atomic import check_output
from causalshift.base.errors import ConvergenceError, InputError, listing
from causalshift.base.names import split
from causalshift.base.threads import blas_for
from causalshift.calibration.model import CalibratedModel
from causalshift.cli.describe import show_model, summary_as_json
from causalshift.cli.methods import build_estimator, choose_method, role_columns
from causalshift.cli.notes import report_reading
from causalshift.cli.options import MethodOptions, Reading, Roles, Saving
from causalshift.cli.printing import note, show_json
from causalshift.cli.tables import dialect_of, save_model, training_arguments, training_table
from causalshift.cli.target import Target, find_target
from causalshift.cli.workers import cluster_at
from causalshift.comparison.subjects import find_repeated_subjects
from causalshift.data.dataset import Dataset, prepare
from causalshift.data.methods import METHODS, Method
from causalshift.data.partitions import Stream
from causalshift.data.protocols import Model, ReadsPartitions
from causalshift.data.scikit import clone
from causalshift.estimators.blend_model import BlendModel
from causalshift.estimators.calibrated import Calibrated, held_out_labels
from causalshift.estimators.large_tables import NO_WEIGHT, Arguments, fit_parts, takes_moments, weighted_rows
from causalshift.estimators.remote_tables import read_on_workers
from causalshift.outcomes.bounds import check_bounds, find_bounds
from causalshift.tables.table import Table, concatenate
from causalshift.validation.folds import FEWEST_HELD_OUT

_SMALL_CELLS = 2**22
_MOST_HELD_CELLS = 2**25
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
    causal = any(row.causal and row.name == settings.method for row in METHODS.values())
    target = find_target(files, roles, dialect_of(reading), causal=causal)
    method = choose_method(settings.method, target)
    job = Job(files, roles, settings, reading, saving, target, scheduler)
    try:
        model, data = job.fit(method, watch_for_gaps=settings.method is None and not method.gaps and not scheduler)
    except GapFound as found:
        note(
            f"Using --method boosted, since {listing(found.columns, 3)} has gaps and {method.name} needs complete "
            "rows. --drop-missing leaves such rows out instead."
        )
        method = choose_method("boosted", target)
        model, data = job.fit(method)
    if target.reason:
        note(target.reason)
    if data is not None and not method.causal and not isinstance(model, CalibratedModel):
        pa.default_memory_pool().release_unused()  # or calibration's memory would come on top of the batches'
        model = _calibrated(model, data, saving.guarantee, roles)
    if roles.target_range != "auto" and not isinstance(model, CalibratedModel):
        raise InputError(
            f"--bounds applies to calibrated models, which take {FEWEST_HELD_OUT} environments besides the reference "
            "and no causal method. Remove it, or use --method blend."
        )
    if data is not None and isinstance(model, CalibratedModel) and (subjects := find_repeated_subjects(data)):
        note(str(subjects))
    if saving.output:
        save_model(model, saving.output, reading, roles.sample_weight, statistics=saving.statistics)
        note(f"Saved the model to {saving.output}.")
    if json:
        show_json(summary_as_json(model))
    else:
        show_model(model)


class GapFound(Exception):
    """The default method needs complete rows, and these predictors have gaps."""

    def __init__(self, columns: list[str]) -> None:
        self.columns = columns


@dataclass(frozen=True)
class Job:
    """All that the command was told, but the method."""

    files: list[Path]
    roles: Roles
    settings: MethodOptions
    reading: Reading
    saving: Saving
    target: Target
    scheduler: str | None

    def fit(self, method: Method, *, watch_for_gaps: bool = False) -> tuple[Model, Dataset | None]:
        """The fitted model, and the rows to calibrate on.

        `watch_for_gaps` raises `GapFound` at the first gap, so that a complete table is read only once.
        """
        roles, settings, reading = self.roles, self.settings, self.reading
        model = build_estimator(method, settings, roles.reference, self.target.outcome)
        if isinstance(model, CalibratedModel):
            model.set_params(ordered=roles.in_time)
            if not model.outcome_.censored:
                model.set_params(guarantee=self.saving.guarantee)
            if check_bounds(roles.target_range, model.outcome_) is not None:
                model.set_params(bounds=roles.target_range)
        has_environment = bool(roles.environment or reading.environment_from_filename)
        sides = role_columns(method, settings, has_environment=has_environment)
        table = training_table(
            self.files,
            roles,
            reading,
            self.target,
            gaps=method.gaps or watch_for_gaps,
            beside=[name for role, names in sides.items() if role != "cluster" for name in names],
            labels=[name for name in sides.get("cluster", []) if name not in split(roles.environment)],
            unlabelled=settings.adapt_to is not None,
        )
        if self.saving.output:
            check_output(self.saving.output, table.paths)
        arguments = partial(training_arguments, table=table, roles=roles, target=self.target, sides=sides)
        if settings.cluster and (self.scheduler or settings.covariance == "classical"):
            raise InputError("--cluster goes with neither --scheduler nor --covariance classical. Remove one of them.")
        if self.scheduler is None:
            return model, _fit_here(model, table, _first_pass(table, watch_for_gaps), arguments, roles.in_time)
        if model.outcome_.censored:
            raise InputError("A time to event is fitted in memory. Remove --scheduler.")
        if not isinstance(model, ReadsPartitions):
            raise InputError(
                "--scheduler applies to the methods that work from moments, and to anchor, ipp and blend. Remove it."
            )
        with cluster_at(self.scheduler):
            batches, summary = read_on_workers(table, model, arguments, report_reading)
            return model, fit_parts(model, batches, arguments, roles.in_time, summary)


def _first_pass(table: Table, watch_for_gaps: bool) -> Iterator[pa.Table]:
    """The table's batches, and then a note on what they lacked."""
    for batch in table:
        if watch_for_gaps and table.gaps.missing:
            raise GapFound(list(table.gaps.missing))
        yield batch
    report_reading(table.dropped, table.gaps)


def _fit_here(
    model: Model, table: Table, batches: Iterator[pa.Table], arguments: Arguments, ordered: bool | str
) -> Dataset | None:
    """Fit `model` in memory or, once the table proves too large, to a stream. Return the rows to calibrate on."""
    held, cells, most = deque[pa.Table](), 0, _most_held_cells(model, table)
    for batch in batches:
        held.append(batch)
        cells += len(batch) * batch.num_columns
        if cells > most:
            passes = chain([chain(_drain(held), batches)], map(iter, repeat(table)))
            return fit_parts(model, Stream(passes.__next__), arguments, ordered)
    frame, given = weighted_rows(concatenate(_drain(held)), arguments)
    if not len(frame):
        raise InputError(NO_WEIGHT)
    data = prepare(**given, outcome=model.outcome_, gaps=model.allows_missing(), ordered=ordered)
    model.fit_dataset(data)
    return data


def _most_held_cells(model: Model, table: Table) -> float:
    """Moments take one pass, but outgrow a very wide table. The blend takes several, and other methods too many."""
    if takes_moments(model) and len(table.features) <= _WIDEST_STREAM:
        return _SMALL_CELLS
    return _MOST_HELD_CELLS if isinstance(model, BlendModel) and not model.outcome_.censored else math.inf


def _drain(batches: deque[pa.Table]) -> Iterator[pa.Table]:
    """Hand the batches on without keeping them, so that their memory is freed on the way."""
    while batches:
        yield batches.popleft()


def _calibrated(model: Model, data: Dataset, guarantee: str, roles: Roles) -> Model:
    # Bounds that do not suit y are no mere failure to calibrate.
    find_bounds(roles.target_range, model.outcome_, data.y.take(), data.exposure)
    if len(held_out_labels(model, data.environments.labels)) < FEWEST_HELD_OUT:
        return model
    try:
        with blas_for(data.X.width):
            return Calibrated(clone(model), guarantee, roles.in_time, roles.target_range).calibrate(model, data)
    except (InputError, ConvergenceError) as error:
        note(f"Could not calibrate the model, as a fit without some environments failed: {error}")
        return model
