"""`adapt` and `diagnose` on the thirteen public tables, with the blends of `benchmarks.suite`."""

from functools import cache

import numpy as np
import pandas as pd

from benchmarks import new_site, suite_peers
from benchmarks.measure import Rows
from benchmarks.new_site import ADAPTED, UNADAPTED
from benchmarks.suite import APART, blends, losses

RETRAINED = "LightGBM, retrained"
PEERS = {
    RETRAINED: suite_peers.lightgbm_retrained,
    "GPBoost, retrained": suite_peers.gpboost_retrained,
    "anchorboosting's `refit`": suite_peers.anchorboosting_refitted,
}
_MANY = 20  # environments


@cache
def adapted(tiny: bool) -> pd.DataFrame:
    """By table, number of labels and model, the mean over folds: geometric, but for the coverage."""
    peers, found = {RETRAINED: PEERS[RETRAINED]} if tiny else PEERS, []
    for name, split, blend, _ in blends(tiny):
        base = suite_peers.lightgbm_defaults(split)
        divisors = losses(base, split)
        unlabelled = {UNADAPTED: new_site.predict(blend, split.test_X), ADAPTED: new_site.unlabelled(blend, split)}
        for model, predicted in unlabelled.items():
            own = losses(predicted, split)
            ratios = {"mean": own.mean() / divisors.mean(), "worst": own.max() / divisors.max()}
            found.append({"table": name, "labels": 0, "model": model, **ratios})
        found += [row | {"table": name} for row in new_site.labelled(blend, split, base, peers)]
    table = pd.DataFrame(found).set_index(["table", "labels", "model"])
    return _means(table.reindex(columns=["mean", "worst", "seconds", "width", "coverage"]), table.index.names)


def _means(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    means = np.exp(np.log(table).groupby(keys, sort=False).mean())
    return means.assign(coverage=table["coverage"].groupby(keys, sort=False).mean())


def _figure(value: float, digits: int = 3) -> str:
    return "" if np.isnan(value) else f"{value:.{digits}f}"


def overall(tiny: bool) -> Rows:
    means = _means(adapted(tiny).drop(APART, errors="ignore"), ["labels", "model"])
    for (labels, model), row in means.iterrows():
        yield {
            "labels": labels,
            "model": model,
            "mean loss": _figure(row["mean"]),
            "worst environment": _figure(row["worst"]),
            "milliseconds": _figure(1000 * row["seconds"], 1),
            "coverage": _figure(row["coverage"]),
            "width ÷ blend's": _figure(row["width"] / means["width"][labels, UNADAPTED], 2),
        }


def tables(tiny: bool) -> Rows:
    means = adapted(tiny)["mean"].unstack()
    for name, row in (means[ADAPTED] / means[UNADAPTED]).unstack().iterrows():
        yield {"table": name} | {f"{labels} labels": _figure(ratio) for labels, ratio in row.items()}


def ordinary(tiny: bool) -> Rows:
    found = pd.concat([new_site.ordinary(blend, split).assign(table=name) for name, split, blend, _ in blends(tiny)])
    found["within the range"] = found["loss"].between(found["low"], found["high"])
    groups = found.groupby("table")
    table = groups[["alarm", "alarm with y", "within the range"]].mean()
    for sign in ("expected loss", "stretch"):
        ranked = {name: each[sign].corr(each["loss"], "spearman") for name, each in groups if len(each) >= _MANY}
        table[f"Spearman, {sign}"] = pd.Series(ranked, dtype=float)
    table.loc["mean"] = table.mean()
    for name, row in table.iterrows():
        yield {"table": name} | {key: _figure(value, 2) for key, value in row.items()}


def faults(tiny: bool) -> Rows:
    found = pd.DataFrame(
        [
            row
            for _, split, blend, _ in blends(tiny)[: 1 if tiny else None]
            for row in new_site.faulted(blend, split, suite_peers.importance(split))
        ],
        columns=["fault", "harm", "alarm"],
    )
    for fault, each in [*found.groupby("fault"), ("all", found)]:
        harmful, harmless = each["alarm"][each["harm"] >= 1.5], each["alarm"][each["harm"] < 1.5]
        yield {
            "fault": fault,
            "raised the loss by half": len(harmful),
            "of those, alarms": _figure(harmful.mean(), 3),
            "raised it by under 2%": len(harmless),
            "of these, alarms": _figure(harmless.mean(), 3),
        }


TABLES = (overall, tables, ordinary, faults)
