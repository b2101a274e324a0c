"""What is measured of `adapt` and `diagnose`, for one fitted blend and the test environments of its split."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.measure import timed
from benchmarks.suite_peers import Adapted, Draws, Split
from causalshift import adapt, diagnose, evaluate

LABELS = (10, 50)
UNADAPTED, ADAPTED, BOTH = "blend", "`adapt`", "`adapt`, with the unlabelled rows too"
_MOST_SCORED, _SPARE = 400, 20
_FAULTED_ENVIRONMENTS, _FAULTED_COLUMNS, _FAULTED_ROWS = 1, 3, 300

Peer = Callable[[Split, Draws], Adapted | None]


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


def labelled(model: object, split: Split, base: np.ndarray, peers: dict[str, Peer]) -> Iterator[dict[str, object]]:
    """For each number of labels, every way's losses over those of `base`, which has LightGBM's predictions."""
    X, y, general = split.test_X, split.test_y, predict(model, split.test_X)
    for labels in LABELS:
        if not (drawn := list(draws(split, labels))):
            continue
        seconds, alone = zip(
            *(timed(partial(adapt, model, X.iloc[known], y[known]), 0) for known, _ in drawn), strict=True
        )
        both = [adapt(model, X.iloc[np.append(*rows)], np.append(y[rows[0]], np.nan * rows[1])) for rows in drawn]
        ours = {UNADAPTED: [model] * len(drawn), ADAPTED: alone, BOTH: both}
        tests = [scored for _, scored in drawn]
        found = {
            UNADAPTED: (np.nan, [general[rows] for rows in tests]),
            ADAPTED: (np.mean(seconds), [predict(each, X.iloc[rows]) for each, rows in zip(alone, tests, strict=True)]),
            BOTH: (np.nan, [predict(each, X.iloc[rows]) for each, rows in zip(both, tests, strict=True)]),
        }
        found |= {name: result for name, peer in peers.items() if (result := peer(split, drawn))}
        divisors = np.array([row_losses(base[rows], y[rows]).mean() for rows in tests])
        for name, (spent, predicted) in found.items():
            own = np.array([row_losses(each, y[rows]).mean() for each, rows in zip(predicted, tests, strict=True)])
            row = {"mean": own.mean() / divisors.mean(), "worst": own.max() / divisors.max(), "seconds": spent}
            if not split.classes and name in (UNADAPTED, ADAPTED):
                pairs = zip(ours[name], tests, strict=True)
                scores = pd.concat([evaluate(each, X.iloc[rows], y[rows]) for each, rows in pairs])
                row |= scores[["coverage", "width"]].mean().to_dict()
            if name == ADAPTED:
                before = np.array([row_losses(general[rows], y[rows]).mean() for rows in tests])
                row["gain"] = np.abs(1 - own / before - [each.expected_gain_ for each in alone]).mean()
            yield {"labels": labels, "model": name, **row}


def ordinary(model: object, split: Split) -> pd.DataFrame:
    """`diagnose` of each test environment without y, beside its actual loss, and its alarm with y."""
    found = diagnose(model, split.test_X, environment=split.test_environment).batches
    given_y = diagnose(model, split.test_X, split.test_y, split.test_environment).batches
    found = found.reindex(columns=["expected loss", "low", "high", "alarm", "stretch"])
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
