"""The response of `fit` and `compare`: which outcome it is, and how it is read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from causalshift.base.errors import InputError
from causalshift.base.names import split
from causalshift.cli.options import Roles
from causalshift.outcomes.choice import choose_outcome
from causalshift.tables.source import Dialect
from causalshift.tables.target import TargetValues, holds_labels, survey_target


@dataclass(frozen=True)
class Target:
    """The response's columns, and the name of its outcome. `reason` says why that was chosen, if no option did."""

    names: list[str]
    outcome: str
    values: TargetValues = field(default_factory=TargetValues)
    reason: str | None = None

    def spelt(self, frame: pa.Table) -> pa.Table:
        """The target's columns. Classes that were read as numbers get back the file's own type and spelling."""
        if self.outcome != "classes" or self.values.text:
            return frame.select(self.names)
        distinct, codes = np.unique(frame[self.names[0]].to_numpy(), return_inverse=True)
        classes: list[Any] = [int(value) if value.is_integer() else value for value in distinct.tolist()]
        if spellings := self.values.spellings:
            classes = [spellings.get(value, str(value)) for value in classes]
        return pa.table([pa.array(classes, None if classes else pa.int64()).take(codes)], self.names)


def find_target(files: Sequence[Path], roles: Roles, dialect: Dialect, *, causal: bool = False) -> Target:
    """The outcome that the options name or, by `choose_outcome`, the one that the target's values suggest.

    For a `causal` method, numbers are always continuous: the effect on a 0/1 target is that on its mean.
    """
    names = split(roles.target)
    if roles.exposure and roles.outcome not in ("auto", "count"):
        raise InputError(f"--exposure applies to counts, not to --outcome {roles.outcome}. Remove one of them.")
    outcome: str = "count" if roles.exposure else roles.outcome
    if len(names) != 1:
        if outcome in ("count", "classes"):
            raise InputError("Counts and classes take one column in --target. Fit one model for each.")
        return Target(names, "continuous")
    if outcome == "count" and roles.outcome == "auto":
        return Target(names, outcome, reason=f"Treating {names[0]!r} as a count, since it has an exposure.")
    if outcome in ("continuous", "count"):
        return Target(names, outcome)
    others = split(roles.environment) + split(roles.features)
    if causal:
        if outcome == "classes" or holds_labels(files, names[0], dialect, others):
            raise InputError(
                f"An effect is measured on numbers, not on the classes of {names[0]!r}. Write yes and no as 1 and "
                "0, or as true and false, and leave out --outcome: the effect is then on the probability of a yes."
            )
        return Target(names, "continuous")
    values = survey_target(files, names[0], dialect, others)
    if outcome == "classes":
        return Target(names, outcome, values)
    if values.text:
        return Target(names, "classes", values, f"Treating {names[0]!r} as classes, since it holds labels.")
    if not len(values.numbers):
        return Target(names, "continuous")
    outcome = choose_outcome("auto", values.numbers).name
    return Target(names, outcome, values, f"Treating {names[0]!r} as {_reason(outcome, values)}")


def _reason(outcome: str, values: TargetValues) -> str:
    if outcome == "classes":
        return "classes, since it has two values. To treat it as a measurement, add --outcome continuous."
    if (values.numbers % 1 == 0).all() and values.numbers.min() >= 0:
        return "continuous. If its whole numbers are counts, add --outcome count; if they are codes, --outcome classes."
    return "continuous; --outcome changes that."
