"""Whole commands on large files, each in a fresh process."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.linear import shifted
from benchmarks.measure import Rows, timed
from causalshift import IPP, AnchorRegression, Moments

FIT = """
import sys
from causalshift.cli import program
sys.argv[1:] = ["fit", path, *"--target y --environment e --method anchor --json".split(), {}]
assert not program()
"""
PEER = """
import json, pandas as pd
from ivmodels.models.anchor_regression import AnchorRegression
table = pd.read_csv(path)
X, Z = table.drop(columns=["y", "e"]), pd.get_dummies(table["e"], drop_first=True).to_numpy(float)
print(json.dumps({"coef": dict(zip(X, AnchorRegression(gamma=5).fit(X.to_numpy(), table["y"].to_numpy(), Z).coef_))}))
"""
READ_PARQUET = "import pyarrow.parquet as p\nfor _ in p.ParquetFile(path, pre_buffer=False).iter_batches(): pass"
_PARTS = 25  # of a million rows


def process(code: str, path: Path) -> tuple[float, float, str]:
    """Seconds, peak megabytes and output."""
    script = f"path = {str(path)!r}\n{code}\nfrom benchmarks.measure import peak_bytes; print(peak_bytes())"
    seconds, done = timed(
        partial(subprocess.run, [sys.executable, "-c", script], capture_output=True, text=True, check=True), 0
    )
    output, _, peak = done.stdout.strip().rpartition("\n")
    return seconds, int(peak) / 1e6, output


def best_process(code: str, path: Path, tiny: bool) -> tuple[float, float, str]:
    """The fastest of three runs, since the first may wait for the disk."""
    return min(process(code, path) for _ in range(1 if tiny else 3))


def table(rows: int) -> pa.Table:
    X, y, labels = shifted(rows, 50, 20)
    return pa.table({f"x{j}": column for j, column in enumerate(X.T)} | {"y": y, "e": labels})


def from_parquet(tiny: bool) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        path, part = Path(folder, "table.parquet"), table(2000 if tiny else 1_000_000)
        with parquet.ParquetWriter(path, part.schema, use_dictionary=["e"]) as writer:
            for _ in range(_PARTS):
                writer.write_table(part)
        reading = best_process(READ_PARQUET, path, tiny)
        moments = partial(Moments.from_data, part.drop_columns(["y", "e"]), part["y"], environment=part["e"])
        arithmetic = _PARTS * timed(moments, 0 if tiny else 2)[0]
        parquet.write_table(part[:50_000], small := Path(folder, "small.parquet"))
        fixed, whole = (best_process(FIT.format(""), each, tiny) for each in (small, path))
        for name, (seconds, peak) in {
            "only reading, with pyarrow": reading[:2],
            "only the moments, of columns in memory": (arithmetic, None),
            "`fit` of 50,000 rows: imports and calibration": fixed[:2],
            '`fit`, γ "auto", calibrated': whole[:2],
        }.items():
            row = {"25,000,000 × 50": name, "seconds": seconds}
            row["÷ (reading + moments)"] = seconds / (reading[0] + arithmetic)
            yield row if peak is None else row | {"peak MB": peak}


def from_csv(tiny: bool) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        csv.write_csv(table(2000 if tiny else 1_000_000), path)
        ours, theirs = (best_process(code, path, tiny) for code in (FIT.format("'--gamma', '5'"), PEER))
        coefs = [np.array(list(json.loads(run[2])["coef"].values())) for run in (ours, theirs)]
        for name, (seconds, peak, _) in {"`causalshift fit`": ours, "pandas and ivmodels": theirs}.items():
            row = {
                "1 GB of CSV": name,
                "seconds": seconds,
                "÷ ours": seconds / ours[0],
                "peak MB": peak,
                "memory ÷ ours": peak / ours[1],
            }
            yield row | {"largest gap in a coefficient": float(np.abs(coefs[0] - coefs[1]).max())}
        readers = {
            "pyarrow": "from pyarrow import csv; csv.read_csv(path)",
            "polars": "import polars; polars.read_csv(path)",
            "DuckDB, text cast strictly": "import duckdb\nfor _ in duckdb.execute('select columns(*)::double from "
            "read_csv(?, all_varchar=true)', [path]).to_arrow_reader(): pass",
        }
        for name, code in readers.items():
            seconds, peak, _ = best_process(code, path, tiny)
            yield {
                "1 GB of CSV": f"only reading: {name}",
                "seconds": seconds,
                "÷ ours": seconds / ours[0],
                "peak MB": peak,
            }


def workers(tiny: bool) -> Rows:
    import dask.array as da
    from distributed import Client, wait

    X, y, labels = shifted(2000 if tiny else 800_000, 5 if tiny else 50, 20)
    seconds: dict[str, list[float]] = {"AnchorRegression": [], "IPP": []}
    for count in (1,) if tiny else (1, 2):
        with Client(n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
            parts = [
                [client.scatter(part, hash=False) for part in np.array_split(values, 8)] for values in (X, y, labels)
            ]
            lazy = [
                da.concatenate([da.from_delayed(part, (len(y) // 8, *values.shape[1:]), values.dtype) for part in each])
                for each, values in zip(parts, (X, y, labels), strict=True)
            ]
            wait(parts)
            AnchorRegression(5).fit(*lazy[:2], environment=lazy[2])  # the workers import their libraries
            for model in (AnchorRegression(5), IPP(1)):
                seconds[type(model).__name__].append(
                    timed(partial(model.fit, *lazy[:2], environment=lazy[2]), 0 if tiny else 2)[0]
                )
    for name, times in seconds.items():
        yield {
            "800,000 × 50": name,
            "one worker (s)": times[0],
            "two workers (s)": times[-1],
            "speed-up": times[0] / times[-1],
        }


TABLES = (from_parquet, from_csv, workers)
