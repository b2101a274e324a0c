"""Sampling weights reach the rows that are scored, here those of a case-control sample."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalshift as cs

ROLES = "--target", "y", "--environment", "site", "--sample-weight", "w"


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """All deaths and a fifth of the survivors."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    a, site = rng.normal(size=12_000), np.arange(12_000) % 8
    died = rng.random(len(a)) < expit(a - 2.5)
    table = pd.DataFrame({"a": a, "y": np.where(died, "died", "survived"), "site": site, "w": np.where(died, 1, 5)})
    table = table[died | (rng.random(len(a)) < 0.2)]
    table.query("site < 6").to_csv("train.csv", index=False)
    table.query("site >= 6").to_csv("test.csv", index=False)
    return table


def ratio(validation):
    return validation["pooled"]["observed_over_expected"]["estimate"]


@pytest.mark.parametrize("weighted", [True, False])
def test_compare_weighs_the_test_rows_that_have_weights(weighted, rows, cli):
    rows.query("site >= 6").drop(columns=[] if weighted else "w").to_csv("test.csv", index=False)
    options = "--test", "test.csv", "--methods", "linear", "--predictions", "out.parquet", "--json"
    found = json.loads(cli("compare", "train.csv", *ROLES, *options))
    assert (0.85 < ratio(found["test_validation"]) < 1.15) == weighted
    assert any("test data" in sentence for sentence in found["failures"]) != weighted
    assert set(pd.read_parquet("out.parquet").query("part == 'test'")["weight"]) == ({1, 5} if weighted else {1})


def test_a_saved_model_remembers_its_weights(rows, cli):
    cli("fit", "train.csv", *ROLES, "--output", "model")
    assert ratio(json.loads(cli("evaluate", "model", "test.csv", "--json"))) == pytest.approx(1, abs=0.15)
    assert ratio(json.loads(cli("evaluate", "model", "test.csv", "--json", "--sample-weight", ""))) > 2
    assert "of the class 'died'" in " ".join(cli("evaluate", "model", "test.csv").split())
    cli("diagnose", "model", "test.csv", "--fail-on-alarm")
    cli("diagnose", "model", "test.csv", "--fail-on-alarm", "--sample-weight", "", status=3)
    assert "random sample" in cli("adapt", "model", "test.csv", "--output", "local", status=2)
    assert "random sample" in cli("predict", "model", "test.csv", "--adapt", "--output", "out.csv", status=2)


def test_oversampling_is_not_learnt_as_a_difference_between_sites(rows):
    model = cs.Calibrated(cs.AnchorClassifier(1, 1e-4))
    model.fit(rows[["a"]], rows.y, environment=rows.site, sample_weight=rows.w)
    assert model.label_plan_["change"].min() > -0.03


def test_too_few_deaths_show_though_the_survivors_weigh_much(rows):
    model = cs.Calibrated(cs.AnchorClassifier(1, 1e-4))
    model.fit(rows[["a"]], rows.y, environment=rows.site, sample_weight=rows.w)
    survivors = rows.query("y == 'survived'")[:100].assign(w=25)
    new = pd.concat([survivors, rows.query("y == 'died'")[:30]])
    assert cs.diagnose(model, new[["a"]], new.y, sample_weight=new.w).batches["alarm"].item()
    scores = cs.evaluate(model, new[["a"]], new.y, sample_weight=new.w).iloc[0]
    assert scores["observed_over_expected_se"] < 0.25 * scores["observed_over_expected"]
