"""Anchor regression and DRIG, from shuffled rows with labels."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from ivmodels.models.anchor_regression import AnchorRegression as Peer

from benchmarks.measure import Rows, extra_bytes, timed
from causalshift import DRIG, AnchorRegression
from causalshift.datasets import Sample, fetch_rpe1

GAMMA = 5


def shifted(rows: int, columns: int, environments: int, seed: int = 0) -> Sample:
    """Confounded rows whose mean and spread differ by environment; environment 0 varies least."""
    rng = np.random.default_rng(seed)
    labels, hidden = rng.integers(environments, size=rows), rng.normal(size=rows)
    X = rng.normal(size=(rows, columns))
    X *= np.where(labels > 0, 1.5, 1)[:, None]
    X += rng.normal(size=(environments, columns))[labels]
    X[:, :3] += hidden[:, None]
    return Sample(X, X @ rng.normal(size=columns) / np.sqrt(columns) + hidden + rng.normal(size=rows), labels)


def ivmodels(X: np.ndarray, y: np.ndarray, labels: np.ndarray, gamma: float = GAMMA) -> np.ndarray:
    return Peer(gamma=gamma).fit(X, y, pd.get_dummies(labels, drop_first=True).to_numpy(float)).coef_


def plain_numpy(X: np.ndarray, y: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Mask, Gram, solve."""
    V = np.column_stack([X, y])
    V -= V.mean(axis=0)
    total = np.zeros((V.shape[1],) * 2)
    for label in np.unique(labels):
        rows = V[labels == label]
        mean = rows.mean(axis=0)
        total += rows.T @ rows + (GAMMA - 1) * len(rows) * np.outer(mean, mean)
    return np.linalg.solve(total[:-1, :-1], total[:-1, -1])


def peers(tiny: bool) -> Rows:
    shapes = [(2000, 5, 4)] if tiny else [(1_000_000, 50, 20), (200_000, 500, 10), (200_000, 20, 1000)]
    clock = partial(timed, budget=0 if tiny else 6)
    for shape in [*shapes, None]:
        if shape:
            name, (X, y, labels) = "{:,} × {:,}, {:,}".format(*shape), shifted(*shape)
        else:
            train = fetch_rpe1().train
            name, X, y = "rpe1", np.ascontiguousarray(train.X), train.y.to_numpy()
            labels = pd.factorize(train.environment)[0]
        ours, model = clock(partial(AnchorRegression(GAMMA).fit, X, y, environment=labels))
        theirs, coef = clock(partial(ivmodels, X, y, labels))
        yield {
            "rows × columns, environments": name,
            "fit (s)": ours,
            "ivmodels ÷ ours": theirs / ours,
            "plain NumPy ÷ ours": clock(partial(plain_numpy, X, y, labels))[0] / ours,
            "ours ÷ `X.T @ X`": ours / clock(partial(np.matmul, X.T, X))[0],
            "DRIG ÷ anchor": clock(partial(DRIG(1.05).fit, X, y, environment=labels))[0] / ours,
            "largest gap to ivmodels": float(np.abs(model.coef_ - coef).max()),
        }


def variations(tiny: bool) -> Rows:
    X, y, labels = shifted(*((2000, 5, 5) if tiny else (1_000_000, 50, 20)))
    text, frame = np.char.add("site ", labels.astype(str)), pd.DataFrame(X).add_prefix("x")
    series, by_column, polars = pd.Series(text), frame.copy(), pl.from_pandas(frame)
    polars_text, weights, narrow = pl.Series(text), np.abs(y), X.astype(np.float32)
    model = AnchorRegression(GAMMA)
    tasks = {
        "arrays, integer labels": lambda: model.fit(X, y, environment=labels),
        "with a path of 100 γ": lambda: model.fit(X, y, environment=labels).path(range(100)).coefs,
        '`gamma="auto"`': lambda: AnchorRegression().fit(X, y, environment=labels),
        'DRIG, `gamma="auto"`, automatic reference': lambda: DRIG().fit(X, y, environment=labels),
        "sample weights": lambda: model.fit(X, y, environment=labels, sample_weight=weights),
        "float32": lambda: model.fit(narrow, y, environment=labels),
        "NumPy text labels": lambda: model.fit(X, y, environment=text),
        "pandas around an array, text labels": lambda: model.fit(frame, y, environment=series),
        "pandas by column, text labels": lambda: model.fit(by_column, y, environment=series),
        "polars, text labels": lambda: model.fit(polars, y, environment=polars_text),
    }
    seconds = {name: timed(task, 0 if tiny else 3)[0] for name, task in tasks.items()}
    for name, task in tasks.items():
        yield {
            "fit": name,
            "seconds": seconds[name],
            "÷ first row": seconds[name] / seconds["arrays, integer labels"],
            "extra memory ÷ X": extra_bytes(task) / X.nbytes,
        }


TABLES = (peers, variations)
