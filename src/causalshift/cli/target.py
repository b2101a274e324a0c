"""The response of `fit` and `compare`: which outcome it is, and how it is read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from causalshift.base.errors import InputError
from causalshift.base.names import split
from causalshift.base.settings import check_choice
from causalshift.cli.options import Roles
from causalshift.data.protocols import Outcome
from causalshift.outcomes.choice import OUTCOMES, choose_outcome
from causalshift.outcomes.classes import CLASSES
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.outcomes.counts import COUNTS
from causalshift.outcomes.survival import SURVIVAL
from causalshift.tables.source import Dialect
from causalshift.tables.target import TargetValues, holds_labels, target_values


@dataclass(frozen=True)
class Target:
    """The response's columns, which may be a time and its event, and its outcome. `reason` says why that was chosen."""

    names: list[str]
    outcome: Outcome
    values: TargetValues = field(default_factory=TargetValues)
    reason: str | None = None

    def spelt(self, frame: pa.Table) -> pa.Table:
        """The target's columns. Classes that were read as numbers get back the file's own type and spelling."""
        if not self.outcome.categorical or self.values.text:
            return frame.select(self.names)
        distinct, codes = np.unique(frame[self.names[0]].to_numpy(), return_inverse=True)
        classes: list[Any] = [int(value) if value.is_integer() else value for value in distinct.tolist()]
        if spellings := self.values.spellings:
            classes = [spellings.get(value, str(value)) for value in classes]
        return pa.table([pa.array(classes, None if classes else pa.int64()).take(codes)], self.names)


def find_target(files: Sequence[Path], roles: Roles, dialect: Dialect, *, causal: bool = False) -> Target:
    """The outcome that the options name or, by `choose_outcome`, the one that the target's values suggest.

    For a `causal` method, the target is always continuous: the effect on a yes/no target is that on its mean.
    """
    names = split(roles.target)
    check_choice("--outcome", roles.outcome, ("auto", *OUTCOMES))
    named = OUTCOMES.get(roles.outcome)
    if roles.event or (named and named.censored):
        return _time_to_event(roles, named)
    if roles.exposure and named and not named.counted:
        raise InputError(f"--exposure applies to counts, not to --outcome {roles.outcome}. Remove one of them.")
    if len(names) != 1:
        outcome = named or (COUNTS if roles.exposure else CONTINUOUS)
        if not outcome.quadratic:
            raise InputError(f"Give one column in --target for {outcome.words.target}. Fit one model for each.")
        return Target(names, outcome)
    if named and not named.categorical:
        return Target(names, named)
    if roles.exposure:
        return Target(names, COUNTS, reason=f"Treating {names[0]!r} as a count, since it has an exposure.")
    others = split(roles.environment) + split(roles.features)
    if causal:
        if named:
            raise InputError(
                f"An effect is measured on numbers, not on the classes of {names[0]!r}. Leave out --outcome: with two "
                "values, such as yes and no, the effect is then on the probability of a yes."
            )
        return Target(names, CONTINUOUS, TargetValues(text=holds_labels(files, names[0], dialect, others)))
    values = target_values(files, names[0], dialect, others)
    if named:
        return Target(names, named, values)
    if values.text:
        return Target(names, CLASSES, values, f"Treating {names[0]!r} as classes, since it holds labels.")
    if not len(values.numbers):
        return Target(names, CONTINUOUS)
    outcome = choose_outcome("auto", values.numbers)
    return Target(names, outcome, values, f"Treating {names[0]!r} as {_reason(outcome, values)}")


def _time_to_event(roles: Roles, named: Outcome | None) -> Target:
    names = [*split(roles.target), *split(roles.event)]
    if not roles.event or len(set(names)) != 2 or len(names) != 2:
        raise InputError("For a time to event, name one column of times with --target, and another with --event.")
    if roles.exposure or (named and not named.censored):
        raise InputError("--event makes the target a time to event. Remove --outcome and --exposure, or --event.")
    return Target(names, SURVIVAL)


def _reason(outcome: Outcome, values: TargetValues) -> str:
    if outcome.categorical:
        return "classes, since it has two values. To treat it as a measurement, add --outcome continuous."
    if (values.numbers % 1 == 0).all() and values.numbers.min() >= 0:
        return "continuous. If its whole numbers are counts, add --outcome count; if they are codes, --outcome classes."
    return "continuous; --outcome changes that."
