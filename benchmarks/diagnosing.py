"""How often `diagnose`, without y, doubts a test environment, by whether its loss was over twice the usual one."""

import pandas as pd

from benchmarks import shifts, suite
from benchmarks.measure import Rows
from benchmarks.suite_peers import Split
from causalshift import diagnose


def environments(model: object, split: Split) -> pd.DataFrame:
    """Each test environment's answer without y, its alarm with y, and whether the model did badly there."""
    blind, seeing = (diagnose(model, split.test_X, y, split.test_environment).batches for y in (None, split.test_y))
    return blind[["answer", "reason"]].assign(alarm=seeing["alarm"], bad=seeing["loss"] > 2 * seeing["usual loss"])


def answers(tiny: bool) -> Rows:
    collections = {
        "stronger shifts": [environments(suite.fit_blend(split), split) for _, split in shifts.splits(tiny)],
        "ordinary": [environments(blend, split) for _, split, blend, _ in suite.blends(tiny)],
    }
    for name, found in collections.items():
        for bad, each in pd.concat(found).groupby("bad"):
            yield {
                "tables": name,
                "loss": "over twice the usual" if bad else "at most twice",
                "environments": len(each),
                "beyond training": (each["answer"] == "beyond training").mean(),
                "column at fault": (each["answer"] == "column at fault").mean(),
                "no odd column": (each["reason"] == "").mean(),
                "alarm with y": each["alarm"].mean(),
            }


TABLES = (answers,)
