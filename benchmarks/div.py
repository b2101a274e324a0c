"""DIV on random structural models, beside the peers in div_peers.py."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.div_peers import PEERS, Case
from benchmarks.measure import Rows
from benchmarks.neural import effort
from causalshift import DIV, ConvergenceError, InputError
from causalshift.datasets.instrumental import InstrumentalSystem

FIRST_SEED, FRESH_SEED = 200, 90_000
_BRIEF = {"members": 2, "steps": 1500}  # without covariates, the networks play no part in the mean and its band
_LINKS = (
    lambda x, a: a * x,
    lambda x, a: 2 * np.tanh(a * x) + x**2 / 4,
    lambda x, a: 2 * np.sin(a * x),
    lambda x, a: np.abs(x - a + 1),
    lambda x, a: np.logaddexp(0, 2 * a * x),
    lambda x, a: 2.0 * (x > a - 1),
)
_NOISES = (
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.uniform(-1.73, 1.73, n),
    lambda rng, n: (rng.gamma(4, size=n) - 4) / 2,
)
_INSTRUMENTS = (*_NOISES[:2], lambda rng, n: rng.choice([-1.0, 1.0], n))


def random_system(seed: int) -> InstrumentalSystem:
    """In a third each, the instrument also moves the spread, and the confounder also scales the effect."""
    rng = np.random.default_rng(seed)
    link, noise, instrument = (each[rng.integers(len(each))] for each in (_LINKS, _NOISES, _INSTRUMENTS))
    shape, strength, own = rng.uniform(0.6, 1.5), rng.uniform(0.5, 1.5), rng.uniform(0.2, 0.8)
    confounding = rng.choice([-1, 1]) * rng.uniform(0.5, 2)
    spread, interaction = rng.uniform(0.2, 0.5, 2) * (rng.random(2) < 1 / 3)
    return InstrumentalSystem(
        instrument,
        noise,
        lambda z, h, e: strength * z + (h + own * e) * (1 + spread * np.tanh(z)),
        lambda x, h, e: link(x, shape) * (1 + interaction * h) + confounding * h + e / 2,
    )


def drawn(system: InstrumentalSystem, seed: int, rows: int = 10_000) -> Case:
    points = system.sample(min(300, rows // 20), seed + 1).X
    return Case(*system.sample(rows, seed), points, system.mean(points))


def bennett(link: Callable[[np.ndarray], np.ndarray], seed: int) -> Case:
    """Bennett, Kallus and Schnabel 2019: 2,000 rows, and two instruments of which one does nothing."""
    rng = np.random.default_rng(seed)
    Z, (hidden, own, noise) = rng.uniform(-3, 3, (2500, 2)), rng.normal(size=(3, 2500))
    x = Z[:, 0] + hidden + own / 10
    return Case(x[:2000, None], (link(x) + 2 * hidden + noise / 10)[:2000], Z[:2000], x[2000:, None], link(x[2000:]))


def demand(seed: int) -> Case:
    """Hartford, Lewis, Leyton-Brown and Taddy 2017: sales by price, time and type of customer, tested on their grid."""

    def season(time: np.ndarray) -> np.ndarray:
        return 2 * ((time - 5) ** 4 / 600 + np.exp(-4 * (time - 5) ** 2) + time / 10 - 2)

    def sales(price: np.ndarray, time: np.ndarray, kind: np.ndarray) -> np.ndarray:
        return 100 + (10 + price) * kind * season(time) - 2 * price

    rng = np.random.default_rng(seed)
    (cost, hidden, noise), time, kind = (
        rng.normal(size=(3, 10_000)),
        rng.uniform(0, 10, 10_000),
        rng.integers(1, 8, 10_000),
    )
    price = 25 + (cost + 3) * season(time) + hidden
    y = sales(price, time, kind) + 0.5 * hidden + np.sqrt(0.75) * noise
    grid = np.array(list(product(np.linspace(10, 25, 20), np.linspace(0, 10, 20), range(1, 8))))
    return Case(
        price[:, None], y, cost[:, None], grid[:, :1], sales(*grid.T), np.column_stack([time, kind]), grid[:, 1:]
    )


PUBLISHED = {
    "sine": partial(bennett, np.sin),
    "step": partial(bennett, lambda x: 1 + 1.5 * (x >= 0)),
    "absolute value": partial(bennett, np.abs),
    "line": partial(bennett, lambda x: x),
    "demand": demand,
}


def other_system(seed: int, *, treatment: str, binary_response: bool) -> InstrumentalSystem:
    """A random model, changed so that a control function does not apply or the response is binary."""
    system = random_system(seed)
    treatments = {
        "numeric": system.treatment,
        "binary": lambda z, h, e: 1.0 * (system.treatment(z, h, e) > 0),
        "uneven": lambda z, h, e: z * (1 + 0.6 * e) + h / 2,  # rows differ in how far the instrument moves them
    }
    if not binary_response:
        return replace(system, treatment=treatments[treatment])
    cut = np.quantile(system.sample(1000, seed).y, 0.6)
    return replace(
        system, treatment=treatments[treatment], response=lambda *causes: 1.0 * (system.response(*causes) > cut)
    )


def scores(case: Case, seed: int, settings: dict[str, int]) -> dict[str, float]:
    """Each method's mean squared error, and the coverage and RMS half width of DIV's 90% band. NaN if DIV refuses."""
    found = {name: np.mean((peer(case) - case.truth) ** 2) for name, peer in PEERS.items()}
    try:
        model = DIV(seed, **settings).fit(case.X, case.y, instruments=case.Z, covariates=case.W)
        low, high = model.mean_band(case.points, covariates=case.points_W).T
    except (InputError, ConvergenceError):
        return found | dict.fromkeys(["DIV", "coverage", "half width"], np.nan)
    error = np.mean((model.predict(case.points, covariates=case.points_W) - case.truth) ** 2)
    coverage = np.mean((low <= case.truth) & (case.truth <= high))
    return found | {"DIV": error, "coverage": coverage, "half width": np.sqrt(np.mean((high - low) ** 2)) / 2}


def summary(name: str, table: pd.DataFrame) -> dict[str, object]:
    """Geometric means of the errors, on the cases that DIV took. A refusal covers nothing."""
    taken = table.dropna()
    over_best = taken["DIV"] / taken[list(PEERS)].min(axis=1)
    return {
        "cases": name,
        **np.exp(np.log(taken[[*PEERS, "DIV"]]).mean()),
        "DIV ÷ best peer, at worst": over_best.max(),
        "over 5": (over_best > 5).sum(),
        "of those, past the band": ((over_best > 5) & (taken["DIV"] > taken["half width"] ** 2)).sum(),
        "refused": len(table) - len(taken),
        "90% band covers": table["coverage"].fillna(0).mean(),
    }


def errors(tiny: bool) -> Rows:
    if tiny:
        yield summary("random", pd.DataFrame([scores(drawn(random_system(0), 0, 1000), 0, effort(tiny))]))
        return
    seeds = range(FIRST_SEED, FIRST_SEED + 30)
    tables = [pd.DataFrame([scores(drawn(random_system(seed), seed), seed, _BRIEF) for seed in seeds])]
    yield summary("30 random models", tables[0])
    for name, make in PUBLISHED.items():
        settings = {} if make is demand else _BRIEF
        tables.append(pd.DataFrame([scores(make(seed), seed, settings) for seed in seeds[:2]]).mean().to_frame().T)
        yield summary(name, tables[-1])
    yield summary("all 35", pd.concat(tables))


def other_kinds(tiny: bool) -> Rows:
    kinds = {
        "binary response": ("numeric", True),
        "binary treatment": ("binary", False),
        "both binary": ("binary", True),
        "uneven response to the instrument": ("uneven", False),
    }
    for place, (name, (treatment, binary)) in enumerate(list(kinds.items())[: 1 if tiny else None]):
        seeds = range(FRESH_SEED + 100 * place, FRESH_SEED + 100 * place + (1 if tiny else 25))
        systems = {seed: other_system(seed, treatment=treatment, binary_response=binary) for seed in seeds}
        cases = {seed: drawn(system, seed, 1000 if tiny else 5000) for seed, system in systems.items()}
        yield summary(name, pd.DataFrame([scores(case, seed, effort(tiny)) for seed, case in cases.items()]))


TABLES = (errors, other_kinds)
