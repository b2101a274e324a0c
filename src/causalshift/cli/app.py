"""The commands and their help. Each imports its work only when it runs."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from causalshift import __version__
from causalshift.cli.options import MethodOptions, Reading, Roles, Saving

app = App(
    name="causalshift",
    help="Prediction that holds up in a new environment.",
    version=__version__,
    suppress_keyboard_interrupt=False,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
Threads = Annotated[int | None, Parameter(help="How many threads to use; -1 for every core (default: all allowed).")]
_METHOD, _READING, _SAVING = MethodOptions(), Reading(), Saving()
_ALARM_STATUS = 3  # 1 is a solver that failed, and 2 a mistake in the input


@app.command
def demo(study: Literal["simulated", "rpe1"] = "simulated", /) -> None:
    """Compare, predict, adapt and diagnose on simulated hospitals, or compare on gene knockdowns.

    Parameters
    ----------
    study
        simulated needs no network; rpe1 downloads 3 MB once.
    """
    from causalshift.cli.demo import run

    run(study)


@app.command
def compare(
    files: list[Path],
    /,
    *,
    roles: Roles,
    test: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    split: str | None = None,
    folds: str = "auto",
    horizon: float | None = None,
    report: Path | None = None,
    predictions: Path | None = None,
    keep: str | None = None,
    saving: Saving = _SAVING,
    methods: Literal["all", "linear"] = "all",
    shift: float = 1,
    neural: bool = False,
    reading: Reading = _READING,
    n_jobs: Threads = None,
    json: bool = False,
) -> None:
    """Score every method on held-out environments, recommend one, and save it with calibrated intervals.

    Parameters
    ----------
    files
        Tables to train on, joined by column name, or a folder of Parquet files.
    test
        Tables that are scored, and never used for choosing.
    split
        A column that marks the test rows, with labels such as train and test. Name any others, as in fold=4,5.
    folds
        each leaves out one environment at a time, and a number makes at most so many folds. More take longer.
    horizon
        With --event: the time by which the risks are scored. By default, that of the median event.
    report
        An HTML file to write.
    predictions
        A .csv, .tsv, .csv.gz or .parquet file for the recommended method's held-out and test predictions.
    keep
        Columns, such as an identifier, to copy into that file, separated by commas.
    methods
        linear leaves out the blend and the trees, so that the saved model has coefficients.
    shift
        How many times stronger, in variance, than the training shifts a new one may be.
    neural
        Also try engression and neural IPP, which takes minutes.
    json
        Print JSON.
    """
    from causalshift.cli.compare import run

    with _threads(n_jobs):
        run(
            files,
            roles,
            reading,
            saving,
            tests=test or [],
            split=split,
            folds=folds,
            horizon=horizon,
            report=report,
            predictions=predictions,
            keep=keep,
            methods=methods,
            shift=shift,
            neural=neural,
            json=json,
        )


@app.command
def stable(
    files: list[Path],
    /,
    *,
    roles: Roles,
    level: float = 0.05,
    reading: Reading = _READING,
    n_jobs: Threads = None,
    json: bool = False,
) -> None:
    """Tell which predictors keep their link to the target in every environment, and which are shown to cause it.

    Parameters
    ----------
    files
        Tables, joined by column name, or a folder of Parquet files.
    level
        The accepted chance of naming any false cause.
    json
        Print JSON.
    """
    from causalshift.cli.stable import run

    with _threads(n_jobs):
        run(files, roles, reading, level=level, json=json)


@app.command
def diagnose(
    model: Path,
    files: list[Path],
    /,
    *,
    environment: str | None = None,
    exposure: str | None = None,
    sample_weight: str | None = None,
    shifts: bool = False,
    report: Path | None = None,
    ordered: Annotated[bool | None, Parameter(negative="--no-ordered")] = None,
    fail_on_alarm: bool = False,
    reading: Reading = _READING,
    n_jobs: Threads = None,
    json: bool = False,
) -> int:
    """Tell whether new batches are like training, beyond it or have a column at fault, and what loss to expect.

    Parameters
    ----------
    model
        A file saved by fit or compare.
    files
        Tables that hold the predictors, and the target if it is known.
    environment
        The batches' column, if not the one used in training.
    exposure
        For counts: the exposure's column, if not the one used in training.
    sample_weight
        The weights' column, if not the one used in training. With "", the rows count alike.
    shifts
        Also tell how far each batch lies from the training data, and which γ would bound its error.
    report
        An HTML file to write.
    ordered
        For the report: whether the batches follow each other in time, so that it shows their trend. By default,
        dates do.
    fail_on_alarm
        Exit with status 3 if any batch raises an alarm. The output and the report are written all the same.
    json
        Print JSON.
    """
    from causalshift.cli.diagnose import run

    with _threads(n_jobs):
        alarm = run(
            model,
            files,
            reading,
            environment=environment,
            exposure=exposure,
            sample_weight=sample_weight,
            shifts=shifts,
            report=report,
            ordered=ordered,
            json=json,
        )
    return _ALARM_STATUS if alarm and fail_on_alarm else 0


@app.command
def adapt(
    model: Path,
    files: list[Path],
    /,
    *,
    output: Path,
    target: str | None = None,
    exposure: str | None = None,
    event: str | None = None,
    reading: Reading = _READING,
    n_jobs: Threads = None,
    json: bool = False,
) -> None:
    """Adapt a saved model to one new environment, from its rows and as many labels as they have.

    Parameters
    ----------
    model
        A file saved by fit or compare.
    files
        Tables with the environment's rows. Leave the target empty in those that have no label.
    output
        Where to save the adapted model.
    target
        The labels' column, if not the one used in training.
    exposure
        For counts: the exposure's column, if not the one used in training.
    event
        For a time to event: the events' column, if not the one used in training.
    json
        Print JSON.
    """
    from causalshift.cli.adapt import run

    with _threads(n_jobs):
        run(model, files, reading, output=output, target=target, exposure=exposure, event=event, json=json)


@app.command
def fit(
    files: list[Path],
    /,
    *,
    roles: Roles,
    settings: MethodOptions = _METHOD,
    reading: Reading = _READING,
    n_jobs: Threads = None,
    saving: Saving = _SAVING,
    scheduler: str | None = None,
    json: bool = False,
) -> None:
    """Fit one method, print it and save it.

    Parameters
    ----------
    files
        Tables to train on, joined by column name, or a folder of Parquet files.
    scheduler
        The address of a running Dask cluster whose workers can see the files.
    json
        Print JSON.
    """
    from causalshift.cli.fit import run

    with _threads(n_jobs):
        run(files, roles, settings, reading, saving, scheduler=scheduler, json=json)


@app.command
def predict(
    model: Path,
    files: list[Path],
    /,
    *,
    output: Path,
    level: float | None = None,
    quantiles: str | None = None,
    band: float | None = None,
    horizon: str | None = None,
    keep: str | None = None,
    exposure: str | None = None,
    adapt: bool = False,
    target: str | None = None,
    environment: str | None = None,
    reading: Reading = _READING,
    n_jobs: Threads = None,
) -> None:
    """Write a saved model's predictions, in the order of the rows.

    Parameters
    ----------
    model
        A file saved by fit or compare.
    files
        Tables that hold the model's predictors.
    output
        A .csv, .tsv, .csv.gz or .parquet file to write.
    level
        Also write the ends of intervals at this level, such as 0.9; for classes, the set of likely ones.
    quantiles
        Also write these quantiles, such as 0.1,0.5,0.9.
    band
        div: also write the ends of a band for the mean at this level, such as 0.9.
    horizon
        For a time to event: write the risk by these times, such as 365,730. By default, the median event's.
    keep
        Columns to copy into the output, separated by commas.
    exposure
        For counts: the exposure's column, if not the one used in training.
    adapt
        First adapt the model to each environment in the files, with whatever labels its rows have.
    target
        With --adapt: the labels' column, if not the one used in training.
    environment
        With --adapt: the environments' column, if not the one used in training.
    """
    from causalshift.cli.predict import run

    with _threads(n_jobs):
        run(
            model,
            files,
            reading,
            output=output,
            level=level,
            quantiles=quantiles,
            band=band,
            horizon=horizon,
            keep=keep,
            exposure=exposure,
            adapt=adapt,
            target=target,
            environment=environment,
        )


@app.command
def evaluate(
    model: Path,
    files: list[Path],
    /,
    *,
    target: str | None = None,
    environment: str | None = None,
    exposure: str | None = None,
    sample_weight: str | None = None,
    event: str | None = None,
    horizon: float | None = None,
    level: float = 0.9,
    report: Path | None = None,
    reading: Reading = _READING,
    n_jobs: Threads = None,
    json: bool = False,
) -> None:
    """Score a saved model in each environment, and pool the scores.

    Parameters
    ----------
    model
        A file saved by fit or compare.
    files
        Tables that hold the predictors and the target.
    target
        The response's column, if not the one used in training.
    environment
        The environments' column, if not the one used in training.
    exposure
        For counts: the exposure's column, if not the one used in training.
    sample_weight
        The weights' column, if not the one used in training. With "", the rows count alike.
    event
        For a time to event: the events' column, if not the one used in training.
    horizon
        For a time to event: the time by which the risks are scored. By default, that of the median training event.
    level
        The level of the intervals, or sets of classes, whose coverage and size are reported.
    report
        An HTML file to write.
    json
        Print JSON.
    """
    from causalshift.cli.evaluate import run

    with _threads(n_jobs):
        run(
            model,
            files,
            reading,
            target=target,
            environment=environment,
            exposure=exposure,
            sample_weight=sample_weight,
            event=event,
            horizon=horizon,
            level=level,
            report=report,
            json=json,
        )


def _threads(n_jobs: int | None) -> AbstractContextManager[None]:
    from causalshift.base.threads import limit_threads

    return limit_threads(n_jobs)
