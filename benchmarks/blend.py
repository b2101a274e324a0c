"""The blend and its intervals in simulations that are built to be hard, and on rpe1's published split."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.measure import Rows, timed
from causalshift import DRIG, BlendRegressor, Calibrated, LeastSquares, compare
from causalshift.datasets import Sample, fetch_rpe1, make_linear_system

FIRST_SEED = 0


def seeds(tiny: bool, count: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + (1 if tiny else count))


def noisy_group(seed: int, rows: int, *, flagged: bool) -> tuple[Sample, Sample]:
    """Ten training environments, and the rows of ten new ones in a 5% group with five times the noise."""
    rng = np.random.default_rng(seed)
    environment = np.repeat(np.arange(20), rows)
    X = rng.normal(size=(len(environment), 5))
    group = X[:, 0] > 1.645
    X[:, 0] = group if flagged else X[:, 0]
    X[:, 1:] += rng.normal(0, 0.5, (20, 4))[environment]
    y = X @ rng.normal(size=5) + rng.normal(size=len(X)) * np.where(group, 5, 1)
    training, test = environment < 10, (environment >= 10) & group
    return Sample(X[training], y[training], environment[training]), Sample(X[test], y[test], environment[test])


def drift(seed: int, rows: int, *, of_slope: bool) -> tuple[Sample, Sample]:
    """24 months and the next 6. Each month adds 0.15 noise deviations to y, or 0.1 to one slope."""
    rng = np.random.default_rng(seed)
    month = np.repeat(np.arange(30), rows)
    X = rng.normal(size=(len(month), 5))
    y = X @ rng.normal(size=5) + month * (0.1 * X[:, 0] if of_slope else 0.15) + rng.normal(size=len(X))
    labels = pd.period_range("2020-01", periods=30, freq="M").astype(str).to_numpy()[month]
    return tuple(Sample(X[part], y[part], labels[part]) for part in (month < 24, month >= 24))


def coverage(tiny: bool) -> Rows:
    cases = {
        "noisy group, marked by a 0/1 column": partial(noisy_group, flagged=True),
        "noisy group, above a threshold": partial(noisy_group, flagged=False),
        "drift in the level": partial(drift, of_slope=False),
        "drift in a slope": partial(drift, of_slope=True),
    }
    models = {"blend": BlendRegressor(), "`Calibrated(LeastSquares())`": Calibrated(LeastSquares())}
    for case, simulate in cases.items():
        shares = {name: [] for name in models}
        for seed in seeds(tiny, 10):
            train, test = simulate(seed, 40 if tiny else 300)
            for name, model in models.items():
                low, high = model.fit(train.X, train.y, environment=train.environment).predict_interval(test.X).T
                shares[name].append(np.mean((low <= test.y) & (test.y <= high)))
        yield {"case": case} | {name: f"{np.mean(each):.3f}, {min(each):.2f}" for name, each in shares.items()}


def stronger_shifts(tiny: bool) -> Rows:
    models = {
        "blend": BlendRegressor(),
        "`shift=9`": BlendRegressor(9),
        "`shift=9` with the reference named": BlendRegressor(9, 0),
        '`DRIG("auto")`': DRIG(reference=0),
    }
    for count, confounding in ((6, 1),) if tiny else ((20, 1), (6, 1), (20, 0)):
        ratios = []
        for seed in seeds(tiny, 20):
            system = make_linear_system(5, count + 30, confounding=confounding, random_state=seed)
            shifts = list(system.interventions.items())
            X, y, labels = system.under(dict(shifts[:count])).sample(50 if tiny else 200, seed)
            test = system.under({label: shift.stronger(9) for label, shift in shifts[count:]}).sample(300, seed)
            worst = [
                pd.Series((model.fit(X, y, environment=labels).predict(test.X) - test.y) ** 2)
                .groupby(test.environment)
                .mean()
                .max()
                for model in (LeastSquares(), *models.values())
            ]
            ratios.append(np.divide(worst[1:], worst[0]))
        means = np.exp(np.log(ratios).mean(axis=0))
        yield {"environments": count, "confounded": "yes" if confounding else "no"} | dict(
            zip(models, means, strict=True)
        )


def published_split(tiny: bool) -> Rows:
    train, test, reference = fetch_rpe1()
    if tiny:
        train = Sample(*(each[::10] for each in train))
    run = partial(compare, train.X, train.y, environment=train.environment, reference=reference, test=test)
    shown = set()
    for neural in (False,) if tiny else (False, True):
        seconds, result = timed(partial(run, neural=neural), 0)
        for name, row in result.table.iterrows():
            if name not in shown:
                shown.add(name)
                yield {"method": name, **row[["mean", "worst", "test mean", "test worst"]]}
        yield {"method": f"with `neural={neural}`, after {seconds:.0f} s: **{result.recommended}**"}


TABLES = (coverage, stronger_shifts, published_split)
