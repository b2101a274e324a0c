"""Every option of `fit` gives one model, whether the table is held in memory, streamed or read by a cluster."""

from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from causalshift import Calibrated, IVRegression, load
from causalshift.cli import fit, workers
from causalshift.cli.options import MethodOptions, Roles, Saving

distributed = pytest.importorskip("distributed")

LOOPBACK = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
USUAL = {"--target": "y", "--environment": "site", "--features": "a,b,kind"}
CASES = [
    "--sample-weight w",
    "--sample-weight count --gamma 2 --reference s1 --center reference",
    "--sample-weight sparse --gamma 1.5 --weights equal",
    "--sample-weight sparse --method anchor --anchors z,group --gamma 4",
    "--sample-weight sparse --method ipp --penalty 0.5 --scoring-rule crps --scale-features a",
    "--sample-weight w --method group-dro",
    "--sample-weight w --method wasserstein-dro --radius 0.1",
    "--sample-weight sparse --method least-squares --reference s2",
    "--sample-weight sparse --method constant",
    "--sample-weight w --target y,z --guarantee each --statistics",
    "--sample-weight sparse --features a,gappy --drop-missing",
    "--features a,b,grade --categorical grade --gamma 1.2 --alpha 0.1 --l1-ratio 0.5",
    "--features= --exclude gappy,w,sparse,count,group --method anchor --no-intercept",
    "--environment site,group --method anchor",
    "--environment= --environment-from-filename --method anchor --gamma 3",
    "--environment= --method anchor --anchors z,group --features a,b --gamma inf --sample-weight w",
    "--method wasserstein-dro",
    "--ordered --gamma 2 --bounds -99,",
    "--alpha auto --sample-weight w",
    "--method iv --features a --instruments z,group --covariates b,kind --covariance classical --sample-weight sparse",
    "--method iv --features a --instruments z,group --covariates b,kind --estimator fuller --sample-weight w",
    "--target count --outcome count --exposure w --gamma 2 --alpha 0.1",
    "--target group --features a,kind,gappy --sample-weight sparse --gamma 2 --alpha 0.1",
]
IN_MEMORY_ONLY = {"event", "cluster", "divergence", "adapt_to", "seed", "steps", "members", "learning_rate"}
IN_MEMORY_ONLY |= {"n_estimators", "max_depth", "shift", "class_order"}


@pytest.fixture(scope="module")
def address():
    with distributed.LocalCluster(n_workers=1, **LOOPBACK) as local:
        yield local.scheduler_address


@pytest.fixture
def table(frame):
    """In the column `sparse`, the first and third files weigh nothing. The first alone has the kind "first"."""
    rng, rows = np.random.default_rng(0), len(frame)
    table = frame.sample(frac=1, random_state=0).sort_values("site", key=lambda site: site == "s5", ignore_index=True)
    part = np.arange(rows) * 5 // rows
    return table[["a", "b", "y", "site"]].assign(
        z=table.c,
        kind=np.where((part == 0) & (table.d > 0), "first", rng.choice(["p", "q"], rows)),
        group=np.where(table.a + rng.normal(size=rows) > 0, "high", "low"),
        grade=rng.integers(3, size=rows) + (part == 4),
        gappy=table.d.mask((rng.random(rows) < 0.1) | (part == 1)),
        w=rng.uniform(0.5, 2, rows),
        count=rng.integers(4, size=rows),
        sparse=rng.uniform(0.5, 2, rows) * (rng.random(rows) < 0.8) * ~np.isin(part, [0, 2]),
    )


@pytest.fixture
def files(table, tmp_path):
    paths = [tmp_path / name for name in ("0.csv", "1.parquet", "2.parquet", "3.csv", "4.parquet")]
    for path, rows in zip(paths, np.array_split(np.arange(len(table)), 5), strict=True):
        write = pd.DataFrame.to_csv if path.suffix == ".csv" else pd.DataFrame.to_parquet
        write(table.iloc[rows], path, index=False)
    return paths


def options_of(case):
    """The case's options, and the usual ones that it does not mention. `--option=` leaves one out."""
    words = case.split()
    usual = [word for pair in USUAL.items() if {pair[0], pair[0] + "="}.isdisjoint(words) for word in pair]
    return usual + [word for word in words if not word.endswith("=")]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.usefixtures("repeated_fits")
def test_one_model_on_every_path(case, files, table, address, cli, tmp_path, monkeypatch):
    def run(*more):
        cli("fit", *files, *options_of(case), "--output", tmp_path / "model", *more)
        return load(tmp_path / "model"), [line for line in cli.stderr.splitlines() if line.startswith("Dropped")]

    expected, dropped = run()
    monkeypatch.setattr(fit, "_SMALL_CELLS", 0)
    new = table.dropna().query("kind != 'first'")
    for model, also_dropped in (run(), run("--scheduler", address)):
        assert (type(model), model.columns_, also_dropped) == (type(expected), expected.columns_, dropped)
        assert model.environments_ == expected.environments_
        assert_allclose(model.coef_, expected.coef_, atol=1e-6)
        assert_allclose(model.intercept_, expected.intercept_, atol=1e-6)
        if model.outcome_.name == "classes":
            assert_allclose(model.predict_proba(new), expected.predict_proba(new), atol=1e-5)
        elif isinstance(model, IVRegression):
            assert_allclose(model.confidence_set(), expected.confidence_set())
        elif isinstance(model, Calibrated):
            assert_allclose(model.predict_interval(new), expected.predict_interval(new), atol=2e-4)


@pytest.mark.parametrize("case", ["--sample-weight sparse", "--target group --features a,kind,gappy --ordered"])
@pytest.mark.usefixtures("repeated_fits")
def test_one_blend_on_every_path(case, files, table, address, cli, tmp_path, monkeypatch):
    def run(*more):
        cli("fit", *files, *options_of(f"--method blend {case}"), "--output", tmp_path / "model", *more)
        return load(tmp_path / "model")

    expected = run()
    monkeypatch.setattr(fit, "_MOST_HELD_CELLS", 0)
    for model in (run(), run("--scheduler", address)):
        assert (model.columns_, model.environments_) == (expected.columns_, expected.environments_)
        assert model.ordered_ == ("--ordered" in case)
        assert_allclose(model.predict_mean(table), expected.predict_mean(table), atol=1e-6)


def test_every_option_has_a_case():
    used = {word[2:].replace("-", "_") for case in CASES for word in options_of(case)}
    options = {field.name for group in (Roles, MethodOptions, Saving) for field in fields(group)}
    assert options - used - IN_MEMORY_ONLY == {"output"}


@pytest.mark.parametrize(("weight", "message"), [(0, "weight"), (-1, "negative")])
def test_bad_weights_are_refused_on_every_path(weight, message, frame, address, cli, tmp_path, monkeypatch):
    frame.assign(w=weight).to_csv(tmp_path / "a.csv", index=False)
    command = ("fit", tmp_path / "a.csv", "--target", "y", "--environment", "site", "--sample-weight", "w")
    assert message in cli(*command, status=2)
    assert message in cli(*command, "--scheduler", address, status=2)
    monkeypatch.setattr(fit, "_SMALL_CELLS", 0)
    assert message in cli(*command, status=2)


@pytest.mark.parametrize("method", ["drig", "ipp"])
def test_a_scheduler_without_workers_is_not_waited_for(method, files, cli, monkeypatch):
    monkeypatch.setattr(workers, "_PATIENCE", 1)
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as empty:
        message = cli(
            "fit", *files, *options_of(f"--method {method}"), "--scheduler", empty.scheduler_address, status=2
        )
    assert "has no workers. Waiting" in message
    assert "dask worker" in message


def test_a_cluster_may_start_its_workers_once_it_has_tasks(files, cli):
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as adaptive:
        adaptive.adapt(minimum=0, maximum=1)
        cli("fit", *files, *options_of(""), "--scheduler", adaptive.scheduler_address)
