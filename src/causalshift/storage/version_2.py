"""The states of format version 2 as those of today's format. The models give the answers that they gave."""

import numpy as np
from scipy.special import ndtri

from causalshift.data.state import State

_RANK_LEVELS = np.linspace(0.01, 0.99, 33)


def upgrade_version_2(method: str, state: State) -> State:
    """The state of a fitted model of this method."""
    if method in ("blend-regressor", "calibrated", "adapted") and "floor" in state["errors"]:
        state = state | {"errors": _intervals(state["errors"])}
    if method == "calibrated":
        state = state | {"corrects": False}
    if "mixture" in state:
        state = state | {"mixture": state["mixture"] | {"bases": _expansions(state["mixture"]["bases"])}}
    if state.get("experience") is not None:
        constants = {"rank_levels": _RANK_LEVELS, "rank_scores": ndtri(_RANK_LEVELS), "largest_score": 10.0}
        predictors = state["experience"]["predictors"] | constants
        state = state | {"experience": state["experience"] | {"predictors": predictors}}
    return state


def _expansions(bases: State) -> State:
    """These constants were in the code, and not in the file."""
    return bases | {
        "rank_levels": _RANK_LEVELS,
        "rank_scores": (_RANK_LEVELS - 0.5) * np.sqrt(12),
        "hinges": np.array([-1.2, -0.6, 0, 0.6, 1.2]) if len(bases["numeric"]) <= 64 else np.zeros(1),
        "soft_clip": 3.0,
        "hinge_weight": 0.5,
        "rank_weight": 0.1,
    }


def _intervals(errors: State) -> State:
    """A floor of 0 was inferred from any y that was never negative, and unusual spreads widened nothing."""
    floor = errors["floor"]
    return errors | {
        "bounds": {"low": floor, "high": np.full(len(floor), np.inf), "firm": np.array([errors["whole"], False])},
        "variation": None,
        "unusual_spread": errors["highest_spread"],
        "excess_weight": np.zeros(len(floor)),
    }
