"""`compare`, calibration and the blend on many rows, categories, responses and classes."""

import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import causalshift as cs
from benchmarks import new_site
from benchmarks.measure import Rows, peak_bytes, timed, timed_in_turn
from benchmarks.suite import fit_blend, losses
from benchmarks.suite_peers import Split, catboost_defaults

USUAL = {"rows": 3000, "columns": 10, "categories": 20, "classes": 3, "environments": 10}


def table(
    rows: int,
    columns: int = 10,
    environments: int = 20,
    *,
    categories: int = 0,
    responses: int = 0,
    classes: int = 0,
    seed: int = 17,
) -> tuple[Any, np.ndarray, np.ndarray]:
    """X, y and the labels. Environments shift X and y, whose mean is curved and has interactions."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(environments, size=rows)
    X = rng.standard_normal((rows, columns))
    for column in X.T:
        column += rng.normal(0, 0.5, environments)[labels]
    y = X[:, :10] @ np.linspace(1, 0, 10) + 2 * np.sin(X[:, 0] * X[:, 1]) + np.abs(X[:, 2]) * X[:, 3]
    y += rng.normal(0, 0.3, environments)[labels] + rng.standard_normal(rows)
    if responses:
        y = np.outer(y, rng.normal(size=responses)) + rng.standard_normal((rows, responses))
    if categories:
        codes = rng.permutation(np.arange(rows) % categories)
        X = pd.DataFrame(X).add_prefix("x").assign(kind=pd.Categorical(codes))
        y = y + rng.normal(size=categories)[codes]
    return X, pd.qcut(y, classes, labels=False) if classes else y, labels


def _large(method: str, rows: int) -> dict[str, float]:
    """Fit in 20 environments, and test in 5 others."""
    X, y, labels = table(rows * 5 // 4, environments=25)
    test = np.flatnonzero(labels >= 20)[:20_000]
    test_X, test_y, (X, y, labels) = X[test], y[test], (each[labels < 20] for each in (X, y, labels))
    if method == "CatBoost's defaults":
        from catboost import CatBoostRegressor

        fit = partial(CatBoostRegressor(verbose=0, allow_writing_files=False).fit, X, y)
    else:
        cs.compare(X[:600], y[:600], environment=labels[:600] % 3)  # loads the libraries
        fit = lambda: cs.compare(X, y, environment=labels).model  # noqa: E731
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from what is in use now
    before = peak_bytes()
    seconds, model = timed(fit, 0)
    extra = (peak_bytes() - before) / (X.nbytes + y.nbytes + labels.nbytes)
    return {
        "seconds": seconds,
        "extra memory ÷ table": extra,
        "test MSE": np.mean((model.predict(test_X) - test_y) ** 2),
    }


def many_rows(tiny: bool) -> Rows:
    for method in ["`compare`"] if tiny else ["`compare`", "CatBoost's defaults"]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            yield {"1,000,000 × 10": method} | pool.submit(_large, method, 1000 if tiny else 1_000_000).result()


def fitting(tiny: bool) -> Rows:
    """A blend beside CatBoost on a strong smooth signal, fitted in 20 environments and tested in 5 others."""
    for rows, columns, classes in [] if tiny else [(8000, 12, 0), (300_000, 15, 0), (10_000, 10, 30)]:
        X, y, labels = table(rows * 5 // 4, columns, 25, classes=classes, seed=41)
        X, test = pd.DataFrame(X).add_prefix("x"), labels >= 20
        split = Split(X[~test], y[~test], labels[~test], X[test], y[test], labels[test], classes)
        ours, predicted = timed(lambda split=split: new_site.predict(fit_blend(split), split.test_X), 3)
        theirs, by_catboost = timed(partial(catboost_defaults, split), 3)
        yield {
            "table": f"{rows:,} × {columns}" + (f", {classes} classes" if classes else ""),
            "seconds": ours,
            "÷ CatBoost's": ours / theirs,
            "loss ÷ CatBoost's": losses(predicted, split).mean() / losses(by_catboost, split).mean(),
        }


def _fit_and_save(model: Any, X: Any, y: np.ndarray, labels: np.ndarray) -> int:
    with tempfile.TemporaryDirectory() as folder:
        cs.save(model.fit(X, y, environment=labels), Path(folder, "model"))
        return Path(folder, "model").stat().st_size


def tenfold(tiny: bool) -> Rows:
    calibrated = partial(_fit_and_save, cs.Calibrated(cs.DRIG()))
    jobs = {
        "`compare`": ("categories", 100, lambda X, y, labels: bool(cs.compare(X, y, environment=labels)) * np.nan),
        "`Calibrated(DRIG())` and `save`": ("categories", 200, calibrated),
        "the same": ("responses", 100, calibrated),
    }
    for name, (what, count, job) in list(jobs.items())[-1 if tiny else 0 :]:
        sizes = (2, 3) if tiny else (count, 10 * count)
        (fewer, small), (more, large) = (
            timed(partial(job, *table(500 if tiny else 20_000, **{what: n})), 0) for n in sizes
        )
        row = {"20,000 rows": name, "of": f"{count} {what}", "seconds": fewer, "at ten times": more / fewer}
        yield row | ({} if np.isnan(small) else {"file (MB)": small / 1e6, "file at ten times": large / small})


def predicting(tiny: bool) -> Rows:
    X, y, labels = table(500 if tiny else 10_000)
    models = [cs.BlendRegressor().fit(X, y, environment=labels)]
    if not tiny:
        from catboost import CatBoostRegressor

        models.append(CatBoostRegressor(verbose=0, allow_writing_files=False).fit(X, y))
    for rows in (1, 100) if tiny else (1, 100, 150_000):
        new = table(rows)[0]
        ours, *theirs = timed_in_turn([partial(model.predict, new) for model in models], 0 if tiny else 3)
        yield {"rows": f"{rows:,}", "blend (ms)": 1000 * ours} | ({} if tiny else {"÷ CatBoost's": ours / theirs[0]})


def _first_prediction(folder: str) -> float:
    os.environ["NUMBA_CACHE_DIR"] = folder
    return timed(partial(cs.load(Path(folder, "model")).predict, table(1)[0]), 0)[0]


def first_call(tiny: bool) -> Rows:
    """A saved blend's first prediction in a fresh process, which imports Numba and compiles or loads the loops."""
    X, y, labels = table(500 if tiny else 10_000)
    with tempfile.TemporaryDirectory() as folder:
        cs.save(cs.BlendRegressor().fit(X, y, environment=labels), Path(folder, "model"))
        for cache in ["empty"] if tiny else ["empty", "filled"]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                yield {"Numba's cache": cache, "seconds": pool.submit(_first_prediction, folder).result()}


def growth(tiny: bool) -> Rows:
    """Seconds for each feature on a frame of the usual size, and the factor when one of its sizes is ten times that."""
    seconds: dict[str, dict[str, float]] = {}
    for larger in ["usual"] if tiny else ["usual", *USUAL]:
        sizes = {name: size * (10 if name == larger else 1) for name, size in USUAL.items()}
        X, y, labels = table(**sizes | ({"rows": 300} if tiny else {}))
        site, blend = X[labels == 0], cs.BlendClassifier()
        fit = {"X": X, "y": y, "environment": labels}
        tasks = {
            "`AnchorClassifier`": partial(cs.AnchorClassifier().fit, **fit),
            "`BoostedClassifier`": partial(cs.BoostedClassifier().fit, **fit),
            "`BlendClassifier`": partial(blend.fit, **fit),
            "its `predict_set`": partial(blend.predict_set, X),
            "`adapt`, 50 labels": partial(cs.adapt, blend, site[:50], y[labels == 0][:50]),
            "`diagnose`": partial(cs.diagnose, blend, X, y, labels),
        }
        for name, task in tasks.items():
            seconds.setdefault(name, {})[larger] = timed(task, 0 if tiny else 0.5)[0]
    for name, own in seconds.items():
        usual = own.pop("usual")
        yield {"feature": name, "usual (s)": usual} | {f"{size} × 10": time / usual for size, time in own.items()}


TABLES = (fitting, many_rows, tenfold, predicting, first_call, growth)
