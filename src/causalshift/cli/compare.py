"""`causalshift compare`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from causalshift.base import names
from causalshift.base.atomic import check_output
from causalshift.base.errors import InputError, counted, listing
from causalshift.cli.describe import equation_as_json
from causalshift.cli.options import Reading, Roles, Saving
from causalshift.cli.printing import note, say, show_json, show_result, with_json_keys
from causalshift.cli.split import split_rows
from causalshift.cli.tables import (
    column,
    dialect_of,
    environment_column,
    note_weights,
    read_all,
    response,
    save_model,
    table_for,
    training_arguments,
    training_table,
    with_targets,
    with_weight,
)
from causalshift.cli.target import Target, find_target
from causalshift.cli.validation import as_json, explain_summary, show_summary, show_text
from causalshift.comparison.candidates import CONSTANT
from causalshift.comparison.compare import compare
from causalshift.comparison.result import Comparison
from causalshift.data.inputs import to_matrix
from causalshift.estimators.blend_model import BlendModel
from causalshift.tables.output import check_format, write_table
from causalshift.tables.paths import expand
from causalshift.tables.selection import KEPT, Selection
from causalshift.validation.evaluation import overall


def run(
    files: list[Path],
    roles: Roles,
    reading: Reading,
    saving: Saving,
    *,
    tests: list[Path],
    split: str | None,
    folds: str,
    horizon: float | None,
    report: Path | None,
    predictions: Path | None,
    keep: str | None,
    methods: str,
    shift: float,
    neural: bool,
    json: bool,
) -> None:
    """Compare the methods, write the report and the model, and print the verdict."""
    if shift != 1 and methods == "linear":
        raise InputError("--shift applies to the blend, which --methods linear leaves out. Remove one of them.")
    if split and tests:
        raise InputError("--split and --test both say which rows are the test rows. Remove one of them.")
    if keep and not predictions:
        raise InputError("--keep names columns for the file of --predictions. Add that, or remove --keep.")
    output, kept = saving.output, list(dict.fromkeys(names.split(keep)))
    target = find_target(files, roles, dialect_of(reading))
    trained, tested = split_rows(split, files, dialect_of(reading), target.names) if split else (None, None)
    table = training_table(files, roles, reading, target, gaps=True, rows=trained, kept=kept)
    label = environment_column(table, "compare")
    tests = expand(tests) if tests else []
    if shared := [path for path in tests if any(map(path.samefile, table.paths))]:
        raise InputError(
            f"{shared[0]} is both a training and a test file, which would flatter every score. Choose one."
        )
    written = [path for path in (report, output, predictions) if path]
    if len({path.resolve() for path in written}) < len(written):
        raise InputError("Two of --report, --output and --predictions name the same file. Give each its own.")
    for path in written:
        check_output(path, [*table.paths, *tests])
    if predictions:
        check_format(predictions)
    frame = read_all(table)
    arguments = training_arguments(frame, table, roles, target)
    test = None
    if tests or tested:
        selection = Selection(environment=label, optional=[label], screening="test", rows=tested, verbatim=kept)
        test = _test_data(tests or files, selection, reading, roles, target, arguments)
        arguments["test_weight"] = column(test[0], roles.sample_weight)
        if tested:
            note(f"Testing on the {counted(len(test[0]), 'row')} where {tested.column!r} is {listing(tested.labels)}.")
    if target.reason:
        note(target.reason)
    # The reader has screened the values already, and in the words of the command line.
    arguments |= {"reference": roles.reference, "neural": neural, "guarantee": saving.guarantee}
    arguments |= {"methods": methods, "shift": shift, "ordered": roles.in_time, "bounds": roles.target_range}
    arguments |= {"folds": int(folds) if folds.isdecimal() else folds, "horizon": horizon}
    result = compare(**arguments, outcome=target.outcome.name, test=test, verbose=True, trust_values=True)
    if tested and (seen := result.test_rows.keys() & result.models[result.pooled].environments_.keys()):
        note(f"Warning: the test scores in {listing(sorted(seen, key=str))} may flatter, as training has rows there.")
    # The files come first, so that a pipe that closes early, as into `head`, does not lose them.
    if report:
        from causalshift.report import write_report

        write_report(result, report)
        note(f"Wrote the report to {report}.")
    if output and result.model:
        save_model(result.model, output, reading, roles.sample_weight, statistics=saving.statistics)
        note(f"Saved the calibrated model to {output}.")
    if predictions and result.prediction_table is not None:
        parts = [_prediction_rows(result.prediction_table, "held out", frame, kept)]
        if test and result.test_prediction_table is not None:
            tested_rows = result.test_prediction_table.reindex(columns=result.prediction_table.columns, fill_value=1.0)
            parts.append(_prediction_rows(tested_rows, "test", test[0], kept))  # without weights, each has 1
        write_table(predictions, parts)
        note(f"Wrote the predictions to {predictions}. {len(parts[0]):,} of {len(frame):,} rows were held out.")
    if json:
        _show_json(result)
    else:
        show_comparison(result)
    if output and not result.model:
        raise InputError("No model was saved, since none can be recommended. Use fit, with a --gamma of your choice.")
    if predictions and not result.model:
        raise InputError("No predictions were written, since there are too few environments to hold any out.")


def _test_data(
    files: list[Path], selection: Selection, reading: Reading, roles: Roles, target: Target, training: dict[str, Any]
) -> tuple[Any, ...]:
    """The `test` of `compare`, with its columns read as they were in `training`."""
    features = to_matrix(training["X"], "X", gaps=True)[1]
    responses = None if target.outcome.censored else target.outcome.encode(training["y"])[1]
    selection = with_weight(with_targets(selection, target.names, responses), roles.exposure)
    table = table_for(features, files, reading, with_weight(selection, roles.sample_weight, optional=True), gaps=True)
    note_weights(table, roles.sample_weight)
    frame = read_all(table)
    exposure = [column(frame, roles.exposure)] if roles.exposure else []
    return frame, response(frame, target.names), column(frame, selection.environment), *exposure


def _prediction_rows(table: pd.DataFrame, part: str, read: pa.Table, kept: list[str]) -> pa.Table:
    """The `kept` columns of the rows that were `read`, and their predictions. A name that is taken gets a prefix."""
    own = {"part": [part] * len(table), **{str(name): cells for name, cells in table.drop(columns="row").items()}}
    rows = table["row"].to_numpy()
    return pa.table({KEPT + name if name in own else name: read[KEPT + name].take(rows) for name in kept} | own)


def show_comparison(result: Comparison) -> None:
    """Print the verdict, the table and the notes."""
    show_result(result)
    if result.model and result.recommended != CONSTANT and (summary := result.model.summary()).equation:
        if summary.equation.footnote:
            pointer = "Rows far beyond the training ones take a further step, which --json gives."
            summary = replace(summary, equation=replace(summary.equation, footnote=pointer))
        say(f"\nCoefficients of {result.recommended}\n\n{summary.coefficients_as_text()}")
    if result.validation is not None:
        where = counted(len(result.validation.by_environment), "held-out environment")
        show_summary(result.validation, f"Validation of {result.recommended} in {where}")
        if result.test_validation is not None:
            where = counted(len(result.test_validation.by_environment), "test environment")
            show_summary(result.test_validation, f"Validation of the final model in {where}")
        explain_summary()
        if result.outcome.quadratic and result.models[result.pooled].columns_.responses.width > 1:
            show_text("Unlike the methods' table, these figures are in the responses' own units.")
    say()
    for line in [*result.notes, *([result.model.promise_] if result.model else [])]:
        say(line)
    if result.test_intervals is not None:
        scores = overall(result.test_intervals)
        mean, worst = scores["coverage"]
        if "set_size" in scores:
            kind, size = "sets of classes", f"with {scores['set_size']['mean']:.3g} classes on average"
        else:
            kind, size = "intervals", f"at width {scores['width']['mean']:.3g}"
        say(f"On the test data, 90% {kind} cover {mean:.0%} of the rows (at worst {worst:.0%}), {size}.")


def _by_row(table: pd.DataFrame) -> dict[Any, Any]:
    return with_json_keys(table).to_dict("index")


def _show_json(result: Comparison) -> None:
    intervals, expected, model = result.test_intervals, result.expected_error, result.model
    show_json(
        {
            "verdict": result.verdict,
            "failures": result.failures,
            "recommended": result.recommended,
            "reference": result.reference,
            "held_out": result.held_out,
            "ordered": result.ordered,
            "shift": result.shift,
            "expected_error": None if expected is None else _by_row(expected),
            "validation": result.validation and as_json(result.validation),
            "test_validation": result.test_validation and as_json(result.test_validation),
            "horizon": result.horizon and result.horizon.time,
            "coverage": None if model is None or result.horizon else model.coverage_.to_dict(),
            "coverage_failures": result.coverage_failures.to_dict(),
            "label_plan": None if model is None else _by_row(model.label_plan_),
            "effects": _by_row(result.effects),
            "weights": model.weights_.to_dict() if isinstance(model, BlendModel) else None,
            **equation_as_json(None if model is None else model.summary().equation),
            "methods": _by_row(result.table),
            "final_settings": result.final_settings,
            "errors": result.errors.to_dict(),
            "intervals": result.model and result.model.promise_,
            "test": None if intervals is None else overall(intervals).to_dict("index"),
            "test_coverage_failures": result.test_coverage_failures.to_dict(),
            "notes": result.notes,
        }
    )
