"""What is measured of `adapt` and `diagnose`, for one fitted blend and the test environments of its split."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.measure import timed
from benchmarks.suite_peers import Split
from causalshift import adapt, diagnose, evaluate

LABELS = (10, 50)
_MOST_SCORED, _SPARE = 400, 20
_FAULTED_ENVIRONMENTS, _FAULTED_COLUMNS, _FAULTED_ROWS = 2, 3, 300

# From the positions of a test environment's labelled rows, a function that predicts its rows at other positions.
Adapter = Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray]]


def row_losses(predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    if predicted.ndim == 1:
        return (y - predicted) ** 2
    return -np.log(np.maximum(predicted[np.arange(len(y)), y], 1e-4))


def predict(model: object, X: pd.DataFrame) -> np.ndarray:
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def environments(split: Split) -> list[np.ndarray]:
    return list(pd.Series(split.test_y).groupby(split.test_environment).indices.values())


def unlabelled(model: object, split: Split) -> np.ndarray:
    """Predictions for all test rows, each from the model adapted to its environment's unlabelled rows."""
    predicted = predict(model, split.test_X)
    for rows in environments(split):
        predicted[rows] = predict(adapt(model, split.test_X.iloc[rows]), split.test_X.iloc[rows])
    return predicted


def draws(split: Split, labels: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows to label and the rows to score, in each test environment that has enough."""
    rng = np.random.default_rng(labels)
    for rows in environments(split):
        if len(rows) >= labels + _SPARE:
            rows = rng.permutation(rows)
            yield rows[:labels], rows[labels : labels + _MOST_SCORED]


def labelled(model: object, split: Split, base: np.ndarray, peers: dict[str, Adapter]) -> Iterator[dict[str, object]]:
    """For each number of labels and each environment, every way's loss; `base` has LightGBM's predictions."""
    X, y, general = split.test_X, split.test_y, predict(model, split.test_X)
    for labels in LABELS:
        for place, (known, scored) in enumerate(draws(split, labels)):
            seconds, alone = timed(partial(adapt, model, X.iloc[known], y[known]), 0)
            both = adapt(model, X.iloc[np.append(known, scored)], np.append(y[known], np.full(len(scored), np.nan)))
            found = {
                "base": (np.nan, base[scored]),
                "not adapted": (np.nan, general[scored]),
                "`adapt`": (seconds, predict(alone, X.iloc[scored])),
                "`adapt`, with the unlabelled rows too": (np.nan, predict(both, X.iloc[scored])),
            }
            for name, adapter in peers.items():
                seconds, predictor = timed(partial(adapter, known), 0)
                found[name] = (seconds, predictor(scored))
            for name, (seconds, predicted) in found.items():
                row = {"labels": labels, "environment": place, "model": name, "seconds": seconds}
                if not split.classes and name in ("not adapted", "`adapt`"):
                    scores = evaluate(alone if name == "`adapt`" else model, X.iloc[scored], y[scored])
                    row |= scores[["coverage", "width"]].iloc[0].to_dict()
                yield row | {"loss": row_losses(predicted, y[scored]).mean()}


def ordinary(model: object, split: Split) -> pd.DataFrame:
    """`diagnose` of each test environment without y, beside its actual loss, and its alarm with y."""
    found = diagnose(model, split.test_X, environment=split.test_environment).batches
    given_y = diagnose(model, split.test_X, split.test_y, split.test_environment).batches
    return found.assign(loss=given_y["loss"], **{"alarm with y": given_y["alarm"]})


def faults(X: pd.DataFrame, column: str, other: str, deviation: float) -> Iterator[tuple[str, pd.DataFrame]]:
    values = X[column]
    yield "stuck at its first value", X.assign(**{column: values.iloc[0]})
    yield "newly missing", X.assign(**{column: np.nan})
    for factor in (1000, 0.001, 10):
        yield "times 10, 1,000 or 0.001", X.assign(**{column: values * factor})
    for size in (3, -3):
        yield "shifted by 3 standard deviations", X.assign(**{column: values + size * deviation})
    yield "swapped with another", X.assign(**{column: X[other], other: values})


def faulted(model: object, split: Split, importance: pd.Series) -> Iterator[dict[str, object]]:
    """Break the most important numeric columns, and the least, in some test environments."""
    rng = np.random.default_rng(0)
    numeric = importance[list(split.X.select_dtypes("number"))].sort_values(ascending=False, kind="stable").index
    large = [rows for rows in environments(split) if len(rows) >= _SPARE]
    for place in rng.permutation(len(large))[: _FAULTED_ENVIRONMENTS * (len(numeric) > 1)]:
        rows = rng.permutation(large[place])[:_FAULTED_ROWS]
        X, y = split.test_X.iloc[rows].astype(dict.fromkeys(numeric, float)), split.test_y[rows]
        healthy = row_losses(predict(model, X), y).mean()
        for column in dict.fromkeys([*numeric[:_FAULTED_COLUMNS], numeric[-1]]):
            other = rng.choice(numeric.drop(column))
            for fault, broken in faults(X, column, other, split.X[column].std()):
                harm = row_losses(predict(model, broken), y).mean() / healthy
                if harm >= 1.5 or harm < 1.02:
                    yield {"fault": fault, "harm": harm, "alarm": diagnose(model, broken).batches["alarm"].iloc[0]}
