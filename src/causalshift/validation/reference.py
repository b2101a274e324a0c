"""The reference that the user named, which a fold of scikit-learn's may have held out."""

import math
import traceback
from collections.abc import Sequence
from typing import Any

from causalshift.base.errors import InputError
from causalshift.base.labels import Label, find_label


class ReferenceHeldOut(BaseException):
    """Stops a cross-validation whose fold lacks the reference.

    scikit-learn turns any `Exception` from a fit into a score of NaN, and a search then picks its first candidate.
    """


def named_reference(named: Any, labels: Sequence[Label]) -> int:
    """The place among `labels` of the reference that the user named."""
    try:
        return find_label(named, labels, "reference")
    except InputError as error:
        failure = ReferenceHeldOut if _errors_become_nan() else InputError
        raise failure(
            f"{error} If a cross-validation fold left it out, use cv=causalshift.EnvironmentSplit(reference={named!r})."
        ) from None


def _errors_become_nan() -> bool:
    """Whether scikit-learn called this fit with its default `error_score`. It has no public way of telling a fit so."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_name == "_fit_and_score":
            score = frame.f_locals.get("error_score")
            if isinstance(score, float) and math.isnan(score):
                return True
    return False
