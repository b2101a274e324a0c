"""The states of format version 2 as the fields of today's records. The models give the answers that they gave.

The numbers in this file were in the code of that time, and not in its files. A key that no record has is passed over.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from causalshift.base.arrays import Floats, Integers
from causalshift.data.protocols import Outcome
from causalshift.models.linear.objective import Objective
from causalshift.models.linear.spectrum import decompose
from causalshift.models.neural.chain import chain_for
from causalshift.models.neural.levels import Levels
from causalshift.storage.records import State, rebuild

_RANK_LEVELS = np.linspace(0.01, 0.99, 33)


def upgrade_version_2(method: str, model: Any, state: State) -> State:
    """The state of a fit, given the unfitted `model` of this method."""
    counted, columns = state["environments"], state["columns"]
    state = state | {"rows": dict(zip(counted["labels"], counted["rows"], strict=True))}
    levels = np.array([len(each or ()) for each in columns["features"]["levels"]], int)
    if "statistics" in state:
        state["statistics"] = _statistics(state["statistics"], state.get("reference"))
    if "ensemble" in state:
        state["ensemble"] = state["ensemble"] and _ensemble(state["ensemble"])
    match method:
        case "anchor" | "drig":
            return state | _linear(method, state)
        case "anchor-classifier" | "anchor-poisson":
            return state | {"line": state}
        case "boosted-regressor" | "boosted-classifier":
            return state | {"forest": _forest(state["forest"], levels), "tuning": state}
        case "iv":
            return state | {"form": state["reduced_form"]}
        case "engression" | "engression-classifier":
            return state | {"chains": state["chains"] and _chains(state["chains"], state["inputs"])}
        case "div":
            sample = state["covariate_sample"]
            pool = {"covariate_sample": sample["rows"], "pooled_draws": sample["draws"]}
            return state | pool | {"sample_is_synthetic": sample["synthetic"]}
        case "blend-regressor" | "blend-classifier":
            mixture = _mixture(state["mixture"], model.outcome_, levels)
            weights = {name: [weight] for name, weight in zip(state["names"], state["weights"], strict=True)}
            return state | _calibrated(state, model.outcome_, levels) | {"mixture": mixture, "weights": weights}
        case "calibrated":
            return state | _calibrated(state, state["estimator"].outcome_, levels) | {"corrects": False}
        case "adapted":
            general = state["estimator"]
            update = state | {"forest": _forest(state["forest"], general.held_out_summary().predictors.levels)}
            return state | {"general": general, "update": update, "calibration": _calibration(state, levels)}
    return state


def _forest(forest: State | None, levels: Integers) -> State | None:
    return None if forest is None else forest | {"levels": levels}


def _statistics(statistics: State, reference: Any) -> State:
    profile = statistics["profile"]
    if profile is not None:
        profile = profile | {
            "watched": {"rare": profile.get("rare_levels", np.zeros(0, int))},
            "shifts": profile,
            "differences": {"sizes": profile["differences"], "kinds": profile["differs_in"]},
        }
    return statistics | {"saved_profile": profile, "shift_class": {"reference": reference}}


def _linear(method: str, state: State) -> State:
    weights, objective = state["environment_weights"], state["objective"]
    settings = state | {"method": method, "weights": weights}
    fit = {"settings": settings, "weights": weights, "statistics": state["statistics"] | {"shift_class": settings}}
    if objective is None:
        guarantee = state["guarantee"]
        return fit | {
            "solver": None,
            "reduced": None,
            "saved_guarantee": guarantee,
            "gamma_max": guarantee["gamma_max"],
        }
    parts = {name: objective[name] for name in ("pooled", "contrast", "center", "free")}
    spectrum = decompose(Objective(**parts), state["ridge"])
    solver = {"objective": objective, "spectrum": vars(spectrum), "space": objective["row_space"]}
    return fit | {"solver": solver, "reduced": objective["solution"], "gamma_max": spectrum.gamma_max}


def _ensemble(ensemble: State) -> State:
    scalings = {"inputs": ensemble["input_scaling"], "outputs": ensemble["output_scaling"]}
    network = ensemble["architecture"] | {"bend": 6.0}
    return ensemble | scalings | {"network": network, "members": ensemble["weights"], "draws": 512}


def _chains(chains: State, inputs: State) -> State:
    responses = rebuild(chains["responses"], tuple[Levels, ...], {})
    chain = chain_for(responses, len(inputs["scaling"]["center"]) + len(inputs["marked"]), chains["trunk"])
    return chains | {"chain": vars(chain), "members": chains["weights"], "departure": 0.2, "draws": 512}


def _mixture(mixture: State, outcome: Outcome, levels: Integers) -> State:
    bases = mixture["bases"]
    expansions = bases | {
        "rank_transform": _ranks(bases, (_RANK_LEVELS - 0.5) * np.sqrt(12)),
        "hinges": np.array([-1.2, -0.6, 0, 0.6, 1.2]) if len(bases["numeric"]) <= 64 else np.zeros(1),
        "soft_clip": 3.0,
        "hinge_weight": 0.5,
        "rank_weight": 0.1,
    }
    members = [
        member
        | {
            "record": "ScoreMember",
            "outcome": "count" if member["logarithmic"] else outcome.name,
            "forest": _forest(member["forest"], levels),
            "ceiling": mixture["ceiling"] if member["logarithmic"] else np.inf,
        }
        for member in mixture["members"]
    ]
    least = 1e-5 if outcome.categorical else 0.0
    combiner = {"weights": mixture["weights"][None]}
    return mixture | {"expansions": expansions, "members": members, "least_probability": least, "combiner": combiner}


def _ranks(state: State, scores: Floats) -> State:
    return {"levels": _RANK_LEVELS, "scores": scores, "quantiles": state["quantiles"]}


def _calibrated(state: State, outcome: Outcome, levels: Integers) -> State:
    summary = None if state["experience"] is None else _summary(state["experience"], outcome, levels)
    return {"calibration": _calibration(state, levels), "summary": summary}


def _calibration(state: State, levels: Integers) -> State:
    """A floor of 0 was inferred from any y that was never negative, and unusual spreads widened nothing."""
    errors = state["errors"]
    conformity = errors | {"coverage": dict(zip(errors["held_out"], errors["coverage"], strict=True))}
    if state["columns"]["responses"]["classes"]:
        return errors | {"record": "ClassSets", "conformity": conformity, "smallest": 1e-6}
    floor, trees = errors["floor"], errors["trees"]
    if trees is not None:
        seen = np.append(levels if trees["sees_X"] else levels[:0], [0, 0])
        forests = [_forest(each, seen) for each in trees["forests"]]
        trees = {"forests": forests} if trees["sees_X"] else {"forests": forests, "features": None}
    tempering = {"low": errors["lowest_spread"], "high": errors["highest_spread"], "power": errors["spread_power"]}
    unwidened = {"variation": None, "unusual": errors["highest_spread"], "excess_weight": np.zeros(len(floor))}
    return {
        "record": "Intervals",
        "size": unwidened | {"tempering": tempering},
        "trees": trees,
        "shapes": [{"table": table} for table in errors["shapes"]],
        "bounds": {"low": floor, "high": np.full(len(floor), np.inf), "firm": np.array([errors["whole"], False])},
        "whole": errors["whole"],
        "holds_mean": False,
        "conformity": conformity,
    }


def _summary(experience: State, outcome: Outcome, levels: Integers) -> State:
    predictors, adaptability = experience["predictors"], experience["adaptability"]
    levels, basis, mundlak = levels[predictors["positions"]], adaptability["basis"], adaptability["context"]
    ranks = _ranks(predictors, ndtri(_RANK_LEVELS))
    basis = basis | {
        "outcome": outcome.name,
        "forest": _forest(basis["forest"], levels),
        "power": 2 / 3,
        "knots": np.linspace(0, 1, 6),
        "most_scores": 6,
    }
    if mundlak is not None:
        least = mundlak["least_variance"][: len(mundlak["center"])]
        mundlak = mundlak | {"variance_ratio": mundlak["half_trust"], "least_variance": least}
    curve = adaptability["rehearsal"] | {"labels": [0, 10, 50, 200]}
    return {
        "predictors": predictors | {"levels": levels, "ranks": ranks, "largest_score": 10.0},
        "adaptability": adaptability | {"basis": basis, "mundlak": mundlak, "learning_curve": curve},
        "loss_forecast": experience["outlook"],
        "baseline": experience["norms"],
    }
