"""`causalshift evaluate`."""

from pathlib import Path

import numpy as np

from causalshift.base.errors import InputError
from causalshift.base.names import split
from causalshift.cli.notes import NO_ENVIRONMENT, report_reading
from causalshift.cli.options import Reading
from causalshift.cli.printing import note, say, show_json, show_table
from causalshift.cli.tables import (
    as_in_training,
    column,
    exposure_column,
    given,
    model_table,
    open_model,
    with_exposure,
    with_targets,
)
from causalshift.data.methods import method_of
from causalshift.tables.selection import Selection
from causalshift.validation.evaluation import Evaluation, overall

_CLASS_KEY = (
    "Lower is better for log loss and Brier score, and higher for AUC and accuracy. "
    "Well-calibrated risks have slope 1 and intercept 0."
)


def run(
    path: Path,
    files: list[Path],
    reading: Reading,
    *,
    target: str | None,
    environment: str | None,
    exposure: str | None,
    level: float,
    json: bool,
) -> None:
    """Score the model saved at `path`, a batch of rows at a time."""
    model = open_model(path)
    columns = model.columns_
    if target is None and not columns.responses.named:
        raise InputError("The model does not know its target's name. Give it with --target.")
    targets = split(target) or columns.responses.names
    reading = as_in_training(reading, path, files)
    exposure = exposure_column(model, exposure, needed=True)
    selection = with_targets(Selection(environment=environment, screening="test"), targets, columns.responses)
    table = model_table(model, files, reading, with_exposure(selection, exposure))
    label = table.environment
    if label is None:
        note(NO_ENVIRONMENT)

    if (method := method_of(model)) and method.causal:
        note(
            f"{method.class_name} predicts y under intervention. "
            "These scores are meaningful only for randomised treatments."
        )

    evaluation = Evaluation(model, level)
    for frame in table:
        # By position, since --target may rename them.
        y = column(frame, targets[0]) if len(targets) == 1 else np.column_stack([frame[name] for name in targets])
        evaluation.add(frame, y, environment=column(frame, label), **given(model, frame, exposure))
    scores = evaluation.table()
    report_reading(table.dropped, table.gaps)
    if json:
        show_json({**overall(scores).to_dict("index"), "environments": scores.to_dict("index")})
    else:
        show_table(scores)
        say()
        show_table(overall(scores))
        if "auc" in scores:
            say(f"\n{_CLASS_KEY}")
        if "set_size" in scores:
            say(f"Coverage and set size are those of sets of classes that aim at {100 * level:g}%.")
        elif "coverage" in scores:
            say(f"\nCoverage and width are those of intervals that aim at {100 * level:g}%. Lower scores are better.")
