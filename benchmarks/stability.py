"""How often `StableSelector` is right, in random structural models and in real tables."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.measure import Rows
from benchmarks.real import folder
from benchmarks.suite import CLASS_TABLES
from causalshift import StableSelector

FIRST_SEED = 10_000  # the selector's constants were chosen on other seeds
COUNT_TABLES = ("county_murders", "insurance_claims")
CURVES = (
    lambda x: x,
    lambda x: x + 0.7 * np.sin(2 * x),
    lambda x: 0.7 * np.logaddexp(0, 2 * x),
    lambda x: 2 * np.tanh(x),
    lambda x: np.abs(x) + 0.3 * x,
)
RISING = 3  # so many of the curves never level off, and suit a consequence


@dataclass(frozen=True)
class Case:
    X: np.ndarray
    y: np.ndarray
    environment: np.ndarray
    causes: np.ndarray  # positions in X
    disturbed: np.ndarray  # of the consequences of y that some environment shifts
    traits: dict[str, str]


def random_case(seed: int, outcome: str = "continuous") -> Case:
    """2 to 5 causes, 1 to 3 consequences and up to 3 bystanders. Environments shift about 60% of them, and never y."""
    rng = np.random.default_rng(seed)
    causes, children, others = rng.integers(2, 6), rng.integers(1, 4), rng.integers(4)
    width, m, rows = causes + children + others, rng.choice([3, 4, 6, 10, 20]), rng.choice([100, 300, 1000])
    curved, hidden = rng.random(2) < 0.5
    shift = rng.choice(["mean", "scale", "mean and scale"], p=[0.5, 0.15, 0.35])

    def effects(shape: object, share: float = 1) -> np.ndarray:
        return rng.uniform(0.5, 1.5, shape) * rng.choice([-1, 1], shape) * (rng.random(shape) < share)

    def curve(values: np.ndarray, among: int = len(CURVES)) -> np.ndarray:
        return CURVES[rng.integers(among) if curved else 0](values)

    moved = (rng.random(width) < 0.6) | (np.arange(width) == causes)
    acts = (rng.random((m, width)) < rng.choice([0.25, 1])) & moved
    acts[rng.integers(1, m, width), np.arange(width)] |= moved
    acts[0] = False
    environment, n = np.repeat(np.arange(m), rows), m * rows
    X = (1.2 * effects((m, width)) * acts * (shift != "scale"))[environment]
    X += (rng.uniform(1, 2, (m, width)) * acts * (shift != "mean"))[environment] * rng.normal(size=X.shape)

    confounder = 0.6 * hidden * rng.normal(size=n)
    for j in range(causes):
        X[:, j] += 0.6 * X[:, :j] @ effects(j, 0.3) + effects((), 0.6) * confounder + rng.normal(size=n)
    score = sum(effects(()) * curve(X[:, j]) for j in range(causes)) + effects(()) * confounder
    if outcome == "continuous":
        y = signal = score + rng.normal(size=n)
    elif outcome == "classes":
        y = rng.random(n) < expit(2 * (score - score.mean()) / score.std())
        signal = 2.0 * y
    else:
        y = rng.poisson(np.exp(1 + 0.6 * (score - score.mean()) / score.std()))
        signal = 2 * np.sqrt(y)
    for j in range(causes, width):
        own = effects(()) * curve(signal, RISING) if j < causes + children else 0
        X[:, j] += own + 0.6 * X[:, :causes] @ effects(causes, 0.25) + rng.uniform(0.5, 1) * rng.normal(size=n)

    traits = {
        "form": "curved" if curved else "linear",
        "hidden": "a hidden cause" if hidden else "no hidden cause",
        "shift": f"shifts in {shift}",
        "rows": f"{rows:,} rows an environment",
        "environments": f"{m} environments",
    }
    disturbed = causes + np.flatnonzero(moved[causes : causes + children])
    return Case(X, y, environment, np.arange(causes), disturbed, traits)


def gain_case(seed: int, outcome: str) -> Case:
    """The causes of a random case, and a sensor of y whose gain is off in about half of the environments."""
    case, rng = random_case(seed, outcome), np.random.default_rng([seed, 1])
    m = case.environment.max() + 1
    altered = (rng.random(m) < 0.5) | (np.arange(m) == 1)
    gains = rng.uniform(1.3, 2, m) ** (rng.choice([-1, 1]) * altered)
    sensor = gains[case.environment] * (case.y - case.y.mean()) + rng.uniform(0.3, 1) * rng.normal(size=len(case.y))
    return replace(case, X=np.column_stack([case.X[:, case.causes], sensor]), disturbed=np.array([len(case.causes)]))


def _tallies(outcome: str, count: int, draw: Callable[[int, str], Case] = random_case) -> pd.DataFrame:
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        case = draw(seed, outcome)
        verdicts = StableSelector(outcome=outcome).fit(case.X, case.y, environment=case.environment).table_["verdict"]
        children, causes = verdicts.iloc[case.disturbed], verdicts.iloc[case.causes]
        rows.append(
            case.traits
            | {"children": len(children), "found": sum(children == "unstable"), "missed": sum(children == "stable")}
            | {"causes": len(causes), "false": sum(causes == "unstable")}
        )
    return pd.DataFrame(rows)


def _shares(name: str, tallies: pd.DataFrame) -> dict[str, object]:
    children, causes = tallies["children"].sum(), tallies["causes"].sum()
    return {
        "models": name,
        "number": len(tallies),
        "disturbed consequences called unstable": f"{tallies['found'].sum() / children:.1%}",
        "called stable": f"{tallies['missed'].sum() / children:.1%}",
        "causes called unstable": f"{tallies['false'].sum() / causes:.1%}",
    }


def structural_models(tiny: bool) -> Rows:
    tallies = _tallies("continuous", 3 if tiny else 600)
    yield _shares("all with a measured y", tallies)
    for trait in ("form", "hidden", "shift", "rows", "environments"):
        for name in sorted(set(tallies[trait]), key=lambda name: (len(name), name)):
            yield _shares(name, tallies[tallies[trait] == name])
    yield _shares("a sensor's gain changes", _tallies("continuous", 1 if tiny else 200, gain_case))
    yield _shares("y is a count", _tallies("count", 1 if tiny else 200))
    yield _shares("y is one of two classes", _tallies("classes", 1 if tiny else 200))


def real_tables(tiny: bool) -> Rows:
    """In the light tunnel, each environment but the reference alters one sensor. The suite's truth is not known."""
    files = sorted(folder().glob("shifts/lt_exposure_*.parquet")) + sorted(folder().glob("suite/*.parquet"))
    for file in files[:1] if tiny else files:
        table = pd.read_parquet(file)
        table = table[table["split"] == "train"] if "split" in table else table
        outcome = "classes" if file.stem in CLASS_TABLES else "count" if file.stem in COUNT_TABLES else "continuous"
        found = StableSelector(outcome=outcome).fit(table.iloc[:, 3:], table["y"], environment=table["environment"])
        verdicts = found.table_["verdict"]
        yield {
            "table": file.stem,
            "stable": sum(verdicts == "stable"),
            "untested": sum(verdicts == "untested"),
            "unstable": ", ".join(verdicts.index[verdicts == "unstable"]),
        }


TABLES = (structural_models, real_tables)
