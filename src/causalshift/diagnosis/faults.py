"""The answer that a batch's predictors give: like training, beyond it, or with a column at fault."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from causalshift.base.arrays import Floats, Mask
from causalshift.diagnosis.findings import BatchColumns, Finding
from causalshift.diagnosis.result import AT_FAULT, BEYOND, LIKE

# Shares of the batch's expected loss that a column must put at stake.
USED = 0.02  # below this the model all but ignores it
_MATTERS = 0.15  # below this a shift is not worth a search for its cause
_MOST_TRIED = 12

# The share of its expected loss that a batch has in excess, if some watched columns really had other values (n,).
Stake = Callable[[dict[int, Floats]], float]


@dataclass(frozen=True)
class Assessment:
    """An answer, with the findings behind it by column name, the most harmful first."""

    answer: str
    findings: dict[str, Finding] = field(default_factory=dict)
    mended: dict[int, Floats] = field(default_factory=dict)  # what the odd columns might have been, if any is used


def assess(columns: BatchColumns, stake: Stake, shifted: Mask) -> Assessment:
    """The answer for a batch's columns, of which training saw some `shifted` (p,)."""
    rng = np.random.default_rng(0)
    suspects = sorted(np.flatnonzero(columns.odd).tolist(), key=lambda j: -np.abs(columns.z_scores[:, j]).max())
    if not suspects:
        return Assessment(LIKE)
    mended = {column: columns.mended(column, rng) for column in suspects}
    if (together := stake(mended)) < USED:
        return Assessment(LIKE, {columns.names[suspects[0]]: columns.finding(suspects[0])})

    alone = {column: stake({column: mended[column]}) for column in suspects[:_MOST_TRIED]}
    ranked = sorted(alone, key=lambda column: -alone[column])
    findings = {column: columns.finding(column) for column in [j for j in ranked if alone[j] >= USED] or ranked[:1]}
    # An intervention on one column moves others too, whether or not training saw those shifted.
    if together < _MATTERS or shifted[suspects].any():
        faults = {column: finding for column, finding in findings.items() if not finding.may_be_real}
    else:
        faults = findings
    named = {columns.names[column]: finding for column, finding in (faults or findings).items()}
    return Assessment(AT_FAULT if faults else BEYOND, named, mended)
