"""`causalshift fit`."""

from pathlib import Path

from causalshift.cli.describe import show_model, summary
from causalshift.cli.methods import build
from causalshift.cli.options import Method, Reading, Roles, split
from causalshift.cli.printing import note, show_json
from causalshift.cli.tables import report_dropped, training_arguments, training_table
from causalshift.data.atomic import check_output
from causalshift.data.errors import InputError
from causalshift.storage import save


def run(files: list[Path], roles: Roles, settings: Method, reading: Reading, output: Path | None, json: bool) -> None:
    model, anchors = build(settings, roles.reference), split(settings.anchors)
    if roles.environment is None and not anchors:
        raise InputError(f"--method {settings.method} learns from environments. Name their column with --environment.")
    table = training_table(files, roles, reading, anchors)
    if output:
        check_output(output, table.paths)
    frame = table.read()
    report_dropped(table)
    model.fit(**training_arguments(frame, table, roles), **({"anchors": frame[anchors]} if anchors else {}))
    if output:
        save(model, output)
        note(f"Saved the model to {output}.")
    if json:
        show_json(summary(model))
    else:
        show_model(model)
