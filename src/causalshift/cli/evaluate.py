"""`causalshift evaluate`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from causalshift.base.errors import InputError
from causalshift.base.names import split
from causalshift.cli.options import Reading
from causalshift.cli.printing import note, say, show_json, show_table
from causalshift.cli.tables import as_in_training, column, given, model_table, open_model, report_dropped
from causalshift.core.methods import method_of
from causalshift.robustness.evaluation import combine, evaluate, overall


def run(
    path: Path,
    files: list[Path],
    reading: Reading,
    *,
    target: str | None,
    environment: str | None,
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
    table = model_table(model, files, reading, targets, environment, screening="test")
    label = table.environment
    if label is None:
        note("No environment column was found, so all rows count as one. Name it with --environment.")

    if (method := method_of(model)) and method.causal:
        note(
            f"{method.class_name} predicts y under intervention. "
            "These scores are meaningful only for randomised treatments."
        )

    def score(frame: pa.Table) -> pd.DataFrame:
        y = np.column_stack([frame[name] for name in targets])  # by position: --target may rename them
        return evaluate(model, frame, y, environment=column(frame, label), level=level, **given(model, frame))

    scores = combine(map(score, table))
    report_dropped(table.dropped)
    if json:
        show_json({**overall(scores).to_dict("index"), "environments": scores.to_dict("index")})
    else:
        show_table(scores)
        say()
        show_table(overall(scores))
        if "coverage" in scores:
            say(f"\nCoverage and width are those of intervals that aim at {100 * level:g}%. Lower scores are better.")
