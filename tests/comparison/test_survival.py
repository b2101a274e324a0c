"""A time to event, from the fit to the report."""

import json

import numpy as np
import pandas as pd
import pytest
from sksurv.util import Surv

import causalshift as cs

HORIZONS = np.array([0.3, 0.6, 1.5])


def study(seed, sites=8, rows=250, turn=0.0, level=0.0):
    """Rows, and their true risks by the horizons. The log hazard ratio of b is `turn` up to time 0.6, then -`turn`."""
    rng, site = np.random.default_rng(seed), np.arange(sites * rows) % sites
    a, b = rng.normal(size=(2, len(site))) + 0.4 * rng.normal(size=(2, sites))[:, site]
    early, late = (np.exp(0.7 * a + sign * turn * b + level - 0.3) for sign in (1, -1))
    drawn, censoring = rng.exponential(size=len(site)), rng.uniform(0, 5, len(site))
    time = np.where(drawn < 0.6 * early, drawn / early, 0.6 + (drawn - 0.6 * early) / late)
    table = {"a": a, "b": b, "days": np.minimum(time, censoring), "died": 1 * (time <= censoring), "site": site}
    hazards = np.outer(early, HORIZONS.clip(max=0.6)) + np.outer(late, (HORIZONS - 0.6).clip(0))
    return pd.DataFrame(table), 1 - np.exp(-hazards)


def arguments(table):
    return {"X": table[["a", "b"]], "y": table["days"], "event": table["died"], "environment": table["site"]}


def error(model, table, truth):
    return np.sqrt(np.mean((model.predict_risk(table, HORIZONS) - truth) ** 2))


@pytest.fixture(scope="module")
def blend():
    return cs.BlendSurvival().fit(**arguments(study(0, turn=0.8)[0]))


def test_hazards_that_are_not_proportional_help_the_blend(blend):
    cox = cs.AnchorCox(1).fit(**arguments(study(0, turn=0.8)[0]))
    assert error(blend, *study(1, turn=0.8)) < 0.6 * error(cox, *study(1, turn=0.8))


def test_with_proportional_hazards_and_heavy_ties_the_risks_are_right():
    (table, _), (new, truth) = study(2), study(3)
    visits = np.ceil(table["days"] / 0.3) - (1 - table["died"])  # an event is seen at the next visit
    model = cs.BlendSurvival().fit(**arguments(table.assign(days=(0.3 * visits).round(6))))
    exact = cs.AnchorCox(1).fit(**arguments(table)).predict_risk(new, HORIZONS)
    assert error(model, new, truth) < 0.035
    assert model.predict_risk(new, HORIZONS).mean(axis=0) == pytest.approx(exact.mean(axis=0), abs=0.02)


def test_adapting_mends_a_sites_level_from_censored_and_partly_labelled_rows(blend):
    table, truth = study(4, sites=1, rows=600, turn=0.8, level=0.9)
    days = table["days"].where(table.index < 200)
    adapted = cs.adapt(blend, table, days, event=table["died"])
    assert error(adapted, table, truth) < 0.5 * error(blend, table, truth)
    assert "200 labels" in adapted.changes_ and "Intervals" not in adapted.changes_


def test_diagnose_finds_too_many_events_and_a_faulty_column(blend):
    usual, worse = (study(5, sites=1, rows=400, turn=0.8, level=level)[0] for level in (0, 0.9))
    assert not cs.diagnose(blend, usual).batches["alarm"].any()
    assert not cs.diagnose(blend, usual, usual["days"], event=usual["died"]).batches["alarm"].any()
    found = cs.diagnose(blend, worse, Surv.from_dataframe("died", "days", worse))
    assert f"there were {worse['died'].sum()} events" in found.batches["reason"].iloc[0]
    assert "'a'" in cs.diagnose(blend, usual.assign(a=usual["a"] * 100)).batches["reason"].iloc[0]


def test_the_selector_drops_a_marker_that_sites_disturb():
    rng, site = np.random.default_rng(0), np.arange(3000) % 10
    cause, frailty = rng.normal(size=3000) + rng.normal(size=10)[site], rng.normal(size=3000)
    marker = frailty + 0.5 * rng.normal(size=3000) + 1.5 * rng.normal(size=10)[site]
    time = rng.exponential(np.exp(-0.6 * cause - frailty))
    X = pd.DataFrame({"cause": cause, "marker": marker})
    selector = cs.StableSelector().fit(X, time.clip(max=2), event=time < 2, environment=site)
    assert selector.table_["verdict"].tolist() == ["stable", "unstable"]


def test_every_model_is_saved_whole(blend, tmp_path):
    table = study(0, turn=0.8)[0]
    cox = cs.Calibrated(cs.AnchorCox(2, 0.01)).fit(**arguments(table))
    for model in (blend, cox, cox.estimator_, cs.adapt(blend, table[:80], table[["days", "died"]][:80])):
        cs.save(model, tmp_path / "model")
        loaded = cs.load(tmp_path / "model")
        np.testing.assert_array_equal(loaded.predict_risk(table, HORIZONS), model.predict_risk(table, HORIZONS))
        assert loaded.score(table, table["days"], event=table["died"]) > 0.6
    with pytest.raises(cs.InputError, match="predict_risk"):
        cox.predict_interval(table)


def test_the_printed_cox_model_gives_its_risks():
    table = study(0)[0]
    model = cs.Calibrated(cs.AnchorCox(1, 0)).fit(**arguments(table))
    printed, coefficients = repr(model.summary()), model.summary().coefficients
    assert coefficients.loc["a", "lower 95%"] < np.exp(0.7) < coefficients.loc["a", "upper 95%"]
    assert coefficients.loc["a", "hazard ratio"] == pytest.approx(np.exp(model.coef_[0]))
    time, _, rest = " ".join(printed.split()).partition("where H(")[2].partition(") = ")
    score = coefficients["coefficient"].iloc[0] + table[["a", "b"]] @ coefficients["coefficient"].iloc[1:]
    by_hand = 1 - np.exp(-float(rest.partition(",")[0]) * np.exp(score))
    np.testing.assert_allclose(model.predict_risk(table, float(time))[:, 0], by_hand, rtol=1e-8)


def test_compare_scores_each_site_as_evaluate_would_and_leaves_out_a_short_follow_up():
    table, test = study(6, sites=5, rows=150)[0], study(7, sites=2)[0]
    short = (table["site"] == 4) & (table["days"] > 0.5)
    table.loc[short, ["days", "died"]] = 0.5, 0
    given = (test, test["days"], test["site"], test["died"])
    result = cs.compare(**arguments(table), horizon=1, methods="linear", folds="each", test=given)
    assert result.recommended == "Cox regression" and list(result.errors.index) == [0, 1, 2, 3]
    assert any("follow-up of 4 ends before the horizon" in note for note in result.notes)
    refit = cs.AnchorCox(1).fit(**arguments(table[table["site"] != 2]))
    wanted = cs.evaluate(refit, **arguments(table[table["site"] == 2]), horizon=1).loc[2]
    pd.testing.assert_series_equal(result.validation.by_environment.loc[2], wanted, rtol=1e-6)
    assert result.errors.loc[2, "Cox regression"] == pytest.approx(wanted["brier"])
    tested = cs.evaluate(result.model, **arguments(test), horizon=1)
    pd.testing.assert_frame_equal(result.test_validation.by_environment, tested, rtol=1e-6)
    assert "concordance is" in result.verdict and "interval" not in result.verdict
    with pytest.raises(cs.InputError, match="past the follow-up of every environment"):
        cs.evaluate(result.model, **arguments(table[table["site"] == 4]), horizon=1)


def test_the_commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = study(8, sites=4, rows=150)[0]
    table.assign(died=np.where(table["died"], "Yes", "No")).to_csv("all.csv", index=False)
    roles = "--target", "days", "--event", "died", "--environment", "site"
    found = json.loads(
        cli("compare", "all.csv", *roles, "--horizon", 1, "--output", "m", "--report", "r.html", "--json")
    )
    page = (tmp_path / "r.html").read_text("utf-8")
    assert found["horizon"] == 1 and "decision curve" in page and "Coverage" not in page
    cli("predict", "m", "all.csv", "--horizon", "0.5,1", "--output", "risks.csv")
    risks = pd.read_csv("risks.csv")[["risk_0.5", "risk_1"]]
    np.testing.assert_allclose(risks, cs.load("m").predict_risk(table, [0.5, 1]))
    cli("adapt", "m", "all.csv", "--output", "local")
    assert "600 labels" in cs.load("local").changes_
    scores = json.loads(cli("evaluate", "local", "all.csv", "--horizon", 1, "--json"))
    wanted = cs.evaluate(cs.load("local"), **arguments(table), horizon=1)
    assert scores["mean"]["brier"] == pytest.approx(wanted["brier"].mean())
    assert json.loads(cli("diagnose", "m", "all.csv", "--json"))["batches"]["0"]["labels"] == 150
    assert "hazard ratio" in cli("fit", "all.csv", *roles)
    assert "Stable: " in cli("stable", "all.csv", *roles)
    assert "past the follow-up" in cli("predict", "m", "all.csv", "--horizon", 99, "--output", "x.csv", status=2)


@pytest.mark.parametrize(
    ("time", "event"), [("time", "event"), ("OS_MONTHS", "OS_STATUS"), ("futime", "fustat"), ("daysToDeath", "Dead")]
)
def test_half_of_a_time_to_event_is_no_predictor_of_the_other(cli, tmp_path, time, event):
    table = study(9, sites=2, rows=50)[0].rename(columns={"days": time, "died": event})
    table.to_csv(path := tmp_path / "all.csv", index=False)
    for target, other in [(time, event), (event, time)]:
        command = "fit", path, "--target", target, "--environment", "site"
        assert f"--target {time} --event {event}" in cli(*command, status=2)
        assert other in cli(*command, "--features", f"a,{other}")
        with pytest.raises(cs.InputError, match="event="):
            cs.compare(table[["a", other]], table[target], environment=table["site"])


@pytest.mark.parametrize(
    ("time", "event", "target"),
    [("price", "status", "price"), ("days", "smoking_status", "days"), ("prothrombin_time", "death", "death")],
)
def test_ordinary_columns_with_such_names_pass(cli, tmp_path, time, event, target):
    table = study(9, sites=2, rows=50)[0].rename(columns={"days": time, "died": event})
    table.to_csv(path := tmp_path / "all.csv", index=False)
    assert ({time, event} - {target}).pop() in cli("fit", path, "--target", target, "--environment", "site")
