"""No mark or number in a report is one row's."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import causalshift as cs
from causalshift.report.comparison_page import plots_of

ROWS = 400


def draw(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(45, 10, ROWS)})
    y = 900 * X.age + rng.normal(0, 8000, ROWS)
    y[0] += 40_000
    return X, y, np.where(np.arange(ROWS) == 0, "alone", (np.arange(ROWS) % 5).astype(str))


@pytest.fixture(scope="module")
def result():
    X, y, site = draw(0)
    return cs.compare(X, y, environment=site, methods="linear", reference="1", test=draw(1))


def coordinates(plot):
    ax = plot(ax=Figure().subplots())
    found = [line.get_xydata() for line in ax.lines] + [each.get_offsets() for each in ax.collections]
    found += [path.vertices for each in ax.collections for path in each.get_paths()]
    return np.concatenate([np.empty(0), *map(np.ravel, found)])


def test_no_plot_has_a_mark_for_one_row(result):
    alone = [table.loc["alone"] for table in (result.errors, result.test_errors, *result.paths.values())]
    secrets = np.concatenate([result.predictions.y[:, 0], result.predictions.mean[:, 0], *alone])
    for plots, _ in plots_of(result).values():
        for plot in plots:
            assert not np.isclose(coordinates(plot)[:, None], secrets, rtol=1e-10, atol=0).any(), plot


def test_the_page_has_no_error_of_one_row(result, tmp_path):
    cs.report.write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "under five rows" in page
    for table in (result.errors, result.test_errors):
        assert f"{table.loc['4'].iloc[0]:.4g}" in page
        assert not [error for error in table.loc["alone"] if f"{error:.4g}" in page]


def test_the_bars_show_the_spread_of_y():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(6000, 1))
    y = X[:, 0] + rng.normal(size=6000)
    result = cs.compare(X, y, environment=np.arange(6000) % 5, methods="linear")
    bars = cs.report.plot_predictions(result, ax=Figure().subplots()).collections
    lengths = [np.ptp(each.get_segments(), axis=1)[:, 1].mean() for each in bars]
    assert_allclose(lengths, [3.29, 1.35], rtol=0.05)  # of a standard normal's middle 90% and 50%
