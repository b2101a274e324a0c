"""The blend on thirteen public tables, beside LightGBM, CatBoost, anchorboosting and conformalised quantiles."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from benchmarks import new_site, real, suite_peers
from benchmarks.measure import Rows, timed
from benchmarks.suite_peers import Split
from causalshift import BlendClassifier, BlendRegressor

CLASS_TABLES = ("crash_injury", "gas_sensor_drift", "gusto", "rain_australia", "software_defects")
APART = "gas_sensor_drift"  # anchorboosting cannot take its six classes, so it is left out of the summary
BLEND, SHUFFLED, BASE = "blend", "blend, environments shuffled", "LightGBM's defaults"
PEERS = {
    BASE: suite_peers.lightgbm_defaults,
    "LightGBM, stopped early": suite_peers.lightgbm_stopped,
    "linear": suite_peers.linear,
    "CatBoost's defaults": suite_peers.catboost_defaults,
    "anchorboosting": suite_peers.anchorboosting,
}


def names() -> list[str]:
    return sorted(path.stem for path in (real.folder() / "suite").glob("*.parquet"))


def split_of(table: pd.DataFrame, tested: pd.Series, has_classes: bool) -> Split:
    """The table's first three columns are the environment, its part of the split, and y."""
    X, test = table.iloc[:, 3:], tested.to_numpy()
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    X.columns = [f"x{j}" for j in range(X.shape[1])]  # LightGBM refuses some characters
    y = pd.factorize(table["y"], sort=True)[0] if has_classes else table["y"].to_numpy(float)
    labels, classes = table["environment"].to_numpy(), y.max() + 1 if has_classes else 0
    return Split(X[~test], y[~test], labels[~test], X[test], y[test], labels[test], classes)


def splits(name: str, tiny: bool) -> Iterator[Split]:
    table = pd.read_parquet(real.folder() / "suite" / f"{name}.parquet")
    table = table.sample(600, random_state=0) if tiny else table
    for fold in sorted(set(table["fold"]))[: 1 if tiny else None]:
        yield split_of(table, table["fold"] == fold, name in CLASS_TABLES)


def fit_blend(split: Split, shift: float = 1) -> BlendRegressor | BlendClassifier:
    model = BlendClassifier if split.classes else BlendRegressor
    return model(shift, ordered=False).fit(split.X, split.y, environment=split.environment)


def by_environment(values: np.ndarray, split: Split) -> pd.Series:
    return pd.Series(values).groupby(split.test_environment).mean()


def losses(predicted: np.ndarray, split: Split) -> pd.Series:
    return by_environment(new_site.row_losses(predicted, split.test_y), split)


def interval_measures(ends: np.ndarray, predicted: np.ndarray, split: Split) -> dict[str, float]:
    """The interval score and the coverage, as means over environments; and the coverage in each fifth by prediction."""
    (low, high), y = ends.T, split.test_y
    score = high - low + 20 * (np.maximum(low - y, 0) + np.maximum(y - high, 0))
    covered = (low <= y) & (y <= high)
    fifths = pd.Series(covered).groupby(np.argsort(np.argsort(predicted)) * 5 // len(y)).mean()
    means = {"score": by_environment(score, split).mean(), "coverage": by_environment(covered, split).mean()}
    return means | {f"fifth {place + 1}": share for place, share in fifths.items()}


@cache
def blends(tiny: bool) -> list[tuple[str, Split, BlendRegressor | BlendClassifier, float]]:
    """For each table and fold: its name, its split, the blend and the seconds that its fit took."""
    tables = ["rpe1", "gusto"] if tiny else names()
    return [
        (name, split, *timed(partial(fit_blend, split), 0)[::-1]) for name in tables for split in splits(name, tiny)
    ]


@cache
def results(tiny: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For each table and fold: each model's losses and seconds, and each kind of interval's measures."""
    peers = dict(list(PEERS.items())[:3]) if tiny else PEERS
    fits, intervals = [], []
    for name, split, blend, seconds in blends(tiny):
        later, mean = timed(partial(new_site.predict, blend, split.test_X), 0)
        shuffled = replace(split, environment=np.random.default_rng(0).permutation(split.environment))
        found = {
            BLEND: (seconds + later, mean),
            SHUFFLED: (np.nan, new_site.predict(fit_blend(shuffled), split.test_X)),
        }
        found |= {peer: timed(partial(fit, split), 0) for peer, fit in peers.items()}
        base = losses(found[BASE][1], split)
        for model, (seconds, predicted) in found.items():
            if predicted is not None:
                own = losses(predicted, split)
                ratios = {"mean": own.mean() / base.mean(), "worst": own.max() / base.max()}
                fits.append({"table": name, "model": model, "seconds": seconds, **ratios})
        if not split.classes:
            ours = interval_measures(blend.predict_interval(split.test_X), mean, split)
            theirs = interval_measures(suite_peers.conformalised_quantiles(split), mean, split)
            intervals.append(ours | {"table": name, "score": ours["score"] / theirs["score"]})
            intervals[-1]["peer's coverage"] = theirs["coverage"]
    logs = pd.DataFrame(fits).set_index(["table", "model"]).apply(np.log)
    return logs.groupby(["table", "model"], sort=False).mean(), pd.DataFrame(intervals)


def overall(tiny: bool) -> Rows:
    logs = results(tiny)[0].drop(APART, errors="ignore")
    for model, row in np.exp(logs.groupby("model", sort=False).mean()).iterrows():
        cells = {"mean loss": f"{row['mean']:.3f}", "worst environment": f"{row['worst']:.3f}"}
        yield {"model": model, **cells, "seconds": "" if model == SHUFFLED else row["seconds"]}


def tables(tiny: bool) -> Rows:
    for name, table in np.exp(results(tiny)[0]).groupby("table"):
        table = table.droplevel("table")
        row = {
            "table": name,
            **{model: f"{value:.3f}" for model, value in table["mean"].drop([BASE, SHUFFLED]).items()},
        }
        row["blend ÷ the better of LightGBM and linear"] = (
            f"{table['mean'][BLEND] / min(1, table['mean']['linear']):.3f}"
        )
        if not tiny:
            row["blend's time ÷ CatBoost's"] = table["seconds"][BLEND] / table["seconds"]["CatBoost's defaults"]
        yield row


def intervals(tiny: bool) -> Rows:
    found = results(tiny)[1]
    table = found.assign(score=np.log(found["score"])).groupby("table").mean()
    table.loc["all"] = table.mean()
    for name, row in table.iterrows():
        cells = {key: f"{value:.3f}" for key, value in row.drop("score").items()}
        yield {"table": name, "interval score ÷ peer's": f"{np.exp(row['score']):.3f}", **cells}


def autogluon(tiny: bool) -> Rows:
    """On each table's first fold only, since it is slow."""
    found = {}
    for name in [] if tiny else names():
        split, start = next(splits(name, tiny)), time.perf_counter()
        ours = losses(new_site.predict(fit_blend(split), split.test_X), split).mean()
        own_seconds, (seconds, predicted) = time.perf_counter() - start, suite_peers.autogluon(split)
        found[name] = ours / losses(predicted, split).mean(), seconds / own_seconds
    if found:
        found["geometric mean"] = tuple(np.exp(np.log(list(found.values())).mean(axis=0)))
    for name, (loss, seconds) in found.items():
        yield {"table": name, "blend's loss ÷ AutoGluon's": f"{loss:.3f}", "AutoGluon's time ÷ blend's": seconds}


TABLES = (overall, tables, intervals, autogluon)
