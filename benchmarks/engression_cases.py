"""The links and tables on which engression is measured."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import real
from causalshift.datasets import make_preadditive_system
from causalshift.datasets.preadditive import PreadditiveSystem

NUMERIC_TABLES = (
    "ames_housing",
    "bike",
    "county_murders",
    "fluxnet_gpp",
    "gas_turbine",
    "insurance_claims",
    "rpe1",
    "star_math",
)
# The table, and the kind of each response. "y" is the table's own.
RESPONSES = {
    "two classes": ("rain_australia", {"y": "classes"}),
    "a rare class": ("gusto", {"y": "classes"}),
    "six classes": ("gas_sensor_drift", {"y": "classes"}),
    "five ordered classes": ("crash_injury", {"dvcat": "ordered"}),
    "nine ordered classes": ("rain_australia", {"Cloud3pm": "ordered"}),
    "a skewed count": ("county_murders", {"y": "count"}),
    "a rare count": ("insurance_claims", {"y": "count"}),
    "a number and two labels": ("rain_australia", {"Humidity3pm": "continuous", "y": "classes", "Cloud3pm": "ordered"}),
    "two numbers, a count, a label": (
        "gusto",
        {"age": "continuous", "weight": "continuous", "ste": "count", "miloc": "classes"},
    ),
}
_SHAPES = (
    lambda u: np.logaddexp(0, 2 * u) / 2,
    lambda u: np.tanh(u),
    lambda u: np.arcsinh(2 * u),
    lambda u: np.exp(u / 2),
    lambda u: u * np.abs(u) / 3,
    lambda u: np.maximum(u, 0),
    lambda u: -np.logaddexp(0, -u),
)


class Split(NamedTuple):
    X: pd.DataFrame
    y: pd.DataFrame
    test_X: pd.DataFrame
    test_y: pd.DataFrame


def random_system(seed: int) -> PreadditiveSystem:
    """A rising link: the sum of three curves, each moved and stretched at random."""
    rng = np.random.default_rng(seed)
    shapes = [_SHAPES[i] for i in rng.integers(len(_SHAPES), size=3)]
    terms = list(zip(shapes, rng.dirichlet(np.ones(3)), rng.uniform(0.5, 1.5, 3), rng.uniform(-2, 3, 3), strict=True))
    return PreadditiveSystem(lambda u: sum(3 * a * shape(b * (u - c)) for shape, a, b, c in terms), (-2, 2))


def extrapolation_cases(tiny: bool) -> dict[str, list[PreadditiveSystem]]:
    """For each name, a system for each seed from 0 on."""
    if tiny:
        return {"random": [random_system(0)]}
    named = {link: [make_preadditive_system(link)] * 3 for link in ("square", "softplus", "cubic", "log")}
    return named | {"12 random links": [random_system(seed) for seed in range(12)]}


def split(name: str, responses: list[str], most: int) -> Split:
    """A random fifth of the rows to test on, and at most `most` others to train on."""
    table = pd.read_parquet(real.folder() / "suite" / f"{name}.parquet").dropna(subset=responses)
    table = table.sample(frac=1, random_state=0).drop(columns=["environment", "fold"])
    X, y = table.drop(columns=list({"y", *responses})), table[responses]
    test, train = slice(min(len(X) // 5, most)), slice(len(X) // 5, len(X) // 5 + most)
    return Split(X[train], y[train], X[test], y[test])


def for_package(y: pd.DataFrame, kinds: dict[str, str]) -> tuple[np.ndarray, list[tuple[str, int]]]:
    """The responses as the package codes them, and its `data_type`. It has no type for counts."""
    blocks, types = [], []
    for name, kind in kinds.items():
        codes, levels = pd.factorize(y[name], sort=True)
        if kind == "ordered":
            block, data_type = codes[:, None] + 1, f"ordinal:{len(levels)}"
        elif kind == "classes" and len(levels) == 2:
            block, data_type = codes[:, None], "multilabel"
        elif kind == "classes":
            block, data_type = np.eye(len(levels))[codes], "multiclass"
        else:
            block, data_type = y[[name]].to_numpy(), "continuous"
        types.append((data_type, sum(each.shape[1] for each in blocks)))
        blocks.append(block.astype(float))
    return np.hstack(blocks), types
