"""`causalshift predict`."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from causalshift.base.arrays import Floats, Integers, Mask
from causalshift.base.atomic import check_output
from causalshift.base.errors import InputError, counted, listing
from causalshift.base.names import split
from causalshift.cli.options import Reading
from causalshift.cli.printing import note
from causalshift.cli.tables import as_in_training, given, model_table, open_model, report_dropped
from causalshift.core.inputs import to_matrix
from causalshift.core.matrix import Matrix
from causalshift.core.protocols import Model
from causalshift.probabilistic.model import Probabilistic
from causalshift.robustness.diagnosis.far_values import FAR, far_values
from causalshift.tables.output import write_table
from causalshift.tables.selection import KEPT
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
    keep: str | None,
) -> None:
    """Write the predictions of the model saved at `path`, a batch of rows at a time."""
    model, kept = open_model(path), list(dict.fromkeys(split(keep)))
    try:
        levels = list(dict.fromkeys(map(float, split(quantiles))))
    except ValueError:
        raise InputError(f"--quantiles must be numbers such as 0.1,0.9, not {quantiles!r}.") from None
    if (levels or level is not None) and not isinstance(model, Probabilistic):
        raise InputError(
            "This model predicts a mean only: it was not calibrated, which takes 3 environments besides the "
            "reference. Fit with more, or with --method ipp for a model's own intervals."
        )
    names = _names(model, level, levels)
    if clashing := [name for name in kept if name in (*names, MARKS)]:
        raise InputError(f"The kept column {listing(clashing)} has the name of an output column. Rename it.")
    reading = as_in_training(reading, path, files)
    table = model_table(model, files, reading, (), None, verbatim=kept, labelled=False, in_place=True)
    check_output(output, [path, *table.paths])
    outputs = Outputs(model, level, levels, kept, check_values=not reading.trust_values)
    try:
        write_table(output, map(outputs.of_batch, table))
    except FirstFarValue:  # the column of marks is written only where there is something to mark
        outputs.marking = True
        write_table(output, map(outputs.of_batch, table))
    report_dropped(table.dropped, "There is no prediction for")
    if outputs.marked_rows:
        note(
            f"Warning: {listing(outputs.marked_columns, 3)} lies over {FAR} standard deviations from its training "
            f"mean, or holds a missing-value code, in {counted(outputs.marked_rows, 'row')}. The column {MARKS} marks "
            "those predictions: do not trust them. Check the units, or name the code with --missing."
        )
    if levels or level is not None:
        note(model.summary().intervals)
    note(f"Wrote the predictions to {output}.")


class FirstFarValue(Exception):
    """A batch has a row to mark, and the output so far has no column for it."""


@dataclass
class Outputs:
    """Turns batches of input into batches of output, and counts the rows that it marks."""

    model: Model
    level: float | None
    quantiles: list[float]
    kept: list[str]
    check_values: bool
    marking: bool = False
    marked_rows: int = 0
    marked_columns: dict[str, None] = field(default_factory=dict)

    def of_batch(self, frame: pa.Table) -> pa.Table:
        """The kept columns, the predictions and, if `marking`, the names of each row's far values."""
        names = _names(self.model, self.level, self.quantiles)
        # A row with a gap gets NaN, which keeps the later rows beside their input. An empty line would be skipped.
        results, rows, usable = np.full((len(names), len(frame)), np.nan), np.arange(len(frame)), frame
        if COMPLETE in frame.column_names:
            rows, usable = rows[frame[COMPLETE].to_numpy()], frame.filter(frame[COMPLETE])
        far: dict[str, Mask] = {}
        if len(usable):
            X = to_matrix(usable, "X", self.model.columns_.features)[0]
            far = far_values(self.model, X) if self.check_values else {}
            if far and not self.marking:
                raise FirstFarValue
            results[:, rows] = _predictions(self.model, X, given(self.model, usable), self.level, self.quantiles)
        output = pa.table([*(frame[KEPT + name] for name in self.kept), *results], [*self.kept, *names])
        return output.append_column(MARKS, self._marks(far, rows, len(frame))) if self.marking else output

    def _marks(self, far: dict[str, Mask], rows: Integers, count: int) -> pa.Array:
        marks = np.full(count, None, object)
        for name, is_far in far.items():
            self.marked_columns[name] = None
            marks[rows[is_far]] = [name if mark is None else f"{mark}, {name}" for mark in marks[rows[is_far]]]
        column = pa.array(marks, pa.string())
        self.marked_rows += count - column.null_count
        return column


def _names(model: Model, level: float | None, quantiles: list[float]) -> list[str]:
    responses = model.columns_.responses.names
    kinds = ["prediction"] if level is None else ["prediction", "lower", "upper"]
    kinds += [f"q{q}" for q in quantiles]
    return [kind if len(responses) == 1 else f"{name}_{kind}" for name in responses for kind in kinds]


def _predictions(
    model: Model, X: Matrix, others: dict[str, pa.Table], level: float | None, quantiles: list[float]
) -> Floats:
    """(outputs, rows), in the order of `_names`."""
    if level is None and not quantiles:
        parts = [model.predict(X, **others)]
    else:
        assert isinstance(model, Probabilistic)
        distribution = model.predict_distribution(X, **others)
        parts = [distribution.mean]
        parts += [] if level is None else [distribution.interval(level)]
        parts += [distribution.quantiles(quantiles)] if quantiles else []
    values = np.concatenate([part.reshape(X.length, model.columns_.responses.width, -1) for part in parts], axis=2)
    return values.reshape(X.length, -1).T
