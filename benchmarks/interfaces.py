"""Every feature through every interface, and how it grows."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import causalshift as cs
from benchmarks.measure import Rows, timed

USUAL = (20_000, 10, 10)


def data(rows: int, columns: int, environments: int, form: str = "arrays") -> tuple[Any, Any, Any]:
    system = cs.datasets.make_linear_system(columns, environments, response_shift=0.2, random_state=7)
    X, y, labels = system.sample(rows // environments, 7)
    if form == "arrays":
        return X, y, labels
    frame = pd.DataFrame(
        {f"x{j}": column for j, column in enumerate(X.T)} | {"y": y, "e": [f"site {i}" for i in labels]}
    )
    table = frame if form == "pandas" else pl.from_pandas(frame)
    return table[list(frame.columns[:-2])], table["y"], table["e"]


def tasks(X: Any, y: Any, e: Any, folder: Path, *, heavy: bool, neural: bool) -> dict[str, Callable[[], Any]]:
    def fit(model: Any) -> Callable[[], Any]:
        return partial(model.fit, X, y, environment=e)

    drig, ipp, calibrated = (fit(model)() for model in (cs.DRIG(), cs.IPP(1), cs.Calibrated(cs.DRIG())))
    target = list(drig.environments_)[-1]
    found = {
        "fit anchor, auto": fit(cs.AnchorRegression()),
        "fit DRIG, auto": fit(cs.DRIG()),
        "fit adaptive DRIG": fit(cs.AdaptiveDRIG(target)),
        "fit group DRO": fit(cs.GroupDRO()),
        "fit Wasserstein DRO, auto": fit(cs.WassersteinDRO()),
        "fit divergence DRO, auto": fit(cs.DivergenceDRO()),
        "fit IPP, λ = 10": fit(cs.IPP(10)),
        "fit calibrated DRIG": fit(cs.Calibrated(cs.DRIG())),
        "path of 20 γ": partial(drig.path, np.linspace(0, 1, 20)),
        "path of 4 λ": partial(ipp.path, [0, 1, 3, 10]),
        "standard errors": partial(drig.standard_errors, X, y, environment=e),
        "diagnose": partial(cs.diagnose, drig, X, y, e),
        "predict": partial(drig.predict, X),
        "predict intervals, IPP": partial(ipp.predict_interval, X),
        "predict intervals, calibrated": partial(calibrated.predict_interval, X),
        "evaluate, calibrated": partial(cs.evaluate, calibrated, X, y, environment=e),
        "save and load": lambda: (cs.save(calibrated, folder / "m"), cs.load(folder / "m")),
    }
    if neural:
        network = fit(cs.Engression(0, steps=50))()
        found["predict intervals, engression"] = partial(network.predict_interval, X)
        network.predict(X[:1])  # compiles
    if heavy:
        results = []
        found["compare"] = lambda: results.append(cs.compare(X, y, environment=e))
        found["report"] = lambda: cs.report.write_report(results[-1], folder / "r.html")
    return found


def features(tiny: bool) -> Rows:
    rows, columns, environments = (600, 3, 5) if tiny else USUAL
    cases = {"usual": (rows, columns, environments)}
    if not tiny:
        cases |= {"small": (1000, columns, environments), "pandas": (*USUAL, "pandas"), "polars": (*USUAL, "polars")}
        cases |= {"rows × 10": (10 * rows, columns, environments), "columns × 10": (rows, 10 * columns, environments)}
        cases |= {"environments × 10": (rows, columns, 10 * environments)}
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, case in cases.items():
            jobs = tasks(*data(*case), Path(folder), heavy=True, neural=not tiny)
            seconds[name] = {feature: timed(job, 0 if tiny else 0.15)[0] for feature, job in jobs.items()}
    X = data(*cases["usual"])[0]
    square, line = timed(lambda: X.T @ X, 0.1)[0], timed(lambda: X @ X[0], 0.1)[0]
    for feature, usual in seconds.pop("usual").items():
        floor = line if feature.startswith(("predict", "evaluate")) else square
        row = {"feature": feature, "usual (ms)": 1000 * usual, "÷ floor": usual / floor}
        if "small" in seconds:
            row["small (ms)"] = 1000 * seconds["small"][feature]
        yield row | {name: times[feature] / usual for name, times in seconds.items() if name != "small"}


def commands(tiny: bool) -> Rows:
    X, y, e = data(*((600, 3, 5) if tiny else USUAL), "pandas")
    roles = "t.parquet --target y --environment e --output m"
    lines = ["--help", f"fit {roles}", "predict m t.parquet --output p.parquet --level 0.9", "evaluate m t.parquet"]
    lines += [] if tiny else ["diagnose m t.parquet", f"compare {roles}"]
    programs = {f"`import {name}`": ["-c", f"import {name}"] for name in ("causalshift", "sklearn.base")}
    programs |= {f"`{line.split()[0]}`": ["-m", "causalshift", *line.split()] for line in lines}
    with tempfile.TemporaryDirectory() as folder:
        X.assign(y=y, e=e).to_parquet(Path(folder, "t.parquet"))
        for name, arguments in programs.items():
            run = partial(subprocess.run, [sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
            yield {"command": name, "seconds": timed(run, 0 if tiny else 1)[0]}


TABLES = (features, commands)
