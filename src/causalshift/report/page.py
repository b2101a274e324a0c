"""`write_report`: one HTML file that needs nothing else."""

from os import PathLike
from pathlib import Path

from causalshift.base.atomic import replacing
from causalshift.base.errors import InputError
from causalshift.comparison.external_validation import ExternalValidation
from causalshift.comparison.result import Comparison
from causalshift.diagnosis.result import Diagnosis
from causalshift.report.comparison_page import comparison_page
from causalshift.report.diagnosis_page import diagnosis_page
from causalshift.report.validation_page import validation_page


def write_report(
    comparison: Comparison | ExternalValidation | Diagnosis, path: str | PathLike[str], *, ordered: bool | str = "auto"
) -> None:
    """Write a result's verdict, tables and plots to one HTML file, with no scripts or outside links.

    Each mark and figure in it rests on at least five rows. So smaller environments are joined with
    others or left out, and smaller batches of a diagnosis show only their answer.

    Parameters
    ----------
    comparison : Comparison, Validation or Diagnosis
        The result of `compare`, `validate` or `diagnose`.
    path : path
        A failure leaves an existing file as it was.
    ordered : bool or "auto"
        For a diagnosis: whether the batches follow each other in time, so that the page shows their trend. "auto" says
        so of dates and periods, and True also of numbers and of labels such as "week 9".

    Examples
    --------
    >>> write_report(diagnose(model, X_new, environment=month), "batches.html")
    """
    if isinstance(comparison, Diagnosis):
        page = diagnosis_page(comparison, ordered)
    elif isinstance(comparison, Comparison):
        page = comparison_page(comparison)
    elif isinstance(comparison, ExternalValidation):
        page = validation_page(comparison)
    else:
        raise InputError(
            f"write_report takes the result of compare, validate or diagnose, not a {type(comparison).__name__}."
        )
    with replacing(Path(path)) as scratch:
        scratch.write_text(page, "utf-8")
