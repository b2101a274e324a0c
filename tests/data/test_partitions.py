"""Dask, on a real cluster of worker processes."""

import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from causalshift import (
    DRIG,
    IPP,
    AnchorCox,
    AnchorPoisson,
    AnchorRegression,
    BlendSurvival,
    Calibrated,
    DivergenceDRO,
    Engression,
    GroupDRO,
    InputError,
    load,
)
from causalshift.data.inputs import to_matrix

dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")


@pytest.fixture(scope="module")
def client():
    with distributed.Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        yield client


@pytest.mark.parametrize(
    "model", [DRIG(), AnchorRegression(3, weights="equal"), GroupDRO(), IPP(2, restarts=0)], ids=str
)
def test_partitions_give_the_fit_in_memory(model, client, frame):
    frame = (
        frame.sort_values("site").reset_index(drop=True).assign(kind=lambda f: np.where(f.index % 500 > 400, "p", "q"))
    )
    lazy, names = dd.from_pandas(frame, npartitions=11).query("site != 's2'"), ["a", "b", "kind"]
    frame = frame.query("site != 's2'")
    expected = clone(model).fit(frame[names], frame.y, environment=frame.site)
    tolerance = 1e-7 if isinstance(model, GroupDRO) else 1e-9  # its barrier stops on the objective, not the slopes
    assert_allclose(model.fit(lazy[names], lazy.y, environment=lazy.site).coef_, expected.coef_, atol=tolerance, rtol=0)


def test_arrays_with_unlike_chunks(client, sample):
    X, y, e = sample
    model = DRIG().fit(da.from_array(X, (100, 2)), da.from_array(y, 333), environment=e)
    assert_allclose(model.coef_, DRIG().fit(X, y, environment=e).coef_, atol=1e-9, rtol=0)
    with pytest.raises(InputError, match="compute"):
        DivergenceDRO().fit(da.from_array(X), y, environment=e)
    with pytest.raises(InputError, match="NaN"):
        DRIG().fit(da.from_array(X) * np.nan, y, environment=e)


@pytest.mark.parametrize("model", [DRIG(), IPP(2, restarts=0)], ids=str)
def test_a_worker_may_die_midway(model, client, sample, tmp_path):
    X, y, e = sample
    calls = tmp_path / "calls"

    def fatal(block):
        """Ends its worker once: for IPP in the second pass, when other blocks are already held there."""
        with calls.open("a") as file:
            file.write(".")
        if calls.stat().st_size >= (14 if second else 5) and not calls.with_name("died").exists():
            calls.with_name("died").touch()
            os._exit(1)
        return block

    second, expected = isinstance(model, IPP), clone(model).fit(X, y, environment=e)
    model.fit(da.from_array(X, (100, 4)).map_blocks(fatal, meta=X[:0]), y, environment=e)
    assert calls.with_name("died").exists()
    assert_allclose(model.coef_, expected.coef_, atol=1e-9, rtol=0)


@pytest.mark.parametrize("method", ["drig", "ipp --penalty 0.5"])
def test_scheduler_option(method, client, frame, cli, tmp_path):
    frame[:400].to_csv(tmp_path / "a.csv", index=False)
    frame[400:].to_parquet(tmp_path / "b.parquet", row_group_size=100)
    command = (
        "fit",
        tmp_path / "a.csv",
        tmp_path / "b.parquet",
        "--target",
        "y",
        "--environment",
        "site",
        "--method",
        *method.split(),
    )
    cli(*command, "--output", tmp_path / "here")
    cli(*command, "--output", tmp_path / "there", "--scheduler", client.scheduler.address)
    assert_allclose(*(load(tmp_path / name).predict_interval(frame) for name in ("here", "there")), atol=1e-6)


def test_spellings_are_compared_across_workers(client, frame, cli, tmp_path):
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.assign(site=frame.site.str.upper()).to_csv(tmp_path / "b.csv", index=False)
    options = ("--target", "y", "--environment", "site", "--scheduler", client.scheduler.address)
    assert "--exact-labels" in cli("fit", tmp_path / "*.csv", *options, status=2)


@pytest.mark.parametrize("kind", ["text", "category", "unknown category", "number"])
@pytest.mark.parametrize("model", [DRIG(1), IPP(0), Calibrated(IPP(0)), Engression(0, members=1, steps=50)], ids=str)
def test_map_partitions_predicts(model, kind, frame):
    if isinstance(model, Engression):
        pytest.importorskip("jax")
    frame = frame.assign(kind=frame.c if kind == "number" else np.where(frame.c > 0, "p", "q"))
    frame = frame.astype({"kind": "category"}) if kind == "category" else frame
    model = clone(model).fit(frame[["a", "kind"]], frame.y, environment=frame.site)
    lazy = dd.from_pandas(frame.sort_values("site", ignore_index=True), npartitions=12).query("site != 's2'")
    lazy = lazy.astype({"kind": "category"}) if kind == "unknown category" else lazy
    rows = lazy.compute(scheduler="sync")
    for answer in [model.predict] if isinstance(model, DRIG) else [model.predict, model.predict_interval]:
        assert_allclose(lazy.map_partitions(answer).compute(scheduler="sync"), answer(rows), atol=1e-4)


@pytest.mark.parametrize("model", [AnchorCox(), BlendSurvival()], ids=str)
def test_a_time_to_event_is_refused_with_the_remedy(model, frame):
    lazy = dd.from_pandas(frame.assign(days=np.exp(frame.y), died=frame.a > 0), npartitions=2)
    with pytest.raises(InputError, match=r"not for a time to event. Call \.compute"):
        model.fit(lazy[["b", "c"]], lazy.days, event=lazy.died, environment=lazy.site)


def test_map_partitions_still_refuses_a_new_category(frame):
    X = frame[["a"]].assign(kind=np.where(frame.c > 0, "p", "q"))
    model = DRIG(1).fit(X, frame.y, environment=frame.site)
    with pytest.raises(InputError, match="category 'foo'"):
        dd.from_pandas(X[:4].assign(kind="foo"), npartitions=2).map_partitions(model.predict).compute(scheduler="sync")


@pytest.mark.parametrize("kind", ["float64", "object", "string", "category"])
@pytest.mark.parametrize("empty", [0, 2])
def test_a_partition_may_lack_a_whole_column_of_labels(kind, empty, client):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=300), "pain": rng.choice(["none", "mild", "severe"], 300)})
    table["y"], table["site"] = rng.poisson(1 + (table.pain == "severe")), np.arange(300) // 100
    table.loc[table.site == empty, "pain"] = None
    parts = [part for _, part in table.groupby("site")]
    parts[empty] = parts[empty].assign(pain=pd.Series(np.nan, parts[empty].index).astype(kind))
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_delayed(list(map(dask.delayed, parts)), meta=table.iloc[:0], verify_meta=False)
        model = AnchorPoisson(2, alpha=0.01).fit(lazy[["age", "pain"]], lazy.y, environment=lazy.site)
    expected = clone(model).fit(table[["age", "pain"]], table.y, environment=table.site)
    assert model.columns_ == expected.columns_
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)


def test_numbers_in_one_part_and_labels_in_another_are_refused():
    empty, numbers, labels = (
        to_matrix(pd.DataFrame({"pain": values}), "X", gaps=True)[1]
        for values in ([np.nan, np.nan], [np.nan, 1], ["mild", "severe"])
    )
    assert empty.union(empty).union(labels) == labels
    with pytest.raises(InputError, match="numeric in one part"):
        empty.union(numbers).union(labels)
