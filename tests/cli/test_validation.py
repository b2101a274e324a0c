"""Validation as compare and evaluate print and write it."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import causalshift as cs

OPTIONS = ("--target", "y", "--environment", "site", "--methods", "linear", "--exclude", "name")


@pytest.fixture
def path(frame, tmp_path):
    table = frame.assign(y=(frame.y > frame.y.median()).astype(int), name=[f"=P{i}" for i in range(len(frame))])
    table.assign(is_test=frame.site == "s5").sample(frac=1, random_state=0).to_csv(tmp_path / "all.csv", index=False)
    return tmp_path / "all.csv"


def test_the_written_predictions_give_the_validation(path, cli, tmp_path):
    out = tmp_path / "out.csv"
    options = ("--split", "is_test", "--folds", "each", "--predictions", out, "--keep", "name", "--json")
    printed = json.loads(cli("compare", path, *OPTIONS, *options))
    rows, table = pd.read_csv(out), pd.read_csv(path).set_index("name")
    assert rows["name"].str.startswith("'=P").all() and rows["name"].is_unique and len(rows) == len(table)
    own = table.loc[rows["name"].str[1:]]
    assert rows["observed"].tolist() == own.y.tolist() and rows["environment"].tolist() == own.site.tolist()
    assert (rows["part"] == "test").tolist() == own.is_test.tolist()
    reported = printed["validation"]["environments"] | printed["test_validation"]["environments"]
    brier = ((rows["observed"] - rows["probability_1"]) ** 2).groupby(rows["environment"]).mean()
    assert_allclose([reported[site]["brier"] for site in brier.index], brier)


def test_a_kept_column_may_have_another_type_in_each_file(frame, cli, tmp_path):
    frame["name"] = np.arange(len(frame))
    files, out = [tmp_path / "a.csv", tmp_path / "b.parquet"], tmp_path / "out.parquet"
    frame[:450].to_csv(files[0], index=False)
    frame[450:].to_parquet(files[1])
    cli("compare", *files, *OPTIONS, "--folds", "each", "--predictions", out, "--keep", "name")
    assert_allclose(pd.read_parquet(out).set_index("name").loc[frame["name"].astype(str), "observed"], frame.y)


def test_options_are_checked_before_the_work(path, cli, tmp_path):
    assert "--predictions" in cli("compare", path, *OPTIONS, "--keep", "name", status=2)
    assert "Cannot write" in cli("compare", path, *OPTIONS, "--predictions", tmp_path / "out.xlsx", status=2)
    assert "also an input" in cli("compare", path, *OPTIONS, "--predictions", path, status=2)
    assert "whole number" in cli("compare", path, *OPTIONS, "--folds", "all", status=2)


def test_evaluate_fits_the_terminal_and_writes_pythons_page(path, cli, tmp_path, monkeypatch):
    model, adapted, page = tmp_path / "model", tmp_path / "adapted", tmp_path / "page.html"
    assert "Validation of the final model" in cli("compare", path, *OPTIONS, "--split", "is_test", "--output", model)
    monkeypatch.setenv("COLUMNS", "80")
    printed = cli("evaluate", model, path)
    assert max(map(len, printed.splitlines())) <= 80
    pooled = json.loads(cli("evaluate", model, path, "--json"))["pooled"]["observed_over_expected"]
    assert f"{pooled['next_low']:.3g} to {pooled['next_high']:.3g}" in printed

    table = pd.read_csv(path, float_precision="round_trip").query("is_test")
    table[:50].to_csv(labelled := tmp_path / "labelled.csv", index=False)
    table[50:100].to_csv(first := tmp_path / "first.csv", index=False)
    table[100:].to_csv(second := tmp_path / "second.csv", index=False)
    cli("adapt", model, labelled, "--output", adapted)
    cli("evaluate", adapted, first, second, "--report", page)
    result = cs.validate(cs.load(adapted), table[50:], table.y[50:], environment=table.site[50:])
    cs.report.write_report(result, tmp_path / "python.html")
    assert page.read_text("utf-8") == (tmp_path / "python.html").read_text("utf-8")
