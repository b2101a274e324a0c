"""What failed comes first in the verdict, and nothing does where all went well."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from causalshift import compare, report
from causalshift.report.axes import BLUE, ORANGE


def draw(seed, sites, rows, slope=2.0, noise=1.0):
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(sites), rows)
    X = pd.DataFrame({"a": rng.normal(size=len(site))})
    return X, slope * X.a + np.broadcast_to(noise, sites)[site] * rng.normal(size=len(site)), site


def compared(test=None, **training):
    X, y, site = draw(0, 4, 400, **training)
    return compare(X, y, environment=site, methods="linear", test=test)


def colours(result):
    dots = report.plot_coverage(result, test=True, ax=Figure().subplots()).collections[0]
    return [to_hex(colour) for colour in dots.get_facecolors()]


@pytest.mark.parametrize(("sites", "rows"), [(3, 300), (2, 6)])
def test_a_test_like_training_fails_nothing(sites, rows):
    result = compared(draw(1, sites, rows))
    assert result.failures == []
    assert result.verdict.startswith("Use least squares.")
    assert colours(result) == [BLUE] * sites


def test_poor_coverage_and_a_high_error_come_first(tmp_path):
    result = compared(draw(1, 3, 300, noise=[1, 1, 3]))
    assert result.verdict.startswith(
        f"On the test data, the 90% intervals cover only {result.test_coverage.mean():.0%}"
    )
    assert "far over" in result.failures[1]
    assert list(result.test_coverage_failures.index) == [2]
    assert colours(result) == [ORANGE, BLUE, BLUE]
    report.write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index('class="verdict failed">On the test data') < page.index("use least squares")


def test_environments_too_small_to_fail_alone_fail_together():
    result = compared(draw(1, 150, 2, noise=1.4))
    assert result.test_coverage_failures.empty
    assert "cover only" in result.failures[0]


def test_one_environment_far_below_all_held_out_ones_comes_first():
    result = compared(draw(1, 12, 300, noise=[1] * 11 + [1.8]))
    assert result.test_coverage.mean() > 0.85
    assert "far fewer in 1 environment: 11 (" in result.failures[0]


def test_a_lead_that_the_test_loses():
    assert "is no better than a constant" in compared(draw(1, 2, 1000, slope=0), slope=0.4).failures[0]


def test_a_slim_lead_comes_first_without_a_test():
    assert compared(slope=0.15).verdict.startswith("In held-out environments, least squares beats a constant by only")


def test_the_command_leads_with_the_failure(cli, tmp_path):
    for name, (X, y, site) in {"train": draw(0, 4, 100), "test": draw(1, 2, 100, noise=3)}.items():
        X.assign(y=y, site=site).to_csv(tmp_path / f"{name}.csv", index=False)
    options = ["--target", "y", "--environment", "site", "--methods", "linear", "--test", tmp_path / "test.csv"]
    assert cli("compare", tmp_path / "train.csv", *options).startswith("On the test data, the 90% intervals cover only")
    printed = json.loads(cli("compare", tmp_path / "train.csv", *options, "--json"))
    assert printed["verdict"].startswith(" ".join(printed["failures"]))
    assert set(printed["test_coverage_failures"]) == {"0", "1"}
