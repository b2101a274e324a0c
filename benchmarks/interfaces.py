"""Every feature through every interface, and how it grows."""

import os
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import causalshift as cs
from benchmarks.features import STEPS, features, rivals
from benchmarks.measure import Rows, timed, timed_in_turn

FORMS = ("arrays", "pandas", "polars", "text labels")  # the last is pandas, with Python strings for integers
SIZES = {
    "small": (1000, 10, 10),
    "usual": (20_000, 10, 10),
    "rows × 10": (200_000, 10, 10),
    "columns × 10": (20_000, 100, 10),
    "environments × 10": (20_000, 10, 100),
}
TINY = {"usual": (600, 3, 5)}


def data(rows: int, columns: int, environments: int, form: str = "arrays") -> tuple[Any, ...]:
    """X, y, the labels, X's first column, and an outcome that the environments reach only through that column."""
    system = cs.datasets.make_linear_system(columns, environments, response_shift=0.2, random_state=11)
    X, y, labels = system.sample(rows // environments, 11)
    outcome = X[:, 0] + np.random.default_rng(11).normal(size=len(y))
    if form == "arrays":
        return X, y, labels, X[:, :1].copy(), outcome
    names = [f"x{j}" for j in range(columns)]
    frame = pd.DataFrame(dict(zip(names, X.T, strict=True)) | {"y": y, "outcome": outcome})
    frame["e"] = [f"site_{i}" for i in labels] if form == "text labels" else labels
    table = pl.from_pandas(frame) if form == "polars" else frame
    return table[names], table["y"], table["e"], table[names[:1]], table["outcome"]


def library(tiny: bool) -> Rows:
    sizes, seconds = TINY if tiny else SIZES, {}
    with tempfile.TemporaryDirectory() as folder:
        for size, shape in sizes.items():
            forms = [features(*data(*shape, form), Path(folder)) for form in (["polars"] if tiny else FORMS)]
            for name in forms[0]:
                seconds[name, size] = timed_in_turn([each[name].prepare() for each in forms], 0 if tiny else 2)
        others = rivals(*data(*sizes["usual"])[:3], Path(folder))
        rival_seconds = cache(lambda name: timed(others[name], 0 if tiny else 1)[0])
        for name, feature in forms[0].items():
            usual, *frames = seconds[name, "usual"]
            row = {"feature": name, "usual (ms)": 1000 * usual, "beside": feature.beside}
            row["that ÷ ours"] = rival_seconds(feature.beside) / usual
            row |= {form: time / usual for form, time in zip(FORMS[1:], frames, strict=False)}
            if not tiny:
                ratios = {size: max(seconds[name, size][1:3]) / seconds[name, size][0] for size in sizes}
                row["frames, small"] = ratios["small"]
                row["frames, large"] = max(ratio for size, ratio in ratios.items() if "×" in size)
            yield row | {size: seconds[name, size][0] / usual for size in sizes if size != "usual"}


_LOAD = "import numpy as np, causalshift as cs; X, y, e = (np.load(f'{name}.npy') for name in 'Xye')\n"
_ROLES = "t.parquet --target y --environment e"
_METHODS = {
    "drig": "DRIG()",
    "anchor": "AnchorRegression()",
    "least-squares": "LeastSquares()",
    "group-dro": "GroupDRO()",
    "wasserstein-dro": "WassersteinDRO()",
    "divergence-dro": "DivergenceDRO()",
    "ipp": "IPP()",
    f"engression --steps {STEPS}": f"Engression(0, steps={STEPS})",
    f"neural-ipp --penalty 10 --steps {STEPS}": f"NeuralIPP(10, random_state=0, steps={STEPS})",
}
# By title: a command, and a script that does the same from arrays.
_JOBS = {
    f"fit --method {options.split()[0]}": (
        f"fit {_ROLES} --output {options.split()[0]} --method {options}",
        f"cs.save(cs.Calibrated(cs.{model}).fit(X, y, environment=e), 'm')",
    )
    for options, model in _METHODS.items()
} | {
    "fit --method adaptive-drig": (
        "fit few.parquet --target y --environment e --method adaptive-drig --adapt-to site_1 --output m",
        "cs.save(cs.Calibrated(cs.AdaptiveDRIG(1)).fit(X, np.load('few.npy'), environment=e), 'm')",
    ),
    "fit --method div": (
        f"fit iv.parquet --target y --instruments e --method div --members 2 --steps {STEPS} --output m",
        "import pandas as pd; t, o, z = np.load('t.npy'), np.load('o.npy'), pd.Categorical(e)\n"
        f"cs.save(cs.DIV(0, members=2, steps={STEPS}).fit(t, o, instruments=z), 'm')",
    ),
    "predict --level": (
        "predict drig t.parquet --output p.parquet --level 0.9",
        "np.save('p', cs.load('drig').predict_interval(X))",
    ),
    "evaluate": ("evaluate drig t.parquet", "print(cs.evaluate(cs.load('drig'), X, y, environment=e))"),
    "diagnose": ("diagnose drig t.parquet", "print(cs.diagnose(cs.load('drig'), X, y, e))"),
    "compare --report": (
        f"compare {_ROLES} --report r.html",
        "result = cs.compare(X, y, environment=e); print(result); cs.report.write_report(result, 'r.html')",
    ),
}


def _python(*arguments: str, folder: str | None = None) -> Any:
    fresh = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}  # or the second of two runs would gain
    return partial(subprocess.run, [sys.executable, *arguments], env=fresh, cwd=folder, check=True, capture_output=True)


def commands(tiny: bool) -> Rows:
    sizes, seconds = TINY if tiny else SIZES, {}
    jobs = {title: _JOBS[title] for title in ("fit --method drig", "predict --level")} if tiny else _JOBS
    with tempfile.TemporaryDirectory() as folder:
        for size, shape in sizes.items():
            X, y, e, treatment, outcome = data(*shape, "text labels")
            treatment.assign(y=outcome, e=e).to_parquet(Path(folder, "iv.parquet"))
            X.assign(y=y, e=e).to_parquet(Path(folder, "t.parquet"))
            few = y.mask((e == "site_1") & (e.groupby(e).cumcount() >= 20))
            X.assign(y=few, e=e).to_parquet(Path(folder, "few.parquet"))
            np.save(Path(folder, "few"), few)
            for name, values in zip("Xyeto", data(*shape), strict=True):
                np.save(Path(folder, name), values)
            for title, (line, script) in jobs.items():
                runs = [("-m", "causalshift", *line.split()), ("-c", _LOAD + script)]
                seconds[title, size] = timed_in_turn([_python(*run, folder=folder) for run in runs], 0)
    for title in jobs:
        ratios = {size: seconds[title, size][0] / seconds[title, size][1] for size in sizes}
        yield {"command": f"`{title}`", "usual (s)": seconds[title, "usual"][0], **ratios}


def start(tiny: bool) -> Rows:
    runs = {f"import {name}": ("-c", f"import {name}") for name in ("causalshift", "sklearn.base")}
    for title, arguments in (runs | {"causalshift --help": ("-m", "causalshift", "--help")}).items():
        yield {"in a fresh process": f"`{title}`", "seconds": timed(_python(*arguments), 0 if tiny else 3)[0]}


TABLES = (library, commands, start)
