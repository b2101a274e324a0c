"""`causalshift stable`."""

from pathlib import Path
from textwrap import fill
from typing import Any

import pandas as pd

from causalshift.base.display import Section, wrap
from causalshift.base.errors import InputError, listing
from causalshift.cli.options import Reading, Roles
from causalshift.cli.printing import note, say, show_json, show_sections, with_json_keys
from causalshift.cli.tables import dialect_of, environment_column, read_all, training_arguments, training_table
from causalshift.cli.target import find_target
from causalshift.outcomes.choice import OUTCOMES
from causalshift.outcomes.distributions.base import check_level
from causalshift.stability.icp import InvariantCausalPrediction
from causalshift.stability.selector import StableSelector
from causalshift.stability.verdicts import STABLE, UNSTABLE, UNTESTED

_MEANINGS = {
    UNSTABLE: "Some environments change their link to the target, so a model that uses them can fail in a new one.",
    STABLE: "The environments shifted them and the target followed. That alone does not prove that they cause it.",
    UNTESTED: "These data cannot tell whether they would hold up. The table says why.",
}
_STABILITY_KEY = (
    "y is the target, and the environments are those that disturb the predictor. Carry-over is the share of the "
    "predictor's shifts that the target follows: about 1 for a cause, and about 0 for a mere readout. A small p-value "
    "speaks against its being stable. A predictor that was never shifted has much the same values in all "
    "environments."
)
_EFFECTS_KEY = (
    "The range of the change in the target when the cause rises by one unit, and the other causes stay fixed. "
    "The levels of a category are compared with the one that is not listed."
)


def run(files: list[Path], roles: Roles, reading: Reading, *, level: float, json: bool) -> None:
    """Print each predictor's stability, and then the causes that invariant causal prediction names."""
    check_level(level, 0.05)
    if roles.reference or roles.ordered is not None or roles.bounds != "auto":
        note("--reference, --ordered and --bounds have no effect on stable, which treats all environments alike.")
    target = find_target(files, roles, dialect_of(reading))
    table = training_table(files, roles, reading, target, gaps=True)
    environment_column(table, "stable")
    arguments = training_arguments(read_all(table), table, roles, target)
    if target.reason:
        note(target.reason)
    stability = StableSelector(outcome=target.outcome.name).fit(**arguments).table_
    icp: InvariantCausalPrediction | None
    try:
        icp = _fit_icp(arguments, level, target.outcome.name)
        finding = icp.verdict_
    except InputError as error:
        icp, finding = None, f"No causes were sought. {error}"
    if json:
        show_json({"predictors": _by_predictor(stability), "icp": {"verdict": finding, **_icp_results(icp)}})
        return
    _show_stability(stability)
    say(f"\nCauses, by invariant causal prediction\n\n{wrap(finding)}")
    if icp and icp.causes_:
        show_sections([Section("Their effects", icp.effects_, _EFFECTS_KEY)])


def _fit_icp(arguments: dict[str, Any], level: float, outcome: str) -> InvariantCausalPrediction:
    if OUTCOMES[outcome].censored:
        raise InputError("Invariant causal prediction does not take censored times.")
    if "sample_weight" in arguments:
        raise InputError("Invariant causal prediction counts every row alike. Leave out --sample-weight to run it.")
    model = InvariantCausalPrediction(level, outcome=outcome)
    return model.fit(arguments["X"], arguments["y"], environment=arguments["environment"])


def _show_stability(table: pd.DataFrame) -> None:
    groups = {verdict: table[table["verdict"] == verdict] for verdict in _MEANINGS}
    for verdict, group in groups.items():
        found = f"{listing(group.index, 20)}. {_MEANINGS[verdict]}" if len(group) else "none."
        say(fill(f"{verdict.capitalize()}: {found}", 100, subsequent_indent="  "))
    ordered = pd.concat(groups.values())  # a long table is cut short, and must not lose the unstable ones
    ordered["environments"] = [listing(labels, 3) for labels in ordered["environments"]]
    show_sections([Section("Stability of each predictor", ordered, _STABILITY_KEY)])


def _by_predictor(table: pd.DataFrame) -> dict[Any, Any]:
    table = table.assign(environments=table["environments"].map(list))
    return with_json_keys(table).to_dict("index")


def _icp_results(icp: InvariantCausalPrediction | None) -> dict[str, Any]:
    if icp is None:
        return {"applies": False, "causes": []}
    return {
        "applies": True,
        "causes": icp.causes_,
        "searched": icp.searched_,
        "p_values": icp.p_values_.to_dict(),
        "intervals": icp.intervals_.to_dict("index"),
        "accepted_sets": [sorted(each) for each in icp.accepted_sets_],
    }
