"""Engression beside the engression package. A tiny run leaves the package out, since it needs PyTorch."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks import engression_cases as cases
from benchmarks import engression_peer as peer
from benchmarks.measure import Rows, timed
from benchmarks.neural import effort, forget_compiles
from causalshift import Engression, EngressionClassifier

_CLASS_DRAWS = 500


def geometric_means(rows: list[dict[str, object]]) -> dict[str, object]:
    name, *measures = rows[0]
    return {name: "geometric mean", **np.exp(np.log(pd.DataFrame(rows)[measures]).mean())}


def tables(tiny: bool) -> Rows:
    rows = []
    for name in cases.NUMERIC_TABLES[-1:] if tiny else cases.NUMERIC_TABLES:
        split = cases.split(name, ["y"], 500 if tiny else 12_000)
        y, test_y = split.y.to_numpy(float), split.test_y["y"].to_numpy(float)
        forget_compiles()
        fit = partial(Engression(0, **effort(tiny)).fit, split.X, y[:, 0])
        (first, _), (again, model) = timed(fit, 0), timed(fit, 0)
        sampling, draws = timed(partial(model.sample, split.test_X, peer.DRAWS, 0), 0.5)
        ours = peer.crps(draws, test_y)
        if tiny:
            yield {"table": name, "CRPS": ours}
            return
        X, test_X = peer.numeric(split.X, split.test_X)
        theirs, sample = peer.fit(X, y, 0)
        their_sampling, draws = timed(partial(sample, test_X, peer.DRAWS), 0)
        rows.append(
            {
                "table": name,
                "CRPS ÷ default package": ours / peer.crps(draws[:, 0], test_y),
                "÷ tuned package": ours / peer.crps(peer.tuned_draws(X, y, test_X, peer.DRAWS)[:, 0], test_y),
                "first fit (s)": first,
                "package ÷ first fit": theirs / first,
                "÷ later fit": theirs / again,
                "sampling: package ÷ ours": their_sampling / sampling,
            }
        )
    yield from [*rows, geometric_means(rows)]


def extrapolation(tiny: bool) -> Rows:
    for name, systems in cases.extrapolation_cases(tiny).items():
        errors = []
        for seed, system in enumerate(systems):
            (X, y), grid = system.sample(10_000, seed), np.linspace(system.training_range[0], 4, 200)[:, None]
            ours = Engression(seed, **effort(tiny)).fit(X, y).predict(grid)
            theirs = ours if tiny else peer.example_means(X, y, grid, seed)
            errors.append([np.mean((means - system.mean(grid)) ** 2) for means in (ours, theirs)])
        ours, theirs = np.exp(np.log(errors).mean(axis=0))
        won = sum(first <= second for first, second in errors)
        yield {"link": name, "our MSE": ours, "package": theirs, "fits won": f"{won} of {len(errors)}"}


def our_draws(split: cases.Split, kinds: dict[str, str], tiny: bool) -> np.ndarray:
    """Draws (rows, columns, draws), coded as the package's are."""
    (name, kind), *others = kinds.items()
    if not others and kind != "count":
        order = sorted(set(split.y[name])) if kind == "ordered" else None
        model = EngressionClassifier(order, 0, **effort(tiny)).fit(split.X, split.y[name])
        drawn = pd.DataFrame({name: model.sample(split.test_X, _CLASS_DRAWS, 0).ravel()})
    else:
        model = Engression(0, outcome=kinds if others else kind, **effort(tiny)).fit(split.X, split.y)
        drawn = model.sample_frame(split.test_X.iloc[np.arange(len(split.test_X)).repeat(_CLASS_DRAWS)], 0)
    coded, _ = cases.for_package(pd.concat([split.y, drawn.astype(split.y.dtypes)]), kinds)
    return coded[len(split.y) :].reshape(len(split.test_y), _CLASS_DRAWS, -1).transpose(0, 2, 1)


def log_loss(draws: np.ndarray, truth: np.ndarray) -> float:
    """From the share of draws that are right, with half a draw added."""
    right = (draws == truth[..., None]).all(axis=1).sum(axis=1)
    return float(-np.log((right + 0.5) / (draws.shape[-1] + 1)).mean())


def responses(tiny: bool) -> Rows:
    for case, (table, kinds) in list(cases.RESPONSES.items())[-1 if tiny else 0 :]:
        split = cases.split(table, list(kinds), 200 if tiny else 4000)
        coded, types = cases.for_package(pd.concat([split.y, split.test_y]), kinds)
        (y, truth), (X, test_X) = np.split(coded, [len(split.y)]), peer.numeric(split.X, split.test_X)
        draws = {"ours": our_draws(split, kinds, tiny)}
        if not tiny:
            draws["default package"] = peer.default_draws(X, y, test_X, _CLASS_DRAWS, data_type=types)
            draws["tuned package"] = peer.tuned_draws(X, y, test_X, _CLASS_DRAWS, data_type=types)
        if set(kinds.values()) <= {"classes", "ordered"}:
            yield {"response": case, "score": "log loss"} | {k: log_loss(v, truth) for k, v in draws.items()}
        else:
            scale = y.std(axis=0)
            scores = {k: peer.energy_score(v / scale[:, None], truth / scale) for k, v in draws.items()}
            yield {"response": case, "score": "energy"} | scores


TABLES = (tables, extrapolation, responses)
