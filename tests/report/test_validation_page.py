"""Forest plots, the curves of a risk, and the page of a model on new data."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve as sklearn_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix

import causalshift as cs
from causalshift import report
from causalshift.report.risk_curves import calibration_curve, net_benefit


def patients(rows, sites, seed=0):
    rng = np.random.default_rng(seed)
    X, site = pd.DataFrame({"age": rng.normal(size=rows)}), np.arange(rows) % sites
    ill = X.age + rng.normal(0, 0.5, sites)[site] + rng.logistic(size=rows) > 1
    return X, np.where(ill, "yes", "no"), site


def validated(rows, sites):
    X, y, site = patients(rows, sites)
    return cs.validate(LogisticRegression().fit(X, y), X, y, environment=site)


def test_net_benefit_follows_from_the_confusion_matrix():
    rng = np.random.default_rng(0)
    risk = np.repeat(rng.uniform(size=60), 5)  # runs of five, which microaggregation leaves as they are
    happened, weights = (rng.uniform(size=300) < risk) * 1.0, rng.uniform(0.5, 2, 300)
    for threshold, (model, everyone) in net_benefit(risk, happened, weights).iloc[::11].iterrows():
        (_, false), (missed, true) = confusion_matrix(
            happened, risk >= threshold, sample_weight=weights, normalize="all"
        )
        odds = threshold / (1 - threshold)
        assert_allclose(
            [model, everyone], [true - odds * false, true + missed - odds * (1 - true - missed)], atol=1e-12
        )


def test_no_step_of_net_benefit_is_one_row():
    curves = net_benefit(np.linspace(0.02, 0.9, 40), np.ones(40), np.ones(40))
    steps = -40 * np.diff(curves["model"])  # with events only, the rows that each threshold stops treating
    assert set(steps.round(9)) == {0, 5}


def test_the_calibration_curve_is_scikit_learns_and_leaves_out_rows_of_no_weight():
    rng = np.random.default_rng(0)
    risk, happened, weights = rng.uniform(size=600), rng.integers(0, 2, 600) * 1.0, np.arange(600) % 2.0
    curve = calibration_curve(risk, happened, weights)
    expected = sklearn_curve(happened[1::2], risk[1::2], n_bins=10, strategy="quantile")
    assert_allclose([curve["observed"], curve["predicted"]], expected)


@pytest.mark.parametrize("sites", [3, 120])
def test_a_forest_plot_has_each_environment_the_diamond_and_the_prediction_interval(sites):
    result = validated(60 * sites, sites)
    ax = report.plot_forest(result, "brier", ax=Figure().subplots())
    pooled, (left, right) = result.pooled.loc["brier"], ax.get_xlim()
    (squares,) = [each.get_offsets()[:, 0] for each in ax.collections if len(each.get_offsets()) == sites]
    assert_allclose(np.sort(squares), np.sort(result.by_environment["brier"]))
    assert left < squares.min() and squares.max() < right
    assert_allclose(ax.patches[0].get_xy()[:3, 0], pooled[["low", "estimate", "high"]].astype(float))
    ends = np.clip(pooled[["next_low", "next_high"]].astype(float), left, right)
    assert_allclose(ax.collections[-3].get_segments()[0][:, 0], ends)
    assert len(ax.get_yticks()) == (5 if sites == 3 else 2)


def test_the_page_leaves_out_small_environments_and_keeps_text_as_text(tmp_path):
    X, y, site = patients(300, 3)
    site = np.array(["<b>$x^$", "B", "C"], object)[site]
    site[:4] = "tiny"
    result = cs.validate(LogisticRegression().fit(X, y), X, y, environment=site)
    report.write_report(result, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "under five rows: 1 of 4" in page and "tiny" not in page
    assert "&lt;b&gt;" in page and "<b>" not in page
    assert "decision curve" in page and "The AUC is" in page


def test_what_cannot_be_shown_is_refused(tmp_path):
    X, y, _ = patients(100, 2)
    few = cs.validate(LogisticRegression().fit(X, y), X[:4], y[:4])
    with pytest.raises(cs.InputError, match="under five rows"):
        report.write_report(few, tmp_path / "page.html")
    for plot in (report.plot_forest, report.plot_predictions, report.plot_net_benefit):
        with pytest.raises(cs.InputError, match="under five rows"):
            plot(few)
    with pytest.raises(cs.InputError, match="two classes"):
        report.plot_net_benefit(cs.validate(cs.Constant().fit(X, X.age), X, X.age))
    with pytest.raises(cs.InputError, match="compare, validate or diagnose"):
        report.write_report(few.by_environment, tmp_path / "page.html")
