"""The blend on sixteen tables whose test environments lie beyond the training ones, and with few environments."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks import new_site, real, suite, suite_peers
from benchmarks.measure import Rows
from benchmarks.suite_peers import Split

_FEW = (2, 3, 4, 6)


def splits(tiny: bool) -> Iterator[tuple[str, Split]]:
    for path in sorted((real.folder() / "shifts").glob("*.parquet"))[: 1 if tiny else None]:
        table = pd.read_parquet(path)
        table = table.sample(300, random_state=0) if tiny else table
        yield path.stem, suite.split_of(table, table["split"] == "test", path.stem == "impact_tbi")


def tables(tiny: bool) -> Rows:
    rows = {}
    for name, split in splits(tiny):
        blend, stronger = suite.fit_blend(split), suite.fit_blend(split, shift=4)
        mean = new_site.predict(blend, split.test_X)
        found = {"blend": mean, "`shift=4`": new_site.predict(stronger, split.test_X)}
        found["linear"] = suite_peers.linear(split)
        found |= {} if tiny else {"CatBoost": suite_peers.catboost_defaults(split)}
        base = suite.losses(suite_peers.lightgbm_defaults(split), split).mean()
        rows[name] = {model: suite.losses(predicted, split).mean() / base for model, predicted in found.items()}
        if not split.classes:
            ours = suite.interval_measures(blend.predict_interval(split.test_X), mean, split)
            theirs = suite.interval_measures(suite_peers.conformalised_quantiles(split), mean, split)
            rows[name]["interval score ÷ peer's"] = ours["score"] / theirs["score"]
            rows[name] |= {"coverage": ours["coverage"], "peer's coverage": theirs["coverage"]}
    table = pd.DataFrame(rows).T
    ratios = table.columns[~table.columns.str.contains("coverage")]
    table.loc["all"] = np.exp(np.log(table[ratios]).mean()).combine_first(table.mean())
    for name, row in table.iterrows():
        yield {"table": name, **row.dropna()}


def cut_down(split: Split, count: int, seed: int) -> Split:
    """The split with at most `count` training environments, drawn among those that have 30 rows and every class."""
    groups = pd.Series(split.y).groupby(split.environment)
    usable = groups.size().index[(groups.size() >= 30) & (groups.nunique() >= min(split.classes, 2))]
    kept = np.isin(split.environment, np.random.default_rng(seed).permutation(usable)[:count])
    return replace(split, X=split.X[kept], y=split.y[kept], environment=split.environment[kept])


def few_environments(tiny: bool) -> Rows:
    for name in ["rpe1"] if tiny else suite.names():
        row, folds = {"table": name}, list(suite.splits(name, tiny=False))
        for count in _FEW[: 1 if tiny else None]:
            logs = []
            for place, whole in enumerate(folds[: 1 if tiny else None]):
                split = cut_down(whole, count, seed=9000 + 10 * count + place)
                if len(set(split.environment)) < 2 or (split.classes and len(set(split.y)) < split.classes):
                    continue
                blend = new_site.predict(suite.fit_blend(split), split.test_X)
                found = blend, suite_peers.lightgbm_defaults(split), suite_peers.linear(split, ridge=True)
                logs.append([np.log(suite.losses(predicted, split).mean()) for predicted in found])
            if logs:
                ours, *theirs = np.mean(logs, axis=0)
                row[f"{count} environments"] = f"{np.exp(ours - min(theirs)):.2f}"
        yield row


TABLES = (tables, few_environments)
