"""`causalshift fit`."""

from pathlib import Path
from typing import Any

from sklearn.base import clone

from causalshift.cli.describe import show_model, summary
from causalshift.cli.methods import build, side_columns
from causalshift.cli.options import Method, Reading, Roles
from causalshift.cli.printing import note, show_json
from causalshift.cli.tables import read_all, training_arguments, training_table
from causalshift.data.atomic import check_output
from causalshift.data.dataset import Dataset, prepare
from causalshift.data.errors import ConvergenceError, InputError
from causalshift.robustness.calibrated import Calibrated, held_out_labels
from causalshift.selection.folds import FEWEST_HELD_OUT
from causalshift.storage import save


def run(
    files: list[Path], roles: Roles, settings: Method, reading: Reading, output: Path | None, guarantee: str, json: bool
) -> None:
    model, sides = build(settings, roles.reference), side_columns(settings, roles.environment)
    beside = [name for names in sides.values() for name in names]
    table = training_table(files, roles, reading, beside, unlabelled=settings.adapt_to is not None)
    if output:
        check_output(output, table.paths)
    frame = read_all(table)
    arguments = training_arguments(frame, table, roles) | {role: frame[names] for role, names in sides.items()}
    if settings.method == "div":
        model.fit(**arguments)
    else:
        data = prepare(**arguments)
        model = _calibrated(model._fit(data), data, guarantee)
    if output:
        save(model, output)
        note(f"Saved the model to {output}.")
    if json:
        show_json(summary(model))
    else:
        show_model(model)


def _calibrated(model: Any, data: Dataset, guarantee: str) -> Any:
    if len(held_out_labels(model, data.environments.labels)) < FEWEST_HELD_OUT:
        return model
    try:
        return Calibrated(clone(model), guarantee)._calibrate(model, data)
    except (InputError, ConvergenceError) as error:
        note(f"Could not calibrate intervals, as a fit without some environments failed: {error}")
        return model
