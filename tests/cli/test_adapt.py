"""`adapt` and `predict --adapt`, against the library."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from causalshift import adapt, load


@pytest.fixture(params=["numbers", "classes"])
def setup(request, cli, frame, tmp_path, monkeypatch):
    """A saved model, and a new file of two sites in which a third of the rows have labels."""
    monkeypatch.chdir(tmp_path)
    frame["y"] += 3 * frame.site.str[1].astype(int).map(np.sin)
    if request.param == "classes":
        frame["y"] = np.where(frame.y > frame.y.median(), "high", "low")
    frame.to_csv("train.csv", index=False)
    cli("fit", "train.csv", "--target", "y", "--environment", "site", "--output", "model")
    new = frame[frame.site.isin(["s1", "s5"])].sample(frac=1, random_state=0).reset_index(drop=True)
    return load("model"), new.assign(y=new.y.where(new.index % 3 == 0))


def test_adapt_saves_an_ordinary_model(setup, cli):
    model, new = setup
    one = new[new.site == "s1"]
    one.to_csv("one.csv", index=False, na_rep="NA")
    printed = json.loads(cli("adapt", "model", "one.csv", "--output", "local", "--json"))
    assert printed["changed"]
    assert_allclose(load("local").predict_mean(one), adapt(model, one, one.y).predict_mean(one))
    cli("predict", "local", "one.csv", "--output", "out.csv", "--level", 0.9)
    cli("evaluate", "local", "one.csv", "--drop-missing")
    assert f"over {one.y.count()} labelled rows" in " ".join(cli("diagnose", "local", "one.csv").split())

    one.rename(columns={"y": "outcome"}).to_parquet("renamed.parquet")
    cli("adapt", "model", "renamed.parquet", "--output", "local")
    assert "unlabelled" in cli.stderr
    cli("adapt", "model", "renamed.parquet", "--output", "local", "--target", "outcome")
    assert load("local").changes_ == printed["changes"]


def test_predict_adapts_to_each_environment(setup, cli):
    model, new = setup
    new.loc[0, "site"] = None
    new.to_csv("new.csv", index=False)
    cli("predict", "model", "new.csv", "--output", "out.csv", "--adapt")
    found = pd.read_csv("out.csv").iloc[:, -1]
    for _, rows in new.groupby("site"):
        assert_allclose(found[rows.index], adapt(model, rows, rows.y).predict_mean(rows)[:, -1])
    assert_allclose(found[0], model.predict_mean(new[:1])[0, -1])
    cli("adapt", "model", "new.csv", "--output", "local")
    assert "treated as one" in cli.stderr


def test_refusals(setup, cli):
    _, new = setup
    new.assign(a=new.a + 1e6).to_csv("new.csv", index=False)
    assert "Check the units" in cli("adapt", "model", "new.csv", "--output", "local", status=2)
    assert "'z'" in cli("adapt", "model", "new.csv", "--output", "local", "--target", "z", status=2)
    assert "--adapt" in cli("predict", "model", "new.csv", "--output", "out.csv", "--target", "y", status=2)
    cli("adapt", "model", "new.csv", "--output", "model", status=2)


def test_predict_keeps_an_earlier_adaptation_and_counts_rows_without_a_site(setup, cli):
    _, new = setup
    one = new[new.site == "s1"]
    one.to_csv("labelled.csv", index=False)
    one.drop(columns="y").to_csv("unlabelled.csv", index=False)
    cli("adapt", "model", "labelled.csv", "--output", "local")
    cli("predict", "local", "unlabelled.csv", "--output", "plain.csv")
    cli("predict", "local", "unlabelled.csv", "--output", "again.csv", "--adapt")
    assert pd.read_csv("again.csv").equals(pd.read_csv("plain.csv"))
    cli("predict", "local", "labelled.csv", "--output", "again.csv", "--adapt")
    assert "replaces the earlier adaptation" in " ".join(cli.stderr.split())

    one.assign(site=one.site.mask(np.arange(len(one)) < 7)).to_csv("gaps.csv", index=False)
    cli("predict", "model", "gaps.csv", "--output", "out.csv", "--adapt")
    assert "not adapted in 7 rows" in " ".join(cli.stderr.split())
