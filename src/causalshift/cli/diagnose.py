"""`causalshift diagnose`."""

from pathlib import Path

from causalshift.base.atomic import check_output
from causalshift.base.display import wrap
from causalshift.base.errors import InputError
from causalshift.cli.options import Reading
from causalshift.cli.printing import note, say, show_json, show_result, show_sections
from causalshift.cli.tables import (
    as_in_training,
    column,
    exposure_column,
    given,
    model_table,
    note_weights,
    open_model,
    read_all,
    weight_column,
    with_model_targets,
    with_weight,
)
from causalshift.diagnosis.diagnose import diagnose
from causalshift.diagnosis.result import Diagnosis
from causalshift.tables.selection import Selection


def run(
    path: Path,
    files: list[Path],
    reading: Reading,
    *,
    environment: str | None,
    exposure: str | None,
    sample_weight: str | None,
    shifts: bool,
    report: Path | None,
    ordered: bool | None,
    json: bool,
) -> bool:
    """Diagnose the batches in `files` against the model saved at `path`, and tell whether any raises an alarm."""
    if ordered is not None and not report:
        raise InputError("--ordered and --no-ordered apply to the report. Add --report, or remove them.")
    model = open_model(path)
    targets, exposed_by = list(model.columns_.targets), exposure_column(model, exposure)
    reading = as_in_training(reading, path, files)
    selection = Selection(environment=environment, optional=targets, gaps=() if reading.drop_missing else targets)
    selection = with_weight(with_model_targets(selection, targets, model), exposed_by, optional=not exposure)
    weight = weight_column(path, sample_weight)
    table = model_table(model, files, reading, with_weight(selection, weight, optional=not sample_weight))
    note_weights(table, weight)
    if report:
        check_output(report, [path, *table.paths])
    frame = read_all(table)
    y = None
    if set(targets) <= set(frame.column_names):  # pandas keeps the gaps in Arrow's categories, which NumPy fills
        y = frame.select(targets).to_pandas().squeeze(axis="columns")
    exposures = given(model, frame, exposed_by).get("exposure")
    batches, weights = column(frame, table.environment), column(frame, weight)
    result = diagnose(model, frame, y, batches, sample_weight=weights, exposure=exposures)
    # The file comes first, so that a pipe that closes early, as into `head`, does not lose it.
    if report:
        from causalshift.report import write_report

        write_report(result, report, ordered="auto" if ordered is None else ordered)
        note(f"Wrote the report to {report}.")
    if json:
        _show_json(result)
    else:
        _show(result, shifts)
    return bool(result.batches["alarm"].any())


def _show_json(result: Diagnosis) -> None:
    tables = {name: getattr(result, name).to_dict("index") for name in ("batches", "directions", "differences")}
    show_json(
        {
            "verdict": result.verdict,
            "alarm": bool(result.batches["alarm"].any()),
            "answers": result.batches["answer"].value_counts().to_dict(),
            "guarantee": result.guarantee,
            "gamma": result.gamma,
            **tables,
        }
    )


def _show(result: Diagnosis, shifts: bool) -> None:
    show_result(result)
    if shifts and result.loss_name is not None:
        say(f"\n{wrap(result.guarantee)}")
        show_sections(result.shift_sections())
