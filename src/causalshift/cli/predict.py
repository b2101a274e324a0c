"""`causalshift predict`."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from causalshift.adaptation.adapted import Adapted
from causalshift.base.arrays import Integers, Mask
from causalshift.base.atomic import check_output
from causalshift.base.errors import InputError, counted, listing
from causalshift.base.names import split
from causalshift.cli.adapt import SiteTable, environments_of
from causalshift.cli.notes import report_reading
from causalshift.cli.options import Reading
from causalshift.cli.predictions import ClassColumns, NumberColumns, RiskColumns, RowsForModel, prediction_columns
from causalshift.cli.printing import note
from causalshift.cli.tables import (
    as_in_training,
    exposure_column,
    given,
    model_table,
    open_model,
    weight_column,
    with_weight,
)
from causalshift.data.inputs import to_matrix
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Model
from causalshift.diagnosis.far_values import FAR, far_values
from causalshift.tables.output import write_table
from causalshift.tables.selection import KEPT, Selection
from causalshift.tables.table import COMPLETE

MARKS = "far_values"


def run(
    path: Path,
    files: list[Path],
    reading: Reading,
    *,
    output: Path,
    level: float | None,
    quantiles: str | None,
    band: float | None,
    horizon: str | None,
    keep: str | None,
    exposure: str | None,
    adapt: bool,
    target: str | None,
    environment: str | None,
) -> None:
    """Write the predictions of the model saved at `path`, a batch of rows at a time."""
    if not adapt and (target or environment):
        raise InputError("--target and --environment apply to predict only with --adapt. Add it, or remove them.")
    model, kept = open_model(path), list(dict.fromkeys(split(keep)))
    levels = _numbers(quantiles, "--quantiles", "0.1,0.9")
    columns = prediction_columns(model, level, levels, band, _numbers(horizon, "--horizon", "365,730"))
    if clashing := [name for name in kept if name in (*columns.names, MARKS)]:
        raise InputError(f"The kept column {listing(clashing)} has the name of an output column. Rename it.")
    reading = as_in_training(reading, path, files)
    exposed_by = exposure_column(model, exposure)
    selection = Selection(verbatim=kept, environment=environment, labelled=False)
    selection = with_weight(selection, exposed_by, optional=not exposure)
    table = model_table(model, files, reading, selection, in_place=True)
    check_output(output, [path, *table.paths])
    if model.columns_.exposure is not None and not (exposed_by and exposed_by in table):
        lacking = f"the column {exposed_by!r}" if exposed_by else "an exposure"
        note(f"Without {lacking}, the predictions are per unit of exposure. --exposure names another column.")
    outputs = Outputs(columns, kept, exposed_by, check_values=not reading.trust_values)
    if adapt:
        names = {"target": target, "exposure": exposure, "environment": environment}
        sites = SiteTable.of(model, files, reading, weight=weight_column(path), **names)
        outputs.adapted, outputs.environment = sites.by_environment(), table.environment
    try:
        write_table(output, map(outputs.of_batch, table))
    except FirstFarValue:  # the column of marks is written only where there is something to mark
        outputs.marking = True
        write_table(output, map(outputs.of_batch, table))
    report_reading(table.dropped, table.gaps, "There is no prediction for")
    if outputs.marked_rows:
        note(
            f"Warning: {listing(outputs.marked_columns, 3)} lies over {FAR} standard deviations from its training "
            f"mean, or holds a missing-value code, in {counted(outputs.marked_rows, 'row')}. The column {MARKS} marks "
            "those predictions: do not trust them. Check the units, or name the code with --missing."
        )
    if levels or level is not None:
        note(model.summary().intervals)
    note(f"Wrote the predictions to {output}.")


def _numbers(text: str | None, option: str, example: str) -> list[float]:
    try:
        return list(dict.fromkeys(map(float, split(text))))
    except ValueError:
        raise InputError(f"{option} must be numbers such as {example}, not {text!r}.") from None


class FirstFarValue(Exception):
    """A batch has a row to mark, and the output so far has no column for it."""


@dataclass
class Outputs:
    """Turns batches of input into batches of output, and counts the rows that it marks."""

    columns: NumberColumns | ClassColumns | RiskColumns
    kept: list[str]
    exposure: str | None
    check_values: bool
    adapted: dict[str, Adapted] = field(default_factory=dict)  # by environment; other rows get the general model
    environment: str | None = None
    marking: bool = False
    marked_rows: int = 0
    marked_columns: dict[str, None] = field(default_factory=dict)

    def of_batch(self, frame: pa.Table) -> pa.Table:
        """The kept columns, the predictions and, if `marking`, the names of each row's far values."""
        # A dropped row gets NaN, which keeps the later rows beside their input. An empty line would be skipped.
        model, rows, usable = self.columns.model, np.arange(len(frame)), frame
        if COMPLETE in frame.column_names:
            rows, usable = rows[frame[COMPLETE].to_numpy()], frame.filter(frame[COMPLETE])
        X = to_matrix(usable, "X", model.columns_.features, gaps=model.allows_missing())[0] if len(usable) else None
        far = far_values(model, X) if X is not None and self.check_values else {}
        if far and not self.marking:
            raise FirstFarValue
        results = self.columns.of([] if X is None else self._parts(X, usable, rows), len(frame))
        output = pa.table([*(frame[KEPT + name] for name in self.kept), *results], [*self.kept, *self.columns.names])
        return output.append_column(MARKS, self._marks(far, rows, len(frame))) if self.marking else output

    def _parts(self, X: Matrix, frame: pa.Table, rows: Integers) -> list[RowsForModel]:
        """The rows of X and `frame`, which stand at `rows` in the output, by the model that predicts them."""
        model = self.columns.model
        if not self.adapted:
            return [RowsForModel(model, X, given(model, frame, self.exposure), rows)]
        groups: list[tuple[Model, Integers]] = []
        left = np.ones(len(frame), bool)
        for label, own in environments_of(frame, self.environment).items():
            groups.append((self.adapted[label], own))
            left[own] = False
        if left.any():
            groups.append((model, np.flatnonzero(left)))
        return [
            RowsForModel(each, X.subset(own), given(model, frame.take(own), self.exposure), rows[own])
            for each, own in groups
        ]

    def _marks(self, far: dict[str, Mask], rows: Integers, count: int) -> pa.Array:
        marks = np.full(count, None, object)
        for name, is_far in far.items():
            self.marked_columns[name] = None
            marks[rows[is_far]] = [name if mark is None else f"{mark}, {name}" for mark in marks[rows[is_far]]]
        column = pa.array(marks, pa.string())
        self.marked_rows += count - column.null_count
        return column
