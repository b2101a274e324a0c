"""The commands and their help. Each imports its work only when it runs."""

from pathlib import Path
from typing import Literal

from cyclopts import App, Parameter

from causalshift import __version__
from causalshift.cli.options import Method, Reading, Roles

app = App(
    name="causalshift",
    help="Prediction that holds up in a new environment.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
_METHOD, _READING = Method(), Reading()


@app.command
def demo(study: Literal["simulated", "rpe1"] = "simulated", /) -> None:
    """Show what robustness buys, on simulated shifts or on gene knockdowns.

    Parameters
    ----------
    study
        simulated needs no network; rpe1 downloads 3 MB once.
    """
    from causalshift.cli.demo import run

    run(study)


@app.command
def fit(
    files: list[Path],
    /,
    *,
    roles: Roles,
    settings: Method = _METHOD,
    reading: Reading = _READING,
    output: Path | None = None,
    json: bool = False,
) -> None:
    """Fit one method, print it and save it.

    Parameters
    ----------
    files
        Tables to train on, joined by column name.
    output
        Where to save the model.
    json
        Print JSON.
    """
    from causalshift.cli.fit import run

    run(files, roles, settings, reading, output, json)


@app.command
def predict(
    model: Path, files: list[Path], /, *, output: Path, keep: str | None = None, reading: Reading = _READING
) -> None:
    """Write a saved model's predictions, in the order of the rows.

    Parameters
    ----------
    model
        A file saved by fit.
    files
        Tables that hold the model's predictors.
    output
        A .csv, .tsv, .csv.gz or .parquet file to write.
    keep
        Columns to copy into the output, separated by commas.
    """
    from causalshift.cli.predict import run

    run(model, files, output, keep, reading)


@app.command
def evaluate(
    model: Path,
    files: list[Path],
    /,
    *,
    target: str | None = None,
    environment: str | None = None,
    reading: Reading = _READING,
    json: bool = False,
) -> None:
    """Score a saved model in each environment.

    Parameters
    ----------
    model
        A file saved by fit.
    files
        Tables that hold the predictors and the target.
    target
        The response's column, if not the one used in training.
    environment
        The environments' column, if not the one used in training.
    json
        Print JSON.
    """
    from causalshift.cli.evaluate import run

    run(model, files, target, environment, reading, json)
