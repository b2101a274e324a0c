"""`adapt` and `diagnose` with the blends of `benchmarks.suite`, and `adapt` on the tables of `benchmarks.shifts`."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import softmax

from benchmarks import new_site, shifts, suite_peers
from benchmarks.measure import Rows
from benchmarks.new_site import ADAPTED, UNADAPTED
from benchmarks.suite import APART, blends, fit_blend, losses
from benchmarks.suite_peers import Split
from causalshift import adapt

RETRAINED = "LightGBM, retrained"
PEERS = {
    RETRAINED: suite_peers.lightgbm_retrained,
    "GPBoost, retrained": suite_peers.gpboost_retrained,
    "anchorboosting's `refit`": suite_peers.anchorboosting_refitted,
}
_MANY = 20  # environments
INTERCEPT = "intercept update"
_LABELS, _DRAWS, _MOST_SCORED = 50, 10, 400


@cache
def adapted(tiny: bool) -> pd.DataFrame:
    """By table, number of labels and model, the mean over folds: geometric, but for the coverage and the gain."""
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
    return _means(table.reindex(columns=["mean", "worst", "seconds", "width", "coverage", "gain"]), table.index.names)


def _means(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    means = np.exp(np.log(table).groupby(keys, sort=False).mean())
    return means.assign(**table[["coverage", "gain"]].groupby(keys, sort=False).mean())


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
            "mean error of `expected_gain_`": _figure(row["gain"], 2),
        }


def tables(tiny: bool) -> Rows:
    means = adapted(tiny)["mean"].unstack()
    for name, row in (means[ADAPTED] / means[UNADAPTED]).unstack().iterrows():
        yield {"table": name} | {f"{labels} labels": _figure(ratio) for labels, ratio in row.items()}


def intercept_updated(predicted: np.ndarray, known: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Numbers, or the log odds of two classes, plus the constant that fits the labels y of the `known` rows best."""
    if predicted.ndim == 1:
        return predicted + (y - predicted[known]).mean()

    def moved(constant: float) -> np.ndarray:
        return softmax(np.log(predicted) + np.array([0, constant]), axis=1)

    events = np.clip(y.sum(), 0.5, len(y) - 0.5)  # labels of one class have no finite best
    return moved(brentq(lambda constant: moved(constant)[known, 1].sum() - events, -30, 30))


def beside_intercept_update(model: object, split: Split, draws: int) -> pd.Series:
    """Each way's loss over the test environments and `draws` of 50 labels, or of two thirds of the rows if fewer."""
    X, y, general, found = split.test_X, split.test_y, new_site.predict(model, split.test_X), []
    rng = np.random.default_rng(0)
    for rows in new_site.environments(split):
        for _ in range(draws):
            labels = min(_LABELS, len(rows) * 2 // 3)
            known, scored = np.split(rng.permutation(rows)[: labels + _MOST_SCORED], [labels])
            predicted = {
                UNADAPTED: general[scored],
                INTERCEPT: intercept_updated(general, known, y[known])[scored],
                ADAPTED: new_site.predict(adapt(model, X.iloc[known], y[known]), X.iloc[scored]),
            }
            found.append({way: new_site.row_losses(each, y[scored]).mean() for way, each in predicted.items()})
    return pd.DataFrame(found).mean()


def stronger_shifts(tiny: bool) -> Rows:
    found = {
        name: beside_intercept_update(fit_blend(split), split, 1 if tiny else _DRAWS)
        for name, split in shifts.splits(tiny)
    }
    table = pd.DataFrame(found).T
    table.loc["all"] = np.exp(np.log(table).mean())
    for name, row in table.iterrows():
        ratios = {f"{way} ÷ blend": row[way] / row[UNADAPTED] for way in (INTERCEPT, ADAPTED)}
        ratios[f"{ADAPTED} ÷ {INTERCEPT}"] = row[ADAPTED] / row[INTERCEPT]
        yield {"table": name} | {key: _figure(ratio) for key, ratio in ratios.items()}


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


TABLES = (overall, tables, stronger_shifts, ordinary, faults)
