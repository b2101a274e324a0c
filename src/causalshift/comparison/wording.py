"""Phrases that the sentences of a comparison's verdict share."""

import pandas as pd

from causalshift.base.errors import counted
from causalshift.comparison.candidates import BLEND
from causalshift.data.protocols import Outcome

_MOST_NAMED = 3


def subject(method: str) -> str:
    """A method's name, as it stands in a sentence."""
    return "the blend" if method == BLEND else method


def intervals_or_sets(outcome: Outcome) -> str:
    """What has a coverage."""
    return "sets of classes" if outcome.categorical else "intervals"


def environment_listing(figures: pd.Series, form: str = ".0%") -> str:
    """How many environments these are, and the first few with their figure, such as a coverage."""
    named = ", ".join(f"{label!r} ({figure:{form}})" for label, figure in figures.head(_MOST_NAMED).items())
    if len(figures) > _MOST_NAMED:
        named += f" and {len(figures) - _MOST_NAMED:,} more"
    return f"{counted(len(figures), 'environment')}: {named}"
