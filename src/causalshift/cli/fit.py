"""`causalshift fit`."""

from pathlib import Path

from causalshift.cli.describe import show_model, summary
from causalshift.cli.methods import build, side_columns
from causalshift.cli.options import Method, Reading, Roles
from causalshift.cli.printing import note, show_json
from causalshift.cli.tables import report_dropped, training_arguments, training_table
from causalshift.data.atomic import check_output
from causalshift.storage import save


def run(files: list[Path], roles: Roles, settings: Method, reading: Reading, output: Path | None, json: bool) -> None:
    model, sides = build(settings, roles.reference), side_columns(settings, roles.environment)
    table = training_table(files, roles, reading, [name for names in sides.values() for name in names])
    if output:
        check_output(output, table.paths)
    frame = table.read()
    report_dropped(table)
    model.fit(**training_arguments(frame, table, roles), **{role: frame[names] for role, names in sides.items()})
    if output:
        save(model, output)
        note(f"Saved the model to {output}.")
    if json:
        show_json(summary(model))
    else:
        show_model(model)
