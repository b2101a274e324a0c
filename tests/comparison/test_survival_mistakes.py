"""Tables of a time to event as registries write them, and the mistakes that would give a useless model."""

import numpy as np
import pandas as pd
import pytest

import causalshift as cs
from causalshift.base.errors import ConvergenceError

ROLES = "--target", "days", "--event", "died", "--environment", "site"


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    a = rng.normal(size=480)
    days, followed = rng.exponential(700 * np.exp(-a)), rng.uniform(0, 1500, 480)
    columns = {"a": a, "days": np.minimum(days, followed), "died": 1 * (days <= followed), "site": np.arange(480) % 4}
    return pd.DataFrame(columns)


def fit(table, event, features=("a",)):
    return cs.AnchorCox(1).fit(table[list(features)], table["days"], event=event)


def test_a_code_with_its_label_is_read_unless_they_disagree(table):
    coded = np.where(table["died"], "1:DECEASED", "0:LIVING")
    assert fit(table, coded).coef_ == fit(table, table["died"]).coef_
    with pytest.raises(cs.InputError, match="does not say which"):
        fit(table, np.where(table["died"], "0:DECEASED", "1:LIVING"))


@pytest.mark.parametrize("name", ["censored", "CNSR", "alive", "event_free"])
def test_a_flag_of_censoring_is_not_taken_for_the_event(table, name):
    with pytest.raises(cs.InputError, match="marks the rows without the event"):
        fit(table, (1 - table["died"]).rename(name))
    in_words = table["died"].map({1: "event", 0: "censored"}).rename(name)
    assert fit(table, in_words).coef_ == fit(table, table["died"]).coef_


def test_a_copy_of_the_time_is_named_as_the_cause(table):
    with pytest.raises(ConvergenceError, match="copy of the time"):
        fit(table.assign(copy=table["days"] / 30), table["died"], ["a", "copy"])


def test_a_second_endpoint_is_no_predictor(table, cli, tmp_path):
    table = table.assign(DFS_MONTHS=table["days"].sample(frac=1, random_state=0).to_numpy(), DFS_STATUS=table["a"] > 0)
    table.to_csv(path := tmp_path / "all.csv", index=False)
    assert "another time to event" in cli("fit", path, *ROLES, status=2)
    assert "DFS_MONTHS" in cli("fit", path, *ROLES, "--features", "DFS_MONTHS,DFS_STATUS")
    with pytest.raises(cs.InputError, match="another time to event"):
        cs.compare(table[["DFS_MONTHS", "DFS_STATUS"]], table["days"], event=table["died"], environment=table["site"])


@pytest.mark.parametrize("name", ["dfs_months", "relapse"])
def test_half_of_a_second_endpoint_is_refused_only_if_it_follows_the_target(name, table, cli, tmp_path):
    chance = np.random.default_rng(1).random(len(table))
    leak = (
        table["days"] * chance if name == "dfs_months" else table["died"].mask(chance < 0.2, 1).map({0: "no", 1: "yes"})
    )
    table.assign(**{name: leak.to_numpy()[::-1]}).to_csv(tmp_path / "baseline.csv", index=False)
    assert name in cli("fit", tmp_path / "baseline.csv", *ROLES)
    table.assign(**{name: leak}).to_csv(tmp_path / "leak.csv", index=False)
    assert f"recorded in {name!r}" in cli("fit", tmp_path / "leak.csv", *ROLES, status=2)
    with pytest.raises(cs.InputError, match="another time to event"):
        cs.compare(leak.to_frame(name), table["days"], event=table["died"], environment=table["site"])


def test_a_horizon_without_any_risk_is_not_scored(table):
    with pytest.raises(cs.InputError, match="later horizon"):
        cs.evaluate(fit(table, table["died"]), table, table["days"], event=table["died"], horizon=0)


def test_new_rows_need_no_follow_up(table, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("all.csv", index=False)
    table[["a", "site"]].to_csv("new.csv", index=False)
    cli("fit", "all.csv", *ROLES, "--output", "model")
    assert "4 like training" in cli("diagnose", "model", "new.csv")
    cli("predict", "model", "new.csv", "--adapt", "--output", "risks.csv")
    assert "unlabelled" in cli.stderr


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_report_on_one_event_warns_of_nothing(table, tmp_path):
    found = cs.validate(fit(table, table["died"]), table, table["days"], event=table.index == table["days"].idxmin())
    cs.report.write_report(found, tmp_path / "page.html")
    assert "unknown" in (tmp_path / "page.html").read_text("utf-8")
