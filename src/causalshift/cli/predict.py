"""`causalshift predict`."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from causalshift.cli.describe import about_intervals
from causalshift.cli.options import Reading, split
from causalshift.cli.printing import note
from causalshift.cli.tables import given, model_table, open_model, report_dropped
from causalshift.data.atomic import check_output
from causalshift.data.errors import InputError, listing
from causalshift.data.files.output import write_table
from causalshift.data.files.selection import KEPT


def run(
    path: Path,
    files: list[Path],
    output: Path,
    level: float | None,
    quantiles: str | None,
    keep: str | None,
    reading: Reading,
) -> None:
    model, kept = open_model(path), split(keep)
    try:
        levels = [float(q) for q in split(quantiles)]
    except ValueError:
        raise InputError(f"--quantiles must be numbers such as 0.1,0.9, not {quantiles!r}.") from None
    if levels or level is not None:
        if not hasattr(model, "predict_distribution"):
            raise InputError(
                "This model predicts a mean only: it was not calibrated, which takes 3 environments besides the "
                "reference. Fit with more, or with --method ipp for a model's own intervals."
            )
        note(about_intervals(model))
    table = model_table(model, files, reading, (), None, verbatim=kept, labelled=False)
    check_output(output, [path, *table.paths])

    def batch(frame: pa.Table) -> pa.Table:
        results = _predictions(model, frame, level, levels)
        if clashing := [name for name in kept if name in results]:
            raise InputError(f"The kept column {listing(clashing)} has the name of an output column. Rename it.")
        return pa.table({name: frame[KEPT + name] for name in kept} | results)

    write_table(output, map(batch, table))
    report_dropped(table.dropped)
    note(f"Wrote the predictions to {output}.")


def _predictions(model: Any, frame: pa.Table, level: float | None, quantiles: list[float]) -> dict[str, Any]:
    names = model.columns_.responses.names
    if level is None and not quantiles:
        results = {"prediction": model.predict(frame, **given(model, frame))}
    else:
        distribution = model.predict_distribution(frame, **given(model, frame))
        results = {"prediction": distribution.mean}
        if level is not None:
            results["lower"], results["upper"] = np.moveaxis(distribution.interval(level), -1, 0)
        if quantiles:
            results.update(
                zip((f"q{q}" for q in quantiles), np.moveaxis(distribution.quantiles(quantiles), -1, 0), strict=True)
            )
    return {
        kind if len(names) == 1 else f"{name}_{kind}": values.reshape(len(frame), -1)[:, j]
        for j, name in enumerate(names)
        for kind, values in results.items()
    }
