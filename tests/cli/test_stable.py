import json

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table():
    """dose causes y, which causes marker. One site shifts each."""
    rng, site = np.random.default_rng(0), np.repeat(["north", "south", "west"], 300)
    dose, noise, own, age = rng.normal(size=(4, 900))
    dose += 2 * (site == "south")
    y = 1.5 * dose + noise
    return pd.DataFrame({"site": site, "dose": dose, "marker": y + own + 3 * (site == "west"), "age": age, "y": y})


@pytest.fixture
def stable(cli, tmp_path):
    def run(table, *options, status=0):
        table.to_csv(tmp_path / "table.csv", index=False)
        return cli("stable", tmp_path / "table.csv", "--target", "y", *options, status=status)

    return run


def test_prints_the_verdicts_and_the_cause(stable, table):
    printed = stable(table, "--environment", "site")
    for words in ("Unstable: 'marker'.", "Stable: 'dose'.", "Direct causes of the target: 'dose'.", "Their effects"):
        assert words in printed


def test_json(stable, table):
    result = json.loads(stable(table, "--environment", "site", "--json"))
    assert result["predictors"]["marker"]["environments"] == ["west"]
    assert result["icp"]["causes"] == ["dose"]
    assert result["icp"]["intervals"]["dose"]["lower"] < 1.5 < result["icp"]["intervals"]["dose"]["upper"]


@pytest.mark.parametrize(
    ("change", "options", "reason"),
    [
        ({"y": lambda t: np.where(t["y"] > 1, "ill", "well")}, [], "spread of classes"),
        ({"y": lambda t: np.exp(t["y"] / 3).round()}, ["--outcome", "count"], "spread of counts"),
        ({"age": lambda t: t["age"].mask(t.index % 9 == 0)}, [], "complete rows"),
        ({"w": lambda t: 1 + t.index % 3}, ["--sample-weight", "w"], "every row alike"),
    ],
)
def test_the_verdicts_are_printed_where_icp_does_not_apply(stable, table, change, options, reason):
    printed = " ".join(stable(table.assign(**change), "--environment", "site", *options).split())
    assert "Unstable: 'marker'." in printed
    assert "No causes were sought." in printed and reason in printed


def test_mistakes_are_errors(stable, table):
    assert "stable needs environments" in stable(table, status=2)
    assert "level must" in stable(table, "--environment", "site", "--level", "5", status=2)
