"""The real data sets, found through CAUSALSHIFT_DATA."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from causalshift.datasets import Sample, fetch_rpe1


def folder() -> Path:
    return Path(os.environ["CAUSALSHIFT_DATA"])


def rpe1() -> Sample:
    """The controls and all 59 knockdowns."""
    train, test, _ = fetch_rpe1()
    return Sample(*(pd.concat(pair, ignore_index=True) for pair in zip(train, test, strict=True)))


def bike(features: str, *, daily: bool = False) -> Sample:
    """The root of hourly rentals, by month or by day."""
    table = pd.read_csv(folder() / "bike" / "hour.csv")
    return Sample(table[features.split()], np.sqrt(table["cnt"]), table["dteday"].str[: 10 if daily else 7])


def tunnel(features: str, target: str) -> Sample:
    files = sorted((folder() / "light_tunnel").glob("*.csv"))
    table = pd.concat([pd.read_csv(file).assign(file=file.stem) for file in files], ignore_index=True)
    return Sample(table[features.split()], table[target], table["file"])
