"""The states of format version 2 as those of today's format. The models give the answers that they gave."""

import numpy as np

from causalshift.data.state import State


def upgrade_version_2(method: str, state: State) -> State:
    """The state of a fitted model of this method."""
    if method in ("blend-regressor", "calibrated", "adapted") and "floor" in state["errors"]:
        state = state | {"errors": _intervals(state["errors"])}
    if method == "calibrated":
        state = state | {"corrects": False}
    return state


def _intervals(errors: State) -> State:
    """A floor of 0 was inferred from any y that was never negative, and unusual spreads widened nothing."""
    floor = errors["floor"]
    return errors | {
        "bounds": {"low": floor, "high": np.full(len(floor), np.inf), "firm": np.array([errors["whole"], False])},
        "variation": None,
        "unusual_spread": errors["highest_spread"],
        "excess_weight": np.zeros(len(floor)),
    }
