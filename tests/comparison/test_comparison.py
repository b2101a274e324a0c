import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from causalshift import DRIG, compare, diagnose, load, report
from causalshift.datasets import make_linear_system


def test_scores_are_nested_and_the_test_data_choose_nothing(sample):
    X, y, e = sample
    result, other = (
        compare(X, y, environment=e, reference=0, test=(X, truth, e), methods="linear") for truth in (y, -y)
    )
    pd.testing.assert_frame_equal(result.errors, other.errors)
    assert (result.recommended, result.final_settings) == (other.recommended, other.final_settings)
    assert 0 not in result.errors.index
    refit = DRIG(reference=0).fit(X[e != 2], y[e != 2], environment=e[e != 2])
    assert_allclose(result.errors.loc[2, "DRIG"], np.mean((refit.predict(X[e == 2]) - y[e == 2]) ** 2))


def test_the_table_shows_only_settings_that_its_errors_come_from(sample):
    X, y, e = sample
    nested = compare(X, y, environment=e, methods="linear")
    assert nested.table.loc["DRIG", "setting"] == "γ chosen in each fold"
    assert nested.final_settings["DRIG"] == f"γ = {nested.models['DRIG'].gamma_:.3g}"
    fixed = compare(X[e < 4], y[e < 4], environment=e[e < 4], methods="linear")
    assert list(fixed.table.loc[["constant", "least squares", "anchor"], "setting"]) == ["", "", "γ = 5"]


def test_without_shifts_nothing_beats_least_squares():
    X = np.random.default_rng(0).normal(size=(3000, 4))
    result = compare(X[:, :3], X.sum(axis=1), environment=np.arange(3000) % 8, methods="linear")
    assert "nothing here beats least squares" in result.verdict
    assert result.model.predict_interval(X[:1, :3]).shape == (1, 2)


def test_a_clear_winner_is_recommended_and_does_better_under_stronger_shifts():
    system = make_linear_system(5, 40, random_state=0)
    X, y, e = system.sample(500, 0)
    result = compare(X, y, environment=e, reference=0, methods="linear")
    new = system.under({label: shift.stronger(4) for label, shift in system.interventions.items()})
    assert max(new.risks(result.model).values()) < 0.8 * max(new.risks(result.models["least squares"]).values())


def test_a_leak_is_named(frame):
    result = compare(frame[list("abc")].assign(rest=frame.y - frame.a), frame.y, environment=frame.site)
    assert result.leaks == ["a", "rest"]
    assert "exact linear function of 'a', 'rest'" in result.verdict
    assert result.recommended == "least squares"


def test_folds_do_not_depend_on_how_labels_are_spelt():
    X, y, e = make_linear_system(2, 23, random_state=0).sample(40, 0)
    numbers, texts = (compare(X, y, environment=labels, methods="linear") for labels in (e, e.astype(str)))
    assert_allclose(numbers.errors, texts.errors.loc[numbers.errors.index.astype(str)], rtol=1e-4)
    assert_allclose(numbers.model.predict_interval(X), texts.model.predict_interval(X), atol=1e-4)


@pytest.mark.parametrize("labels", [["<b>", "$x$", "Zürich"], ["<b>", "$\\x$", "Zürich", "東京", "_e"]])
def test_report_keeps_labels_as_text(labels, frame, tmp_path):
    X = frame[["a", "b"]].set_axis(["<script>", "$\\nonsense$"], axis=1)
    result = compare(X, frame.y.rename("<i>"), environment=np.resize(labels, len(frame)), methods="linear")
    assert (result.recommended is None) == (len(labels) == 3)
    report.write_report(result, tmp_path / "r.html")
    shifted = diagnose(result.models["DRIG"], X.mul([9, 1]))
    for page in ((tmp_path / "r.html").read_text("utf-8"), result._repr_html_(), shifted._repr_html_()):
        assert "&lt;script&gt;" in page
        assert not re.search(r'<script|<i>|src="http', page)
    ax = Figure().subplots()
    assert report.plot_path(result, "anchor", ax=ax) is ax
    assert_allclose(ax.lines[1].get_ydata(), result.paths["anchor"].max())


def test_command_line_from_compare_to_diagnose(cli, frame, tmp_path):
    train, test, model, out = (tmp_path / name for name in ("train.csv", "test.csv", "m", "out.csv"))
    frame.to_csv(train, index=False)
    frame.assign(a=frame.a + 50).to_csv(test, index=False)
    roles = ("--target", "y", "--environment", "site")
    printed = json.loads(
        cli("compare", train, *roles, "--test", test, "--output", model, "--report", tmp_path / "r.html", "--json")
    )
    assert {"constant", "DRIG", "boosting", "blend"} < set(printed["methods"])
    assert set(printed["expected_error"]) == {printed["recommended"], "constant"}
    assert set(printed["effects"]) == set("abcd")
    assert printed["methods"]["least squares"]["test_mean"] > printed["methods"]["least squares"]["mean"]
    cli("predict", model, train, "--output", out, "--level", 0.9)
    assert_allclose(pd.read_csv(out)[["lower", "upper"]], load(model).predict_interval(frame))
    assert "Alarms in 6 of the 6" in " ".join(cli("diagnose", model, test).split())
    assert "covered: 0 of 6" in " ".join(cli("diagnose", model, test, "--shifts").split())
    assert list(printed["label_plan"]) == ["0", "10", "50", "200"]
    assert "both a training and a test file" in cli("compare", train, *roles, "--test", train, status=2)


@pytest.mark.parametrize(
    "method", ["anchor", "group-dro", "wasserstein-dro", "divergence-dro", "adaptive-drig --adapt-to s5"]
)
def test_fit_calibrates_every_method(method, cli, frame, tmp_path):
    if "adapt" in method:
        frame.loc[(frame.site == "s5") & (frame.index > 100), "y"] = np.nan
    frame.to_csv(tmp_path / "in.csv", index=False)
    out = cli("fit", tmp_path / "in.csv", "--target", "y", "--environment", "site", "--method", *method.split())
    assert "on average over new environments" in out


def test_sample_weights_reach_the_diagnosis(sample):
    X, y, e = sample
    far = np.flatnonzero(e == 3)[:20]
    X[far] += 30
    weights = np.where(np.isin(np.arange(len(y)), far), 1e-12, 1)
    weighted = compare(X, y, environment=e, sample_weight=weights, methods="linear").diagnosis
    X[far[0], 0], weights[far] = np.nan, 0
    dropped = compare(X, y, environment=e, sample_weight=weights, methods="linear").diagnosis
    assert dropped.batches["n"][3] == 130
    assert_allclose(weighted.batches["stretch"], dropped.batches["stretch"], rtol=0.01)
    assert_allclose(weighted.differences["mean"], dropped.differences["mean"], rtol=1e-6)
