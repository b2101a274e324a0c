"""`causalshift diagnose`."""

from pathlib import Path

from causalshift.cli.options import Reading
from causalshift.cli.printing import show_json, show_result
from causalshift.cli.tables import as_in_training, column, model_table, open_model, read_all, response, with_targets
from causalshift.robustness.diagnosis.diagnose import diagnose
from causalshift.tables.selection import Selection


def run(path: Path, files: list[Path], reading: Reading, *, environment: str | None, json: bool) -> None:
    """Diagnose the batches in `files` against the model saved at `path`."""
    model = open_model(path)
    targets = model.columns_.responses.names
    reading = as_in_training(reading, path, files)
    selection = with_targets(Selection(environment=environment, optional=targets), targets, model.columns_.responses)
    table = model_table(model, files, reading, selection)
    frame = read_all(table)
    y = response(frame, targets) if set(targets) <= set(frame.column_names) else None
    result = diagnose(model, frame, y, column(frame, table.environment))
    if json:
        tables = {name: getattr(result, name).to_dict("index") for name in ("batches", "directions", "differences")}
        show_json({"verdict": result.verdict, "gamma": result.gamma, **tables})
    else:
        show_result(result)
