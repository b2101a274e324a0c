"""`causalshift diagnose`."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import fill

import pyarrow as pa

from causalshift.base.errors import counted
from causalshift.cli.options import Reading
from causalshift.cli.printing import note, say, show_json, show_result, show_sections
from causalshift.cli.tables import (
    as_in_training,
    column,
    exposure_column,
    given,
    model_table,
    open_model,
    read_all,
    response,
    with_exposure,
    with_targets,
)
from causalshift.diagnosis.diagnose import diagnose
from causalshift.tables.selection import Selection


def run(
    path: Path,
    files: list[Path],
    reading: Reading,
    *,
    environment: str | None,
    exposure: str | None,
    shifts: bool,
    json: bool,
) -> None:
    """Diagnose the batches in `files` against the model saved at `path`."""
    model = open_model(path)
    targets, exposed_by = model.columns_.responses.names, exposure_column(model, exposure)
    reading = as_in_training(reading, path, files)
    selection = Selection(environment=environment, optional=targets, gaps=() if reading.drop_missing else targets)
    selection = with_exposure(
        with_targets(selection, targets, model.columns_.responses), exposed_by, optional=not exposure
    )
    table = model_table(model, files, reading, selection)
    frame = read_all(table)
    y = response(frame, targets) if _is_labelled(frame, targets) else None
    exposures = given(model, frame, exposed_by).get("exposure")
    result = diagnose(model, frame, y, column(frame, table.environment), exposure=exposures)
    if json:
        tables = {name: getattr(result, name).to_dict("index") for name in ("batches", "directions", "differences")}
        show_json({"verdict": result.verdict, "guarantee": result.guarantee, "gamma": result.gamma, **tables})
        return
    show_result(result)
    if shifts and result.loss_name is not None:
        say(f"\n{fill(result.guarantee, 100)}")
        show_sections(result.shift_sections())


def _is_labelled(frame: pa.Table, targets: Sequence[str]) -> bool:
    """Whether every row has its target. A file that is ready for adapt has it in some rows only."""
    if not set(targets) <= set(frame.column_names):
        return False
    lacking = int(frame.select(targets).to_pandas().isna().any(axis=1).sum())
    if lacking:
        note(
            f"The target is missing in {counted(lacking, 'row')}, so only the predictors are checked. "
            "evaluate --drop-missing scores the labelled rows."
        )
    return not lacking
