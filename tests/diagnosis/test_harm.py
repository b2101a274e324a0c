"""The expected loss and the alarms of `diagnose`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import causalshift as cs


def air(seed, months=20, rows=200):
    """y follows CO and, less, the heat and the ward. The noise grows with the heat, and `idle` plays no part."""
    rng = np.random.default_rng(seed)
    month = np.repeat(np.arange(months), rows)
    hidden, heat = rng.normal(size=(2, len(month))) + rng.normal(0, 0.5, (2, months))[:, month]
    X = pd.DataFrame({"CO": 1000 + 200 * hidden, "heat": 20 + 5 * heat, "idle": rng.normal(5, 1, len(month))})
    X["NOx"] = 50 + 10 * hidden + rng.normal(0, 5, len(month))
    X["ward"] = rng.choice(["p", "q", "r"], len(month))
    mean = 3 * hidden + heat + 3 * (X.ward == "p")
    return X, mean + np.exp(0.4 * heat) * rng.normal(size=len(month)), month


@pytest.fixture(scope="module")
def model():
    X, y, month = air(0)
    return cs.BlendRegressor().fit(X, y, environment=month)


def test_ordinary_batches_are_ranked_covered_and_left_in_peace(model):
    X, y, month = air(1, 60)
    blind, seeing = (cs.diagnose(model, X, each, month).batches for each in (None, y))
    scores = cs.evaluate(model, X, y, environment=month)
    assert np.allclose(seeing[["loss", "coverage"]], scores[["mse", "coverage"]])
    assert blind["expected loss"].corr(seeing["loss"], "spearman") > 0.8
    assert seeing["loss"].between(blind["low"], blind["high"]).mean() > 0.85
    assert max(blind["alarm"].mean(), seeing["alarm"].mean()) <= 0.05
    assert {"stretch", "along", "rank", "unusual", "covered", "gamma"} < set(blind)


FAULTS = {
    "'CO' is stuck at 1000": lambda X: X.assign(CO=1000.0),
    "'CO' is on a smaller scale": lambda X: X.assign(CO=X.CO / 1000),
    "'CO' is on a larger scale": lambda X: X.assign(CO=X.CO * 10),
    "'CO' has shifted up": lambda X: X.assign(CO=X.CO + 700),
    "'CO' is missing in 100%": lambda X: X.assign(CO=np.nan),
    "and the other way round": lambda X: X.assign(CO=X.heat, heat=X.CO),
    "'CO' no longer moves with": lambda X: X.assign(CO=X.CO.to_numpy()[::-1]),
    "category that training did not have": lambda X: X.assign(ward="new " + X.ward),
    "'ward' is stuck": lambda X: X.assign(ward="q"),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_fault_that_matters_is_named_and_its_loss_foreseen(reason, model):
    X, y, _ = air(2, 1)
    broken = FAULTS[reason](X)
    found = cs.diagnose(model, broken)
    assert reason in found.verdict
    batch = found.batches.iloc[0]
    assert batch["alarm"]
    assert 1.5 * batch["usual loss"] < np.mean((model.predict(broken) - y) ** 2) < batch["high"]


@pytest.mark.parametrize("values", [5.0, np.nan, np.linspace(7, 9, 200)])
def test_a_column_that_the_model_ignores_raises_no_alarm(values, model):
    assert not cs.diagnose(model, air(2, 1)[0].assign(idle=values)).batches["alarm"].any()


@pytest.mark.parametrize("rows", [1, 2, 5, 12])
def test_a_small_batch_has_a_wide_range_and_few_alarms(rows, model):
    X, y, month = air(3, 100, rows)
    found = cs.diagnose(model, X, y, month).batches
    assert cs.diagnose(model, X, environment=month).batches["alarm"].mean() <= 0.1
    assert (found["loss"] < found["high"]).mean() > 0.88


def test_with_y_it_tells_an_offset_from_other_faults(model):
    X, y, _ = air(2, 1)
    assert "No alarm. No check of unlabelled rows can see a shift in y alone." in cs.diagnose(model, X).verdict
    assert "Adapt the model" in cs.diagnose(model, X, y + 4).verdict
    assert "an offset does not explain it" in cs.diagnose(model, X, y[::-1].to_numpy()).verdict
    assert not cs.diagnose(cs.adapt(model, X[:30], y[:30] + 4), X[30:], y[30:] + 4).batches["alarm"].any()


def test_smaller_units_read_as_smaller_and_no_share_is_negative():
    X, y, month = air(0)
    X = X.drop(columns="ward")
    found = cs.diagnose(cs.DRIG(1, reference=3).fit(X, y, environment=month), X[:200].assign(CO=X.CO / 1000))
    assert "−CO" in found.batches["along"].iloc[0]
    assert "+CO" not in repr(found.batches.T) + found.verdict
    assert found.batches["alarm"].all()
    assert (found.directions[["shifted share", "variance tolerated"]] >= 0).all(axis=None)


@pytest.mark.parametrize("form", [lambda X: X, pd.DataFrame.to_numpy])
def test_another_library_s_model(form):
    X, y, month = air(0)
    X = X.drop(columns="ward")
    model = cs.Calibrated(Ridge()).fit(form(X), y, environment=month)
    assert not cs.diagnose(model, form(X[:200])).batches["alarm"].any()
    assert "stuck" in repr(cs.diagnose(model, form(X[:200].assign(CO=1000.0))))


def test_classes_and_counts():
    (X, y, month), (new, truth, _) = air(0), air(2, 1)
    classifier = cs.Calibrated(cs.AnchorClassifier(1, 1e-3)).fit(X, y > 1, environment=month)
    assert cs.diagnose(classifier, new.assign(CO=new.CO / 1000)).batches["alarm"].all()
    assert cs.diagnose(classifier, new, truth > 5).batches["offset share"].iloc[0] > 0.5
    rng = np.random.default_rng(0)
    years = rng.uniform(1, 4, len(y))
    counts = rng.poisson(years * np.exp(X.CO / 400 - 2))
    model = cs.Calibrated(cs.AnchorPoisson(1, 1e-3)).fit(X, counts, environment=month, exposure=years)
    assert "loss" not in cs.diagnose(model, X, counts).batches
    batch = cs.diagnose(model, X, counts, exposure=years).batches.iloc[0]
    assert batch["loss"] == pytest.approx(batch["expected loss"], rel=0.1)
