"""`causalshift predict`."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from causalshift.base.arrays import Floats
from causalshift.base.atomic import check_output
from causalshift.base.errors import InputError, listing
from causalshift.base.names import split
from causalshift.cli.options import Reading
from causalshift.cli.printing import note
from causalshift.cli.tables import given, model_table, open_model, report_dropped
from causalshift.core.protocols import Model
from causalshift.linear.protocols import Diagnosable
from causalshift.probabilistic.model import Probabilistic
from causalshift.robustness.calibration.calibrated import unwrapped
from causalshift.robustness.diagnosis.far_values import FAR, FarValues
from causalshift.tables.output import write_table
from causalshift.tables.selection import KEPT
from causalshift.tables.table import COMPLETE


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
    if clashing := [name for name in kept if name in names]:
        raise InputError(f"The kept column {listing(clashing)} has the name of an output column. Rename it.")
    table = model_table(model, files, reading, (), None, verbatim=kept, labelled=False, in_place=True)
    check_output(output, [path, *table.paths])
    far = _far_values(model)

    def batch(frame: pa.Table) -> pa.Table:
        # A row with a gap gets NaN, which keeps the later rows beside their input. An empty line would be skipped.
        results, rows, usable = np.full((len(names), len(frame)), np.nan), slice(None), frame
        if COMPLETE in frame.column_names:
            rows, usable = frame[COMPLETE].to_numpy(), frame.filter(frame[COMPLETE])
        if len(usable):
            results[:, rows] = _predictions(model, usable, level, levels)
            if far:
                far.see(usable)
        return pa.table([*(frame[KEPT + name] for name in kept), *results], [*kept, *names])

    write_table(output, map(batch, table))
    report_dropped(table.dropped, "There is no prediction for")
    if far and (counts := far.counts):
        note(
            f"Warning: {listing((name for name, _ in counts.most_common()), 3)} lies over {FAR} standard deviations "
            f"from its training mean in up to {max(counts.values()):,} rows. Check its units, and run diagnose."
        )
    if levels or level is not None:
        note(model.summary().intervals)
    note(f"Wrote the predictions to {output}.")


def _far_values(model: Model) -> FarValues | None:
    inner = unwrapped(model)
    profile = inner.training_statistics().profile if isinstance(inner, Diagnosable) else None
    return None if profile is None else FarValues(profile, model.columns_.features)


def _names(model: Model, level: float | None, quantiles: list[float]) -> list[str]:
    responses = model.columns_.responses.names
    kinds = ["prediction"] if level is None else ["prediction", "lower", "upper"]
    kinds += [f"q{q}" for q in quantiles]
    return [kind if len(responses) == 1 else f"{name}_{kind}" for name in responses for kind in kinds]


def _predictions(model: Model, frame: pa.Table, level: float | None, quantiles: list[float]) -> Floats:
    """(outputs, rows), in the order of `_names`."""
    if level is None and not quantiles:
        parts = [model.predict(frame, **given(model, frame))]
    else:
        assert isinstance(model, Probabilistic)
        distribution = model.predict_distribution(frame, **given(model, frame))
        parts = [distribution.mean]
        parts += [] if level is None else [distribution.interval(level)]
        parts += [distribution.quantiles(quantiles)] if quantiles else []
    values = np.concatenate([part.reshape(len(frame), model.columns_.responses.width, -1) for part in parts], axis=2)
    return values.reshape(len(frame), -1).T
