"""`causalshift predict`."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from causalshift.cli.options import Reading, split
from causalshift.cli.printing import note
from causalshift.cli.tables import open_model, report_dropped, table_for
from causalshift.data.atomic import check_output
from causalshift.data.errors import InputError, listing
from causalshift.data.files.output import write_table


def run(path: Path, files: list[Path], output: Path, keep: str | None, reading: Reading) -> None:
    model, kept = open_model(path), split(keep)
    environment = model.columns_.environment if reading.drop_missing else None
    table = table_for(model.columns_, files, reading, verbatim=kept, environment=environment, optional=[environment])
    check_output(output, [path, *table.paths])

    def batch(frame: pd.DataFrame) -> pa.Table:
        results = _predictions(model, frame)
        if clashing := [name for name in kept if name in results]:
            raise InputError(f"The kept column {listing(clashing)} has the name of an output column. Rename it.")
        return pa.table({name: pa.array(frame[f"kept {name}"]) for name in kept} | results)

    write_table(output, map(batch, table))
    report_dropped(table)
    note(f"Wrote the predictions to {output}.")


def _predictions(model: Any, frame: pd.DataFrame) -> dict[str, Any]:
    names = model.columns_.responses.names
    results = {"prediction": model.predict(frame)}
    return {
        kind if len(names) == 1 else f"{name}_{kind}": values.reshape(len(frame), -1)[:, j]
        for j, name in enumerate(names)
        for kind, values in results.items()
    }
