"""The three answers of `diagnose`, and what it says of labels and of what it did not check."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import Ridge

import causalshift as cs
from causalshift.adaptation import summary


def sites(seed, count=12, rows=150):
    """The sites shift `dose` and no other column."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(count), rows)
    X = pd.DataFrame(rng.normal(size=(len(site), 3)), columns=["dose", "age", "minor"])
    X["dose"] += rng.normal(0, 0.7, count)[site]
    X["ward"] = rng.choice(["p", "q"], len(site))
    return X, 2 * X.dose - X.age + 0.25 * X.minor + 0.4 * (X.ward == "p") + rng.normal(size=len(site)), site


def fitted(X, y, site):
    return cs.Calibrated(cs.Imputed(cs.LeastSquares())).fit(X, y, environment=site)


@pytest.fixture(scope="module")
def model():
    return fitted(*sites(0))


@pytest.fixture
def new():
    return sites(1, 1, 400)[:2]


def batch(*arguments, **options):
    return cs.diagnose(*arguments, **options).batches.iloc[0]


def test_ordinary_batches_are_like_training(model):
    X, y, site = sites(2, 60)
    for labels in (None, y):
        found = cs.diagnose(model, X, labels, site).batches
        assert (found["answer"] == "like training").mean() >= 0.9
        assert found["alarm"][found["answer"] == "like training"].sum() == 0


def test_a_column_that_training_saw_shifted_may_be_an_intervention(model, new):
    X, _ = new
    found = cs.diagnose(model, X.assign(dose=X.dose - 6))
    assert found.batches[["answer", "alarm"]].iloc[0].tolist() == ["beyond training", True]
    assert "is a guess" in found.verdict
    assert "units" not in found.verdict
    assert "Check the units" in batch(model, X.assign(age=X.age - 6))["advice"]
    assert batch(model, X.assign(dose=X.dose * 1000))["answer"] == "column at fault"


def test_the_labels_asked_for_settle_the_loss(model, new):
    X, y = new
    X, y = X.assign(dose=X.dose - 6), y - 12
    needed = batch(model, X)["labels needed"]
    squares = (y - model.predict(X)).to_numpy() ** 2
    ratios = np.random.default_rng(0).choice(squares, (1000, needed)).mean(axis=1) / squares.mean()
    assert 0.87 < np.mean(np.abs(np.log(ratios)) < np.log(1.5)) < 0.98
    assert batch(model, X, y.where(y.index < 3))["alarm"]
    assert batch(model, X, y)[["answer", "alarm", "labels needed"]].tolist() == ["beyond training", False, 0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda X: X.assign(ward="new"), "category that training did not have"),
        (lambda X: X.assign(minor=X.minor.where(X.index >= 124)), "'minor' is missing in 31%"),
        (lambda X: X.assign(age=X.age.where(X.index > 0, -999)), "'age' is far below training in 1 of 400 rows (-999)"),
        (lambda X: X.assign(dose=X.dose.where(X.index > 19, -999)), "in 20 of 400 rows (-999)"),
    ],
)
def test_a_column_at_fault_is_named(change, words, model, new):
    found = batch(model, change(new[0]))
    assert (found["answer"], found["alarm"]) == ("column at fault", True)
    assert words in found["reason"]


def test_one_far_row_is_on_no_smaller_scale(model, new):
    found = batch(model, new[0][:1].assign(dose=40.0))
    assert found["alarm"]
    assert "'dose' is far above training" in found["reason"]


def test_fewer_gaps_than_in_training(new):
    X, y, site = sites(0)
    model = fitted(X.assign(age=X.age.where(y > 0)), y, site)
    assert "'age' is missing far less often" in batch(model, new[0])["reason"]


def test_training_environments_of_four_rows(new):
    X, _ = new
    model = fitted(*sites(0, 150, 4))
    assert batch(model, X)["answer"] == "like training"
    assert "stuck" in batch(model, X.assign(dose=0.0))["reason"]


def test_a_model_without_a_baseline_does_not_reassure(new, monkeypatch):
    monkeypatch.setattr(summary, "learn_baseline", lambda *_: None)
    model, (X, _) = fitted(*sites(0)), new
    found = cs.diagnose(model, X)
    assert found.verdict.startswith("Not checked.")
    assert "No alarm" not in found.verdict
    assert batch(model, X.assign(dose=X.dose * 1000))["answer"] == "column at fault"


def test_a_response_in_small_units_is_not_hidden(new):
    X, y, site = sites(0)
    X, noise = X.drop(columns="ward"), np.random.default_rng(3).normal(size=len(y))
    Y = pd.DataFrame({"days": y, "cost": 1000 * (X.age + noise)})
    model = cs.Calibrated(Ridge()).fit(X, Y, environment=site)
    X, Y = X[:150], Y[:150]
    assert not batch(model, X, Y)["alarm"]
    assert "'days' averages" in batch(model, X, Y.assign(days=Y.days + 50))["reason"]
    assert batch(model, X.assign(dose=0.0))["alarm"]


def test_only_some_rows_need_a_label(model):
    X, y, site = sites(1, 2)
    weights = (X.index >= 10).astype(float)
    found = cs.diagnose(model, X, (y + 5).where(y.index < 50), site, sample_weight=weights)
    assert found.batches["labels"].tolist() == [40, 0]
    assert found.batches["loss"].iloc[0] == pytest.approx(np.mean((y + 5 - model.predict(X))[10:50] ** 2))
    assert found.batches["alarm"].tolist() == [True, False]
    assert "shift in y alone" in found.verdict
    assert "loss" not in cs.diagnose(model, X, y * np.nan).batches


def test_too_many_events_are_an_alarm_where_training_sites_agreed():
    rng = np.random.default_rng(0)
    X, _, site = sites(0, 52, 500)
    X = X[["age", "minor"]]
    died = rng.random(len(X)) < expit(X.age - 1 + 0.6 * (site == 51))
    model = cs.Calibrated(cs.AnchorClassifier(1, 1e-3)).fit(X[site < 12], died[site < 12], environment=site[site < 12])
    found = cs.diagnose(model, X[site >= 12], died[site >= 12], site[site >= 12]).batches
    assert found["alarm"].iloc[:-1].sum() <= 1
    assert 0.3 < found["calibration p"].iloc[:-1].median() < 0.8
    assert f"class 'True' has {died[site == 51].sum()} of the 500 labels" in found["reason"].iloc[-1]


def test_a_plain_model_has_the_three_answers(new):
    X, y, site = sites(0)
    model, X = cs.LeastSquares().fit(X, y, environment=site), X[site == 0]
    batches = X, X.assign(age=X.age + 6), X.assign(age=X.age.where(X.index > 0, -999))
    assert [batch(model, each)["answer"] for each in batches] == ["like training", "beyond training", "column at fault"]
    assert "y was not used" in cs.diagnose(model, new[0], new[1].where(new[1] > 0)).verdict


def test_a_bias_that_training_sites_had_too_is_named_without_an_alarm(new):
    X, y, site = sites(0)
    model = fitted(X, y + np.linspace(-1.5, 1.5, 12)[site], site)
    found = batch(model, new[0], new[1] + 0.8)
    assert not found["alarm"]
    assert "predictions are off" in found["reason"]
    assert "predictions are off" not in batch(model, *new)["reason"]


def test_no_events_at_all_are_an_alarm_where_training_sites_differed_much():
    rng = np.random.default_rng(0)
    X, _, site = sites(0, 20, 200)
    X = X[["age"]]
    y = rng.poisson(0.4 * np.exp(0.3 * X.age + np.linspace(-1, 1, 20)[site]))
    model = cs.Calibrated(cs.AnchorPoisson(1, alpha=1e-4)).fit(X, y, environment=site)
    assert not cs.diagnose(model, X, y, site).batches["alarm"].any()
    assert batch(model, X[:500], np.zeros(500))["alarm"]


def test_a_higher_prevalence_alone_is_called_an_offset():
    rng = np.random.default_rng(0)
    X, _, site = sites(0, 13, 1000)
    X, new = X[["age"]], site == 12
    status = np.where(rng.random(len(X)) < expit(X.age - 3 + 1.1 * new), "died", "survived")
    model = cs.Calibrated(cs.AnchorClassifier(1, 1e-3)).fit(X[~new], status[~new], environment=site[~new])
    assert "most of that is an offset: class 'died'" in batch(model, X[new], status[new])["reason"]
