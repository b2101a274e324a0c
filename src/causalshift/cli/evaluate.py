"""`causalshift evaluate`."""

from pathlib import Path

import numpy as np

from causalshift.base.atomic import check_output
from causalshift.base.errors import InputError, counted
from causalshift.cli.notes import NO_ENVIRONMENT, report_reading
from causalshift.cli.options import Reading
from causalshift.cli.printing import note, say, show_json, show_table
from causalshift.cli.tables import (
    as_in_training,
    column,
    exposure_column,
    given,
    model_table,
    note_weights,
    open_model,
    response,
    target_columns,
    weight_column,
    with_model_targets,
    with_weight,
)
from causalshift.cli.validation import as_json, explain_summary, show_narrow, show_summary, show_text
from causalshift.data.methods import method_of
from causalshift.outcomes.classes import event_scope
from causalshift.tables.selection import Selection
from causalshift.validation.evaluation import Evaluation, overall
from causalshift.validation.summary import Validation

_CLASS_KEY = (
    "Lower is better for a loss or a Brier score, and higher for the AUC, accuracy and concordance. "
    "Well-calibrated risks have slope 1, intercept 0 and observed over expected 1."
)


def run(
    path: Path,
    files: list[Path],
    reading: Reading,
    *,
    target: str | None,
    environment: str | None,
    exposure: str | None,
    sample_weight: str | None,
    event: str | None,
    horizon: float | None,
    level: float,
    report: Path | None,
    json: bool,
) -> None:
    """Score the model saved at `path`, a batch of rows at a time."""
    model = open_model(path)
    targets = target_columns(model, target, event)
    if not targets:
        raise InputError("The model does not know its target's name. Give it with --target.")
    reading = as_in_training(reading, path, files)
    exposure = exposure_column(model, exposure, needed=True)
    selection = with_model_targets(Selection(environment=environment, screening="test"), targets, model)
    weight = weight_column(path, sample_weight)
    selection = with_weight(with_weight(selection, exposure), weight, optional=not sample_weight)
    table = model_table(model, files, reading, selection)
    note_weights(table, weight)
    if report:
        check_output(report, [path, *table.paths])
    label = table.environment
    if label is None:
        note(NO_ENVIRONMENT)

    if (method := method_of(model)) and method.causal:
        note(
            f"{method.class_name} predicts y under intervention. "
            "These scores are meaningful only for randomised treatments."
        )

    evaluation, batches = Evaluation(model, level, horizon), []
    for frame in table:
        y = response(frame, targets)
        if len(targets) > 1 and not model.outcome_.censored:  # by position, since --target may rename them
            y = np.column_stack([frame[name] for name in targets])
        roles = {"environment": column(frame, label), "sample_weight": column(frame, weight)}
        rows = evaluation.add(frame, y, **roles, **given(model, frame, exposure))
        if report:
            batches.append(rows)
    scores = evaluation.table()
    report_reading(table.dropped, table.gaps)
    if report:
        from causalshift.comparison.external_validation import ExternalValidation
        from causalshift.report import write_report

        write_report(ExternalValidation.of_batches(scores, batches, model, level), report)
        note(f"Wrote the report to {report}.")
    at_horizon = {} if evaluation.horizon is None else {"horizon": evaluation.horizon.time}
    if json:
        show_json({**overall(scores).to_dict("index"), **as_json(Validation(scores))} | at_horizon)
    else:
        _show(Validation(scores), level)
        if evaluation.horizon is not None:
            show_text(f"{evaluation.horizon.scope} --horizon chooses another.")
        if scope := event_scope(model.columns_.responses):
            show_text(scope)


def _show(validation: Validation, level: float) -> None:
    """The summary comes last, where a long table does not push it off the screen."""
    scores = validation.by_environment
    if len(scores) == 1:
        show_summary(
            validation, f"{counted(scores['n'].iloc[0], 'row')} in the environment {scores.index.tolist()[0]!r}"
        )
    else:
        show_narrow("By environment, with standard errors in brackets", validation.sections()[-1].table)
        say("\nOver environments\n")
        show_table(overall(scores).T.rename_axis("metric"))
        show_summary(validation, "Random-effects summary")
        explain_summary()
    if "auc" in scores:
        show_text(_CLASS_KEY)
    if "set_size" in scores:
        show_text(f"Coverage and set size are those of sets of classes that aim at {100 * level:g}%.")
    elif "coverage" in scores:
        show_text(f"The intervals aim at a coverage of {100 * level:g}%. Of the other measures, lower is better.")
